package dag

import (
	"context"
	"errors"
	"io"
)

// Adapter describes a step that is built on a step of another kind, by how it differs from that inner step.
// Every field may be left zero.
type Adapter struct {
	// Inputs and Outputs, if either is set, replace the inner step's ports. The inner step's Bind, and those of its
	// Hooks that refer to a port, are then not passed on: the adapter calls BoundOutputs on the inner signature itself.
	Inputs, Outputs []Port
	// Bind replaces the inner step's Bind.
	Bind func(inputs []Port) (outputs []Port, err error)
	// Traits are the adapter's own, which are merged with the inner step's.
	Traits Traits
	// Salt is appended to the inner step's Caching.Salt.
	Salt string
	// Wrap is given the opened inner step, and returns a new step that runs in its place. Adapt closes both, the inner
	// step last, so the new step must not close the inner one. If Wrap fails, the inner step is closed at once.
	// A new step that is not Versioned gets the inner step's version.
	Wrap func(ctx context.Context, inner Step) (Step, error)
}

// Adapt returns the signature of a step that is built on another. Whatever the adapter does not change is passed on,
// so a new trait reaches every adapter with no change to them.
func Adapt(inner Signature, adapter Adapter) Signature {
	outer := inner
	outer.Traits = adapter.Traits.Merge(inner.Traits)
	outer.Caching.Salt += adapter.Salt
	if adapter.Inputs != nil || adapter.Outputs != nil {
		outer.Inputs = adapter.Inputs
		outer.Outputs = adapter.Outputs
		outer.Bind = nil
		outer.Hooks = Hooks{MakesMarks: inner.Hooks.MakesMarks, ReadsMarks: inner.Hooks.ReadsMarks}
	}
	if adapter.Bind != nil {
		outer.Bind = adapter.Bind
	}
	if adapter.Wrap != nil {
		outer.Open = func(ctx context.Context) (Step, error) { return adapter.open(ctx, inner) }
	}
	return outer
}

// BoundOutputs returns the output ports for the given inputs: those of Bind, or the declared ones if there is no Bind.
func (s Signature) BoundOutputs(inputs []Port) ([]Port, error) {
	if s.Bind == nil {
		return s.Outputs, nil
	}
	return s.Bind(inputs)
}

func (a Adapter) open(ctx context.Context, signature Signature) (Step, error) {
	inner, err := signature.Open(ctx)
	if err != nil {
		return nil, err
	}
	outer, err := a.Wrap(ctx, inner)
	if err != nil {
		return nil, errors.Join(err, closeIfCloser(inner))
	}

	// A step that has no version must not seem to have one, since versions are part of cache keys.
	step := adaptedStep{Step: outer, inner: inner}
	for _, candidate := range []Step{outer, inner} {
		if version, ok := candidate.(Versioned); ok {
			return versionedStep{step, version}, nil
		}
	}
	return step, nil
}

// adaptedStep runs an adapter's step, and owns the inner one.
type adaptedStep struct {
	Step
	inner Step
}

func (s adaptedStep) Close() error { return errors.Join(closeIfCloser(s.Step), closeIfCloser(s.inner)) }

type versionedStep struct {
	adaptedStep
	Versioned
}

func closeIfCloser(step Step) error {
	if closer, ok := step.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
