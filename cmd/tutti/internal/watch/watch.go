// Package watch notices when files change.
//
// The caller polls, and links are followed. Polling sees what events miss: the swap of a Kubernetes ConfigMap,
// an editor's rename, and a network file system.
package watch

import (
	"io/fs"
	"maps"
	"os"

	"github.com/tutti-gateway/tutti/internal/fetch/filestamp"
)

// Files remembers how some files were. Its zero value knows none. It is for one goroutine at a time.
type Files struct {
	accepted map[string]fs.FileInfo // what a change is measured against
	last     map[string]fs.FileInfo // what the previous poll found
}

// Accept records the present state of some files as unchanged, and forgets all other files.
func (f *Files) Accept(paths ...string) {
	f.accepted = statAll(paths)
	f.last = f.accepted
}

// Changed reports whether a file differs from when it was accepted, and then accepts them all. A change is reported
// only once two calls find the same, so that a file is not read while it is written. A new path counts as unchanged.
func (f *Files) Changed(paths ...string) bool {
	now := statAll(paths)
	accepted := map[string]fs.FileInfo{}
	for path, info := range now {
		if before, known := f.accepted[path]; known {
			info = before
		}
		accepted[path] = info
	}
	settled := maps.EqualFunc(now, f.last, filestamp.Same)
	changed := settled && !maps.EqualFunc(now, accepted, filestamp.Same)

	f.accepted = accepted
	f.last = now
	if changed {
		f.accepted = now
	}
	return changed
}

func statAll(paths []string) map[string]fs.FileInfo {
	found := make(map[string]fs.FileInfo, len(paths))
	for _, path := range paths {
		found[path], _ = os.Stat(path) // nil stands for a file that is not there
	}
	return found
}
