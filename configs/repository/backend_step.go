package repository

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// backendStep does for a model's step what Triton does for a backend: it checks the batch, applies the config's
// reshapes, keeps the queue policy and counts the rows.
type backendStep struct {
	model *Model
	inner dag.Step // with its outputs reshaped
	queue *queue
}

// wrapBackend puts a backendStep around the model's opened step, and warms it up.
func (m *Model) wrapBackend(ctx context.Context, inner dag.Step) (dag.Step, error) {
	step := &backendStep{model: m, inner: inner, queue: m.newQueue()}
	if slices.ContainsFunc(m.outputs, spec.reshaped) {
		step.inner = convertOutputs(inner, m.reshapeOutput)
	}
	if err := m.warmUp(ctx, step.inner); err != nil {
		return nil, err
	}
	return alwaysVersioned(oneRowStep(step.run), inner), nil
}

func (s *backendStep) run(ctx context.Context, req *dag.Request) (dag.Row, error) {
	m := s.model
	values := slices.Clone(req.Rows[0].Values)
	size, err := m.Batch(values)
	if err != nil {
		return dag.Row{}, err
	}
	if err := m.reshapeInputs(values); err != nil {
		return dag.Row{}, err
	}
	if err := s.queue.enter(ctx, size, &req.Caller); err != nil {
		return dag.Row{}, err
	}
	defer s.queue.leave(size)

	req.Rows = []dag.Row{{Values: values}}
	if !m.decoupled() {
		req.Emit = nil
	}
	row, err := runOneRow(ctx, s.inner, req)
	if err == nil {
		m.rows.Add(uint64(size))
	}
	return row, err
}

// reshapeInputs replaces each of a request's values with the shape that the backend takes.
func (m *Model) reshapeInputs(values []tensor.Tensor) (err error) {
	for i, value := range values {
		in := m.inputs[i]
		if !in.reshaped() {
			continue
		}
		values[i], err = reshape(value, m.wholeType(in.dims), m.wholeType(m.backendType(in)))
		if err != nil {
			return err
		}
	}
	return nil
}

// reshapeOutput is the outputConverter that gives the backend's outputs their dims.
func (m *Model) reshapeOutput(port int, value tensor.Tensor) (tensor.Tensor, error) {
	out := m.outputs[port]
	if reshaped, err := reshape(value, m.wholeType(m.backendType(out)), m.wholeType(out.dims)); err == nil {
		return reshaped, nil
	}
	return value, nil // a Python model may give it in the caller's shape already
}

// alwaysVersioned is for the result of a dag.Adapter's Wrap. It gives the outer step an empty version if the inner
// step has none to pass on. Stored cache keys have a version for every model, so none may go without.
func alwaysVersioned(outer, inner dag.Step) dag.Step {
	if _, ok := inner.(dag.Versioned); ok {
		return outer
	}
	return emptyVersion{outer}
}

type emptyVersion struct{ dag.Step }

// Version implements dag.Versioned.
func (emptyVersion) Version() (string, bool) { return "", true }
