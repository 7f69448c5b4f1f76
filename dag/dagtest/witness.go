package dagtest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// witness stands between a plan and the steps of the kind under test.
type witness struct {
	t    *testing.T
	mu   sync.Mutex
	step dag.Step
	last dag.Request
}

func (w *witness) watch(kind dag.Kind) dag.Kind {
	create := kind.New
	kind.New = func() dag.Config { return &watchedConfig{create(), w} }
	return kind
}

type watchedConfig struct {
	dag.Config
	witness *witness
}

// Unwrap returns the struct that holds the keys.
func (c *watchedConfig) Unwrap() any { return c.Config }

func (c *watchedConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	inner, err := c.Config.Check(ctx, site)
	outer := inner
	step := &watchedStep{witness: c.witness, outputs: inner.Outputs}
	if inner.Bind != nil {
		outer.Bind = func(inputs []dag.Port) (_ []dag.Port, err error) {
			step.outputs, err = inner.Bind(inputs)
			return step.outputs, err
		}
	}
	outer.Open = func(ctx context.Context) (_ dag.Step, err error) {
		step.inner, err = inner.Open(ctx)
		return step, err
	}
	return outer, err
}

type watchedStep struct {
	*witness
	inner   dag.Step
	outputs []dag.Port
}

func (s *watchedStep) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	s.mu.Lock()
	s.step = s.inner
	s.last = *req
	s.mu.Unlock()
	before := snapshot(req.Rows)
	rows, err := s.inner.Run(ctx, req)
	if !bytes.Equal(before, snapshot(req.Rows)) {
		s.t.Error("the step changed its inputs")
	}
	for _, row := range rows {
		for _, values := range append(slices.Clone(row.Pieces), row.Values) {
			for port, value := range values {
				if want := s.outputs[port]; !value.Absent() && (!want.Type.Holds(value) || want.Type.DType != value.DType()) {
					s.t.Errorf("output %q is declared as %s, and is %s", want.Name, want.Type, value)
				}
			}
		}
	}
	return rows, err
}

func (s *watchedStep) Close() error {
	if closer, ok := s.inner.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

func snapshot(rows []dag.Row) (text []byte) {
	for _, row := range rows {
		for _, value := range slices.Concat(append([][]tensor.Tensor{row.Values}, row.Pieces...)...) {
			text = tensorjson.Append(text, value)
		}
	}
	return text
}

func (w *witness) checkCancellation(kind dag.Kind) {
	if w.step == nil {
		w.t.Fatalf("no step of kind %q was run", kind.Name)
	}
	ctx, leave := context.WithCancel(w.t.Context())
	leave()
	if _, err := w.step.Run(ctx, &w.last); !errors.Is(err, context.Canceled) {
		w.t.Errorf("for a caller who has left, the step returned %v", err)
	}
}
