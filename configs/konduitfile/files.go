package konduitfile

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/tutti-gateway/tutti/dag"
)

// locate resolves a path in a config. A relative one starts from the working directory, as in Konduit, unless the
// file exists only beside the config.
func locate(path, config string) string {
	if _, err := os.Stat(path); err == nil || path == "" || filepath.IsAbs(path) {
		return path
	}
	beside := filepath.Join(filepath.Dir(config), path)
	if _, err := os.Stat(beside); err != nil {
		return path
	}
	return beside
}

// Files finds the files that a config names, as locate does. The embedded Files must take relative paths from the
// working directory.
type Files struct {
	dag.Files
	// Config is the path of the config.
	Config string
}

// Path implements dag.Files.
func (f Files) Path(ctx context.Context, ref string) (string, error) {
	return f.Files.Path(ctx, locate(ref, f.Config))
}

// Peek implements dag.Files.
func (f Files) Peek(ctx context.Context, ref string) (*io.SectionReader, io.Closer, error) {
	return f.Files.Peek(ctx, locate(ref, f.Config))
}
