package dag

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
)

// checkedFiles gives a model that loads on demand the files that its config was checked against. So a load needs no
// hub or bucket, and gets no newer file from one, however long after the check it comes.
type checkedFiles struct {
	Files
	paths   map[string]string // by ref
	missing []string
}

// pin has the tracker answer as it has so far, for the refs that it has been asked for. It must not be in use meanwhile.
func (t *fileTracker) pin() {
	checked := checkedFiles{Files: t.Files, paths: map[string]string{}, missing: slices.Clone(t.missing)}
	for ref, file := range t.files {
		checked.paths[ref] = file.path
	}
	t.Files = checked
}

func (f checkedFiles) Path(ctx context.Context, ref string) (string, error) {
	if path, ok := f.paths[ref]; ok {
		return path, nil
	}
	if slices.Contains(f.missing, ref) {
		return "", fmt.Errorf("%s: %w", ref, fs.ErrNotExist)
	}
	return f.Files.Path(ctx, ref)
}

func (f checkedFiles) Peek(ctx context.Context, ref string) (*io.SectionReader, io.Closer, error) {
	path, err := f.Path(ctx, ref)
	if err != nil {
		return nil, nil, err
	}
	return PeekFile(path)
}
