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

// A Session is a loaded model for a step that makes its own batches, and keeps state between calls in Blocks.
type Session struct {
	rt     *Runtime
	model  *model
	memory *cardMemory // nil on the CPU
}

// SessionOptions say what a Session takes and gives, and where it runs.
type SessionOptions struct {
	Inputs, Outputs []string
	// Device is cpu or cuda.
	Device string
	Card   Card
	// Spread is as in Options.
	Spread bool
}

// A Buffer is memory that a model reads or writes in place. It holds Ints if those are not nil.
// What lies past the size of its shape is left alone.
type Buffer struct {
	Shape  []int64
	Floats Block
	Ints   []int32
}

// Open loads a model, or shares one that is loaded. The session must be closed.
func (rt *Runtime) Open(ctx context.Context, source Source, options SessionOptions) (*Session, error) {
	spec := modelSpec{Source: source, device: options.Device, inputs: options.Inputs, fetched: options.Outputs}
	spec.card = options.Card
	m, err := rt.acquire(ctx, spec, options.Spread)
	if err != nil {
		return nil, err
	}
	s := &Session{rt: rt, model: m}
	if options.Device != "cpu" {
		s.memory, err = openCardMemory(m.narrow, options.Card.ID)
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

// Allocate returns zeros on the session's device. The block must be freed before the session is closed.
func (s *Session) Allocate(floats int) (Block, error) {
	if s.memory == nil {
		return BlockOf(make([]float32, floats)), nil
	}
	return s.memory.allocate(floats)
}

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
	switch {
	case b.Ints != nil:
		return ort.NewTensor(b.Shape, b.Ints)
	case b.Floats.card != nil:
		return b.Floats.card.lend(b.Floats, b.Shape)
	}
	return ort.NewTensor(b.Shape, b.Floats.host)
}

// Close releases the model. No call of Run may be under way.
func (s *Session) Close() error {
	if s.memory != nil {
		destroy(s.memory.allocator)
	}
	return s.rt.release(s.model)
}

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
