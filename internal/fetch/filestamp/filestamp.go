// Package filestamp answers "has this file changed?" without reading the file.
//
// A file has changed if its size, its time of modification or its identity on the disk has. Size and time alone
// would not do: retrained weights have the same size, and reproducible builds give every file the same time.
package filestamp

import (
	"fmt"
	"io/fs"
	"os"
)

// Of returns a text that changes when a file is written or replaced, for use in a key.
func Of(info fs.FileInfo) string { return fmt.Sprint(info.Size(), info.ModTime(), identity(info)) }

// Same reports whether two results of os.Stat show one file, unchanged. Nil stands for a file that is not there.
func Same(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	// On Windows, SameFile also compares the file's index, which a FileInfo does not show.
	return os.SameFile(a, b) && Of(a) == Of(b)
}
