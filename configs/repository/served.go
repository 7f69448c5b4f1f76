package repository

import (
	"context"
	"io"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// holding is a step that owns the one at its core.
type holding struct {
	dag.Step
	core dag.Step
}

func (h holding) Close() error { return closeStep(h.core) }

// Version implements dag.Versioned.
func (h holding) Version() (string, bool) { return versionOf(h.core) }

func closeStep(step dag.Step) error {
	if closer, ok := step.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

func versionOf(step dag.Step) (string, bool) {
	if versioned, ok := step.(dag.Versioned); ok {
		return versioned.Version()
	}
	return "", true
}

// served is an open leaf. It does for a model's step what Triton does for a backend.
type served struct {
	holding
	m     *Model
	inner dag.Step
	queue *queue
}

func (m *Model) serve(step dag.Step) *served {
	s := &served{m: m, inner: step, queue: m.newQueue()}
	if slices.ContainsFunc(m.outputs, spec.reshaped) {
		s.inner = converting(step, func(port int, value tensor.Tensor) (tensor.Tensor, error) {
			out := m.outputs[port]
			if reshaped, err := reshape(value, m.whole(m.facing(out)), m.whole(out.dims)); err == nil {
				return reshaped, nil
			}
			return value, nil // a Python model may give it in the caller's shape already
		})
	}
	s.holding = holding{call(s.call), step}
	return s
}

func (s *served) call(ctx context.Context, req *dag.Request) (row dag.Row, err error) {
	m := s.m
	values := slices.Clone(req.Rows[0].Values)
	size, err := m.Batch(values)
	for i := 0; i < len(values) && err == nil; i++ {
		if in := m.inputs[i]; in.reshaped() {
			values[i], err = reshape(values[i], m.whole(in.dims), m.whole(m.facing(in)))
		}
	}
	if err == nil {
		err = s.queue.enter(ctx, size, req.Caller.QueueTimeout)
	}
	if err != nil {
		return row, err
	}
	defer s.queue.leave(size)
	req.Rows = []dag.Row{{Values: values}}
	if !m.decoupled() {
		req.Emit = nil
	}
	row, err = once(ctx, s.inner, req)
	if err == nil {
		m.rows.Add(uint64(size))
	}
	return row, err
}
