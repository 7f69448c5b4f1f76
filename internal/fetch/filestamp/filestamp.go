// Package filestamp tells a file from the one that has replaced it, without reading either.
package filestamp

import (
	"fmt"
	"io/fs"
)

// Of returns a text that changes when a file is written or replaced. Size and time alone would not do: retrained
// weights have the same size, and reproducible builds give every file the same time.
func Of(info fs.FileInfo) string { return fmt.Sprint(info.Size(), info.ModTime(), identity(info)) }
