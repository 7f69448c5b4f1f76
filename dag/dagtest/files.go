package dagtest

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
)

// pulledFiles fails the test of a step that, when it opens, gets a file which tutti pull would not have fetched.
type pulledFiles struct {
	dag.Files
	t       testing.TB
	asked   sync.Map // by ref
	opening atomic.Bool
}

// open does what pull does, and then opens a set.
func (f *pulledFiles) open(ctx context.Context, set *dag.Set) error {
	// An error here is left for Open to report.
	incomplete := set.EachWeight(ctx, func(_ dag.Files, ref string) error {
		f.note(ref)
		return nil
	})
	f.opening.Store(incomplete == nil)
	defer f.opening.Store(false)
	return set.Open(ctx, set.Plans()...)
}

// note records that a file was asked for, which must first happen before the set opens.
func (f *pulledFiles) note(ref string) {
	if _, known := f.asked.LoadOrStore(ref, nil); !known && f.opening.Load() {
		f.t.Errorf("a step gets %s only when it opens, so tutti pull would miss it: get it in Check, or declare it with Site.Weights", ref)
	}
}

func (f *pulledFiles) Path(ctx context.Context, ref string) (string, error) {
	f.note(ref)
	return f.Files.Path(ctx, ref)
}

func (f *pulledFiles) Peek(ctx context.Context, ref string) (*io.SectionReader, io.Closer, error) {
	f.note(ref)
	return f.Files.Peek(ctx, ref)
}
