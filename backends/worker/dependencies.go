package worker

import (
	"context"
	"crypto/sha256"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/filestamp"
)

// What a Python worker says of a path.
const (
	// fileUsed was read, listed or missed, or is a guess. A reload looks at it.
	fileUsed = "used"
	// fileLoaded was read while the model loaded, so it is also watched, and keys cached answers like the model's own file.
	fileLoaded = "loaded"
	// fileWritten is the model's own product, such as a log, so it is not watched and keys nothing.
	fileWritten = "written"
	// fileUnknown says that the worker has lost track, so every reload starts the model again.
	fileUnknown = "unknown"
)

// dependencies are the files that the workers of one model have read or written.
type dependencies struct {
	mu       sync.Mutex
	files    map[string]dependency // by path
	serving  bool                  // the model has loaded
	outdated bool
}

// dependency is what is known of one path.
type dependency struct {
	state                 string // its stateOf when a worker first reported it or, if the model wrote it, once the model had loaded
	used, loaded, written bool
	// writtenWhileServing says that a change in the file is the model's own doing, and no reason to reload.
	writtenWhileServing bool
}

// savedStates has the paths that a model has loaded and later written. It outlasts the model, since one that saves its
// state in finalize does so when its successor has loaded that file, and each would make --watch replace the next.
var savedStates sync.Map

// record notes what a worker has reported of a path.
func (d *dependencies) record(action, path string) {
	if action == fileUnknown {
		d.markOutdated()
		return
	}
	state := stateOf(path)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.files == nil {
		d.files = map[string]dependency{}
	}
	file, known := d.files[path]
	if !known && len(d.files) >= 4*maxTracked { // each new process may bring new names
		d.outdated = d.outdated || action != fileWritten
		return
	}
	if !known {
		file.state = state
	}
	switch action {
	case fileUsed:
		file.used = true
	case fileLoaded:
		file.loaded = true
	case fileWritten:
		file.written = true
		file.writtenWhileServing = d.serving
		if file.loaded {
			savedStates.Store(path, true)
		}
	}
	d.files[path] = file
}

// isProduct reports whether the model, or one that it has replaced, writes a file.
func (d *dependencies) isProduct(path string) bool {
	_, saved := savedStates.Load(path)
	d.mu.Lock()
	defer d.mu.Unlock()
	return saved || d.files[path].written
}

// markLoaded notes that the model has loaded. The files that it has written so far, such as a download, count as
// unchanged in their present state.
func (d *dependencies) markLoaded() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.serving = true
	for path, file := range d.files {
		if file.written {
			file.state = stateOf(path)
			d.files[path] = file
		}
	}
}

// markOutdated has the next reload start the model again.
func (d *dependencies) markOutdated() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.outdated = true
}

func (d *dependencies) snapshot() (files map[string]dependency, outdated bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.files), d.outdated
}

// changed reports whether a new worker might read something else than the running ones have.
func (d *dependencies) changed() bool {
	files, outdated := d.snapshot()
	for path, file := range files {
		if file.used && !file.writtenWhileServing && stateOf(path) != file.state {
			return true
		}
	}
	return outdated
}

// declare tells a step's site of the files, once its model has loaded.
func (d *dependencies) declare(ctx context.Context, site *dag.Site) {
	d.markLoaded()
	files, _ := d.snapshot()
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if files[path].loaded {
			_, _ = site.Path(ctx, path) // a missing file is noticed by d.changed
		}
	}
	site.ReopenIf(d.changed)
	site.Ignore(d.isProduct)
}

// stateOf returns a text that changes when a file is written, replaced, made or removed, or when a folder's names do.
func stateOf(path string) string {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "missing"
	case info.Mode().IsRegular():
		return filestamp.Of(info)
	case !info.IsDir():
		return "special"
	}
	entries, _ := os.ReadDir(path) // what cannot be read is empty to the model too
	names := sha256.New()
	for _, entry := range entries {
		if name := entry.Name(); name != "__pycache__" && !strings.HasPrefix(name, ".") {
			names.Write([]byte(name + "/"))
		}
	}
	return string(names.Sum(nil))
}
