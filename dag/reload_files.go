package dag

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/tutti-gateway/tutti/internal/fetch/filestamp"
)

// fileTracker is the Files of one step or section. It records which files were asked for, and their state at the time,
// so that a reload can tell whether they have changed and the cache can put their content in its keys.
type fileTracker struct {
	Files
	mu      sync.Mutex
	files   map[string]*trackedFile // by ref
	folders map[string]string       // their paths, by ref
	missing []string                // the refs that could not be had

	// What the step has told its Site.
	outdated    []func() bool          // from ReopenIf
	ignored     func(path string) bool // from Ignore, or nil
	corrections []string               // from Corrected
	arithmetic  Arithmetic             // from ComputesIn
}

// trackedFile is a file as it was when it was first asked for.
type trackedFile struct {
	ref, path string
	info      os.FileInfo
	sum       func() ([32]byte, error) // hash, called at most once
	keyed     bool                     // its content is part of the cache's keys; guarded by the tracker
}

func (f *trackedFile) unchanged() bool {
	now, err := os.Stat(f.path)
	return err == nil && filestamp.Same(now, f.info)
}

func (f *trackedFile) hash() ([32]byte, error) {
	file, err := os.Open(f.path)
	if err != nil {
		return [32]byte{}, err
	}
	defer func() { _ = file.Close() }() // it was only read
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return [32]byte{}, err
	}
	if !f.unchanged() {
		return [32]byte{}, fmt.Errorf("%s changed while it was being loaded: try again", f.path)
	}
	return [32]byte(hash.Sum(nil)), nil
}

func (t *fileTracker) Path(ctx context.Context, ref string) (string, error) {
	return t.find(ctx, ref, true)
}

// find gets a file and records the outcome. keyed is as for record.
func (t *fileTracker) find(ctx context.Context, ref string, keyed bool) (string, error) {
	path, err := t.Files.Path(ctx, ref)
	if err != nil {
		t.recordMissing(ref)
		return "", err
	}
	t.record(ref, path, keyed)
	return path, nil
}

func (t *fileTracker) Peek(ctx context.Context, ref string) (*io.SectionReader, io.Closer, error) {
	reader, closer, err := t.Files.Peek(ctx, ref)
	if err != nil {
		t.recordMissing(ref)
	} else if file, local := closer.(*os.File); local {
		t.record(ref, file.Name(), true)
	}
	return reader, closer, err
}

// recordMissing notes that a file is not there. Its copy in a cache may be, unchanged, so only this tells a reload.
func (t *fileTracker) recordMissing(ref string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.missing, ref) {
		t.missing = append(t.missing, ref)
	}
}

// lacks reports whether a file was asked for, and could not be had.
func (t *fileTracker) lacks(ref string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Contains(t.missing, ref)
}

// record starts to track a file or a folder. keyed says that a file's content shapes the step's answers.
func (t *fileTracker) record(ref, path string, keyed bool) {
	info, err := os.Stat(path)
	if err != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.files == nil {
		t.files = map[string]*trackedFile{}
		t.folders = map[string]string{}
	}
	if info.IsDir() {
		t.folders[ref] = path
	} else if info.Mode().IsRegular() && t.files[ref] == nil {
		file := &trackedFile{ref: ref, path: path, info: info}
		file.sum = sync.OnceValues(file.hash)
		t.files[ref] = file
	}
	if file := t.files[ref]; file != nil && keyed {
		file.keyed = true
	}
}

// tracked returns the files that have been asked for and are not ignored, in the order of their refs.
func (t *fileTracker) tracked() (files []*trackedFile) {
	t.mu.Lock()
	for _, ref := range slices.Sorted(maps.Keys(t.files)) {
		files = append(files, t.files[ref])
	}
	t.mu.Unlock()
	return t.withoutIgnored(files)
}

// withoutIgnored drops the files that the step has told its Site to ignore.
func (t *fileTracker) withoutIgnored(files []*trackedFile) []*trackedFile {
	t.mu.Lock()
	ignored := t.ignored
	t.mu.Unlock()
	if ignored == nil {
		return files
	}
	return slices.DeleteFunc(files, func(file *trackedFile) bool { return ignored(absolute(file.path)) })
}

// isCurrentFor reports whether the tracker's step may stand for a newly checked one: it does not say that it is
// outdated, it has read every file that the newer one asked for, and none of its files has changed or gone.
func (t *fileTracker) isCurrentFor(newer *fileTracker) bool {
	t.mu.Lock()
	outdated := t.outdated
	t.mu.Unlock()
	if slices.ContainsFunc(outdated, func(changed func() bool) bool { return changed() }) {
		return false
	}
	own := t.tracked()
	for _, file := range t.withoutIgnored(newer.tracked()) {
		if !slices.ContainsFunc(own, func(old *trackedFile) bool { return old.path == file.path }) {
			return false
		}
	}
	return !slices.ContainsFunc(own, func(file *trackedFile) bool { return !file.unchanged() || newer.lacks(file.ref) })
}

func absolute(path string) string {
	whole, _ := filepath.Abs(path) // without a working folder, no relative path has been read
	return whole
}
