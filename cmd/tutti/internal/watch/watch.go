// Package watch notices when files change.
//
// It polls, following links. That sees what events miss: the swap of a Kubernetes ConfigMap, an editor's rename, and
// a network file system.
package watch

import (
	"io/fs"
	"maps"
	"os"
)

// Files remembers how some files were. Its zero value knows none. It is for one goroutine at a time.
type Files struct{ accepted, last map[string]fs.FileInfo }

// Accept takes the files as they are now for unchanged, and forgets all others.
func (f *Files) Accept(paths ...string) {
	f.accepted = look(paths)
	f.last = f.accepted
}

// Changed reports whether a file differs from when it was accepted, and then accepts them all. It waits until two
// calls find the same, so that a file is not read while it is written. A path that is new counts as unchanged.
func (f *Files) Changed(paths ...string) bool {
	now := look(paths)
	accepted := map[string]fs.FileInfo{}
	for path, info := range now {
		if before, known := f.accepted[path]; known {
			info = before
		}
		accepted[path] = info
	}
	changed := !maps.EqualFunc(now, accepted, same) && maps.EqualFunc(now, f.last, same)
	f.accepted = accepted
	f.last = now
	if changed {
		f.accepted = now
	}
	return changed
}

func look(paths []string) map[string]fs.FileInfo {
	found := make(map[string]fs.FileInfo, len(paths))
	for _, path := range paths {
		found[path], _ = os.Stat(path) // nil stands for a file that is not there
	}
	return found
}

func same(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
