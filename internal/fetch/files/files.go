// Package files finds the files that a config names: beside the config, or on the Hugging Face hub.
package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/hub"
)

// Finder implements dag.Files.
type Finder struct {
	// Dir is what a relative path starts from.
	Dir string
	Hub *hub.Client
	// Sparing makes Peek read parts of a file over the network, instead of downloading it.
	Sparing bool
}

// Path implements dag.Files.
func (f *Finder) Path(ctx context.Context, ref string) (string, error) {
	if hub.IsRef(ref) {
		path, err := f.Hub.Fetch(ctx, ref)
		return path, markUnavailable(err)
	}
	if ref == "" {
		return "", errors.New("the path is empty")
	}
	if !filepath.IsAbs(ref) {
		ref = filepath.Join(f.Dir, ref)
	}
	if _, err := os.Stat(ref); err != nil {
		return "", fmt.Errorf("%s: %w", ref, errors.Unwrap(err))
	}
	return ref, nil
}

// Peek implements dag.Files.
func (f *Finder) Peek(ctx context.Context, ref string) (*io.SectionReader, io.Closer, error) {
	if f.Sparing && hub.IsRef(ref) {
		reader, closer, err := f.Hub.Peek(ctx, ref)
		return reader, closer, markUnavailable(err)
	}
	path, err := f.Path(ctx, ref)
	if err != nil {
		return nil, nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("%s is not a file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	return io.NewSectionReader(file, 0, info.Size()), file, nil
}

// Evict implements dag.Files.
func (f *Finder) Evict(ref string) (bool, error) {
	if !hub.IsRef(ref) {
		return false, nil
	}
	return f.Hub.Evict(ref)
}

// markUnavailable gives the code Unavailable to an error that says the hub cannot be reached.
func markUnavailable(err error) error {
	if errors.Is(err, hub.ErrUnreachable) {
		return dag.Errorf(dag.Unavailable, "%w", err)
	}
	return err
}
