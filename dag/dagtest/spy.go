package dagtest

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// spy stands between a plan and the steps of the kind under test. It checks each call, and remembers the last.
type spy struct {
	t *testing.T

	mu          sync.Mutex
	lastStep    dag.Step
	lastRequest dag.Request
}

// wrap returns the kind with the spy around each of its steps.
func (s *spy) wrap(kind dag.Kind) dag.Kind {
	create := kind.New
	kind.New = func() dag.Config { return &spiedConfig{Config: create(), spy: s} }
	return kind
}

// checkCancellation repeats the last call for a caller who has left, and then for one who leaves while it runs.
func (s *spy) checkCancellation(kind dag.Kind) {
	if s.lastStep == nil {
		s.t.Fatalf("no step of kind %q was run", kind.Name)
	}
	ctx, leave := context.WithCancel(s.t.Context())
	leave()
	if _, err := s.lastStep.Run(ctx, &s.lastRequest); !errors.Is(err, context.Canceled) {
		s.t.Errorf("for a caller who has left, the step returned %v", err)
	}

	long := s.lastRequest
	long.Rows = slices.Repeat(long.Rows, 1+16/len(long.Rows))
	leaving := newLeavingContext(s.t.Context())
	defer leaving.leave()
	_, _ = s.lastStep.Run(leaving, &long) // a step that waits may have its answer at the same moment
	if leaving.Context.Err() == nil {
		s.t.Errorf("the step went through %d rows without looking whether its caller had left", len(long.Rows))
	}
}

// leavingContext is that of a caller who leaves once the work has begun: when the step waits on it, or asks a few times.
type leavingContext struct {
	context.Context
	leave context.CancelFunc
	asked atomic.Int32
}

func newLeavingContext(parent context.Context) *leavingContext {
	ctx, leave := context.WithCancel(parent)
	return &leavingContext{Context: ctx, leave: leave}
}

func (c *leavingContext) Done() <-chan struct{} {
	c.leave()
	return c.Context.Done()
}

func (c *leavingContext) Err() error {
	if c.asked.Add(1) > 4 {
		c.leave()
	}
	return c.Context.Err()
}

type spiedConfig struct {
	dag.Config
	spy *spy
}

// Unwrap returns the struct that holds the keys.
func (c *spiedConfig) Unwrap() any { return c.Config }

func (c *spiedConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	inner, err := c.Config.Check(ctx, site)
	outputs := inner.Outputs
	adapter := dag.Adapter{
		Wrap: func(_ context.Context, step dag.Step) (dag.Step, error) {
			return &spiedStep{spy: c.spy, inner: step, outputs: outputs}, nil
		},
	}
	if inner.Bind != nil {
		adapter.Bind = func(inputs []dag.Port) (_ []dag.Port, err error) {
			outputs, err = inner.Bind(inputs)
			return outputs, err
		}
	}
	return dag.Adapt(inner, adapter), err
}

type spiedStep struct {
	*spy
	inner   dag.Step
	outputs []dag.Port
}

func (s *spiedStep) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	s.mu.Lock()
	s.lastStep = s.inner
	s.lastRequest = *req
	s.mu.Unlock()

	before := snapshot(req.Rows)
	rows, err := s.inner.Run(ctx, req)
	if !bytes.Equal(before, snapshot(req.Rows)) {
		s.t.Error("the step changed its inputs")
	}
	for _, row := range rows {
		s.checkTypes(row.Values)
		for _, piece := range row.Pieces {
			s.checkTypes(piece)
		}
	}
	return rows, err
}

func (s *spiedStep) checkTypes(values []tensor.Tensor) {
	for port, value := range values {
		want := s.outputs[port]
		if !value.Absent() && (!want.Type.Holds(value) || want.Type.DType != value.DType()) {
			s.t.Errorf("output %q is declared as %s, and is %s", want.Name, want.Type, value)
		}
	}
}

// snapshot writes out all tensors of some rows, so that a change in them shows.
func snapshot(rows []dag.Row) (text []byte) {
	for _, row := range rows {
		for _, value := range slices.Concat(row.Values, slices.Concat(row.Pieces...)) {
			text = tensorjson.Append(text, value)
		}
	}
	return text
}
