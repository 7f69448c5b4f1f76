package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/dag"
)

// A Session is a loaded model for a step that makes its own batches, and keeps state between calls in Blocks.
type Session struct {
	rt     *Runtime
	model  *model
	memory *cardMemory // nil on the CPU
}

// SessionOptions say what a Session takes and gives, and where it runs.
type SessionOptions struct {
	// Step names the session's step in the log.
	Step            string
	Inputs, Outputs []string
	// Device is cpu or cuda.
	Device string
	Card   Card
	// Spread is as in Options.
	Spread bool
}

// A Buffer is memory that a model reads or writes in place. Its elements are Ints if those are not nil, and else Floats.
// What lies past the size of its shape is left alone.
type Buffer struct {
	Shape  []int64
	Floats Block
	Ints   []int32
}

// Open loads a model, or shares one that is loaded. The session must be closed.
func (rt *Runtime) Open(ctx context.Context, source Source, options SessionOptions) (*Session, error) {
	spec := modelSpec{
		Source:         source,
		step:           options.Step,
		inputs:         options.Inputs,
		sessionOutputs: options.Outputs,
		device:         options.Device,
		card:           options.Card,
	}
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

// Arithmetic says how the model multiplies.
func (s *Session) Arithmetic() dag.Arithmetic { return s.model.arithmetic }

// Outputs returns the number of outputs that Run takes. It is lower where the model runs with Kernels.Outputs.
func (s *Session) Outputs() int { return len(s.model.fetched) }

// Allocate returns zeros on the session's device. The block must be freed before the session is closed.
func (s *Session) Allocate(floats int) (Block, error) {
	if s.memory == nil {
		return BlockOf(make([]float32, floats)), nil
	}
	return s.memory.allocate(floats)
}

// Run calls the model. On the CPU its caller holds one of Runtime.Cores, which says whether the call is wide.
// Each output must have the shape that the model gives it. An output may be an input too, where its operator works in place.
func (s *Session) Run(ctx context.Context, inputs, outputs []Buffer, wide bool) error {
	values := make([]ort.Value, len(inputs)+len(outputs))
	defer destroyAll(values)
	for i, b := range slices.Concat(inputs, outputs) {
		value, err := b.toValue()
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

// toValue lends the buffer's memory to ONNX Runtime.
func (b Buffer) toValue() (ort.Value, error) {
	switch {
	case b.Ints != nil:
		return ort.NewTensor(b.Shape, b.Ints)
	case b.Floats.card != nil:
		return b.Floats.card.toValue(b.Floats, b.Shape)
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
