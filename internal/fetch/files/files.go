// Package files finds the files that a config names: beside the config, on the Hugging Face hub, or in an S3 bucket.
package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/fetch/s3"
)

// Finder implements dag.Files.
type Finder struct {
	// Dir is what a relative path starts from.
	Dir string
	Hub *hub.Client
	// Sparing makes Peek read parts of a file over the network, instead of downloading it.
	Sparing bool
	// Progress, if not nil, is told of downloads from buckets.
	Progress io.Writer

	once    sync.Once
	buckets *s3.Client
}

// Buckets returns the client that gets the finder's s3:// files.
func (f *Finder) Buckets() *s3.Client {
	f.once.Do(func() {
		f.buckets = s3.New(f.Progress)
		if !f.Sparing {
			f.buckets.AwaitNetwork()
		}
	})
	return f.buckets
}

// Close lets the cache remove the files that came from buckets, once they are outdated.
func (f *Finder) Close() { f.Buckets().Close() }

// IsRemote reports whether a reference is to the hub or to a bucket, and not a path.
func IsRemote(ref string) bool { return hub.IsRef(ref) || s3.IsRef(ref) }

// SaysUnreachable reports whether the text of an error or a warning says that the hub or a bucket cannot be reached.
func SaysUnreachable(text string) bool {
	return strings.Contains(text, hub.ErrUnreachable.Error()) || strings.Contains(text, s3.ErrUnreachable.Error())
}

// Path implements dag.Files.
func (f *Finder) Path(ctx context.Context, ref string) (string, error) {
	if hub.IsRef(ref) {
		path, err := f.Hub.Fetch(ctx, ref)
		return path, markUnavailable(err)
	}
	if s3.IsRef(ref) {
		path, err := f.Buckets().Fetch(ctx, ref)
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
	if f.Sparing && s3.IsRef(ref) {
		reader, closer, err := f.Buckets().Peek(ctx, ref)
		return reader, closer, markUnavailable(err)
	}
	path, err := f.Path(ctx, ref)
	if err != nil {
		return nil, nil, err
	}
	return dag.PeekFile(path)
}

// Evict implements dag.Files.
func (f *Finder) Evict(ref string) (bool, error) {
	switch {
	case hub.IsRef(ref):
		return f.Hub.Evict(ref)
	case s3.IsRef(ref):
		return f.Buckets().Evict(ref)
	}
	return false, nil
}

// markUnavailable gives the code Unavailable to an error that says the hub or a bucket cannot be reached.
func markUnavailable(err error) error {
	if errors.Is(err, hub.ErrUnreachable) || errors.Is(err, s3.ErrUnreachable) {
		return dag.Errorf(dag.Unavailable, "%w", err)
	}
	return err
}
