package s3

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/tutti-gateway/tutti/internal/fetch/filelock"
)

// A lease keeps the copies that one client uses from being removed, by any process. It is a folder with the list of their
// names, and with a lock that the client holds. So it takes one descriptor however many it lists, and ends with its process.
type lease struct {
	cache cache

	mu     sync.Mutex
	dir    string // empty until the lease is first needed
	unlock func()
	held   map[string]bool
	// released says that the client has closed. A step that a later config has taken over may still ask it for the same
	// files, which that config's lease holds.
	released bool
}

// lock keeps every other client from changing its lease, and from removing copies.
func (c cache) lock(ctx context.Context) (unlock func(), _ error) {
	return filelock.Lock(ctx, c.path("locks", "leases"), nil)
}

// hold adds copies to the lease, whether or not they exist yet. In a cache that this user can only read it does nothing.
func (l *lease) hold(ctx context.Context, names ...string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var lines strings.Builder
	for _, name := range names {
		if !l.held[name] {
			lines.WriteString(name + "\n")
		}
	}
	if lines.Len() == 0 || l.released {
		return nil
	}
	err := l.appendLocked(ctx, lines.String())
	if err != nil && !isReadOnly(err) {
		return err
	}
	if l.held == nil {
		l.held = map[string]bool{}
	}
	for _, name := range names {
		l.held[name] = true
	}
	return nil
}

func isReadOnly(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}

// appendLocked adds to the lease's list, and starts the lease if need be.
func (l *lease) appendLocked(ctx context.Context, lines string) error {
	unlock, err := l.cache.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if l.dir == "" {
		// A process that is killed in each download would otherwise fill the disk, since it never gets to a sweep.
		_, ended, _ := l.cache.readLeases() // a new cache has none
		for _, dir := range ended {
			_ = os.RemoveAll(dir) // it may be another user's
		}

		dir := l.cache.path("leases", rand.Text())
		l.unlock, err = filelock.Lock(ctx, filepath.Join(dir, "lock"), nil)
		if err != nil {
			return err
		}
		l.dir = dir
	}
	list, err := os.OpenFile(filepath.Join(l.dir, "held"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = list.WriteString(lines)
	return errors.Join(err, list.Close())
}

// scratch makes a new folder within the lease's, for the caller to remove. After a kill, the next client does that.
func (l *lease) scratch(ctx context.Context) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dir == "" {
		if err := l.appendLocked(ctx, ""); err != nil {
			return "", err
		}
	}
	dir := filepath.Join(l.dir, rand.Text())
	return dir, os.Mkdir(dir, 0o777)
}

// names returns the copies that the lease holds, as a set.
func (l *lease) names() map[string]bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.held)
}

// release ends the lease, whose folder the next sweep removes. It reports whether the lease had started.
func (l *lease) release() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held = nil
	l.released = true
	if l.dir == "" {
		return false
	}
	l.unlock()
	l.dir = ""
	return true
}

// readLeases returns the copies that running clients hold, and the folders of the leases that have ended.
// The caller holds the cache's lock.
func (c cache) readLeases() (held map[string]bool, ended []string, _ error) {
	entries, err := os.ReadDir(c.path("leases"))
	if err != nil {
		return nil, nil, err
	}
	held = map[string]bool{}
	for _, entry := range entries {
		dir := c.path("leases", entry.Name())
		if filelock.IsFree(filepath.Join(dir, "lock")) {
			ended = append(ended, dir)
			continue
		}
		list, err := os.ReadFile(filepath.Join(dir, "held"))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, nil, err
		}
		for name := range strings.FieldsSeq(string(list)) {
			held[name] = true
		}
	}
	return held, ended, nil
}
