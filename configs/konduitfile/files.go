package konduitfile

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/tutti-gateway/tutti/dag"
)

// locate takes a relative path from the working directory, as Konduit does, unless it is only beside the config.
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

// Files finds a config's files through others, whose relative paths start from the working directory.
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
