// Package scratch names temporary files and folders, and removes those that a killed process has left.
//
// Each has a lock file beside it, which its process holds. The system releases that lock however the process ends, so a
// free one proves that nobody uses the name, whatever container or host its maker ran in. An age or a process id would not.
package scratch

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

const (
	prefix     = "tutti-scratch-"
	lockSuffix = ".lock"
	// sweepInterval spares a start with many models a look at the whole parent folder for each.
	sweepInterval = time.Minute
)

var lockName = regexp.MustCompile(`^` + prefix + `[A-Z2-7]{26,}\` + lockSuffix + `$`)

// A Place is a path that one owner may use for a file or a folder, or rename to something lasting.
type Place struct {
	Path string
	lock *flock.Flock
}

// Reserve returns a new place in a folder, with nothing at its path yet. The caller must Remove it.
// Reserve first removes what dead processes have left in that folder.
func Reserve(parent string) (*Place, error) {
	if isSweepDue(parent) {
		Sweep(parent)
	}
	for {
		p := &Place{Path: filepath.Join(parent, prefix+rand.Text())}
		file, err := os.OpenFile(p.Path+lockSuffix, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
		if err != nil {
			return nil, err
		}
		_ = file.Close() // it is empty

		locked, err := p.tryLock()
		hasNoLocks := errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.ENOLCK) // nor does a sweep get one there
		if locked || hasNoLocks {
			return p, nil
		}
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, errors.Join(err, os.Remove(p.lock.Path()))
		}
		// Another process's sweep came between making the file and locking it.
	}
}

// NewFolder is Reserve with an empty folder at the path, which only this user can enter.
func NewFolder(parent string) (*Place, error) {
	p, err := Reserve(parent)
	if err != nil {
		return nil, err
	}
	if err := os.Mkdir(p.Path, 0o700); err != nil {
		return nil, errors.Join(err, p.Remove())
	}
	return p, nil
}

// tryLock reports whether the place's lock was free and is still in its folder.
func (p *Place) tryLock() (bool, error) {
	p.lock = flock.New(p.Path+lockSuffix, flock.SetFlag(os.O_RDWR))
	locked, err := p.lock.TryLock()
	if !locked {
		return false, err
	}
	if _, err := os.Lstat(p.lock.Path()); err != nil {
		return false, errors.Join(err, p.lock.Close())
	}
	return true, nil
}

// Remove removes what is at the path, if anything, and gives the place up. After an error, it may be called again.
func (p *Place) Remove() error {
	if err := os.RemoveAll(p.Path); err != nil {
		return err
	}
	err := os.Remove(p.lock.Path())
	_ = p.lock.Close() // nothing was written
	if err != nil {
		_ = os.Remove(p.lock.Path()) // Windows removes no file that is open; a later sweep takes one that stays
	}
	return nil
}

// Sweep removes the places in a folder whose processes have died. It leaves what it cannot remove, such as another user's.
func Sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !lockName.MatchString(entry.Name()) {
			continue
		}
		p := &Place{Path: filepath.Join(parent, strings.TrimSuffix(entry.Name(), lockSuffix))}
		if locked, _ := p.tryLock(); locked && p.Remove() != nil {
			_ = p.lock.Close()
		}
	}
}

// swept has the folders that have been swept since a time.
var swept struct {
	sync.Mutex
	since   time.Time
	folders map[string]bool
}

func isSweepDue(parent string) bool {
	swept.Lock()
	defer swept.Unlock()
	if time.Since(swept.since) > sweepInterval {
		swept.since = time.Now()
		swept.folders = map[string]bool{}
	}
	isDue := !swept.folders[parent]
	swept.folders[parent] = true
	return isDue
}
