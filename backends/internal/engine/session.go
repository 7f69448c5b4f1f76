package engine

import (
	"context"
	"errors"
	"fmt"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// A Session is a loaded model for a step that makes its own batches, and keeps state between calls.
// That state is in the step's Buffers, so here too no native memory outlives a call.
type Session struct {
	rt    *Runtime
	model *model
}

// SessionOptions say what a Session takes and gives, and where it runs.
type SessionOptions struct {
	Inputs, Outputs []string
	// Device and Spread are as in Options.
	Device string
	Spread bool
	GPU
}

// A Buffer is memory that a model reads or writes in place. It holds Ints if those are not nil.
// What lies past the size of its shape is left alone.
type Buffer struct {
	Shape  []int64
	Floats []float32
	Ints   []int32
}

// Open loads a model, or shares one that is loaded. The session must be closed.
func (rt *Runtime) Open(ctx context.Context, source Source, options SessionOptions) (*Session, error) {
	spec := modelSpec{Source: source, placement: placement{GPU: options.GPU}, inputs: options.Inputs, outputs: []output{{names: options.Outputs}}}
	m, err := rt.acquire(ctx, spec, options.Device, options.Spread)
	if err != nil {
		return nil, err
	}
	return &Session{rt, m}, nil
}

// Device returns where the model runs.
func (s *Session) Device() string { return s.model.device }

// Run calls the model, from within a Turn. Each output must have the shape that the model gives it.
// It may be an input too, where its operator works in place.
func (s *Session) Run(ctx context.Context, inputs, outputs []Buffer, wide bool) error {
	values := make([]ort.Value, len(inputs)+len(outputs))
	defer destroyAll(values)
	for i, b := range append(inputs[:len(inputs):len(inputs)], outputs...) {
		value, err := b.lend()
		if err != nil {
			return err
		}
		values[i] = value
	}
	if err := s.model.call(ctx, wide, values[:len(inputs)], values[len(inputs):]); err != nil {
		return errors.Join(ctx.Err(), fmt.Errorf("the model failed: %w", err))
	}
	return nil
}

func (b Buffer) lend() (ort.Value, error) {
	if b.Ints != nil {
		return ort.NewTensor(b.Shape, b.Ints)
	}
	return ort.NewTensor(b.Shape, b.Floats)
}

// Close releases the model. No call of Run may be under way.
func (s *Session) Close() error { return s.rt.release(s.model) }

// Turn waits for a core, in one line with the batches of all other models, and runs work on it. wide says that
// nothing else runs or waits, so that work may use every core. Turn does not return while work runs.
func (rt *Runtime) Turn(ctx context.Context, work func(ctx context.Context, wide bool) error) error {
	// To the pool, a turn is a step of its own that gets one row.
	ticket := tensor.Scalar(true)
	layout, _, err := batch.Model{Inputs: []batch.Tensor{{DType: ticket.DType()}}}.Bind([]dag.Port{{Type: ticket.Type()}}, false)
	if err != nil {
		return err
	}
	step := batch.New(rt.cores, layout, batch.Options{Spread: true}, func(ctx context.Context, b batch.Batch) ([]tensor.Tensor, error) {
		return nil, work(ctx, b.Wide)
	})
	rows, err := step.Run(ctx, &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{ticket}}}})
	if err := errors.Join(err, step.Close()); err != nil {
		return err
	}
	return rows[0].Err
}

// Contended reports whether anything waits for a core.
func (rt *Runtime) Contended() bool { return rt.cores.Contended() }
