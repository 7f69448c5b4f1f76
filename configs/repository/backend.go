package repository

import (
	"cmp"
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// kindSettings is what shapes a model's step beside its config.pbtxt. Its fields are digested into cache keys, by
// name and in order.
type kindSettings struct {
	Kind            dag.Config
	Inputs, Outputs dag.Map[string]
	Rows            *bool
}

func (m *Model) kindSettings() kindSettings {
	b := m.bindingOrDefault()
	return kindSettings{Kind: m.kind, Inputs: b.inputs, Outputs: b.outputs, Rows: b.rows}
}

// backendConfig is the dag.Config of the one step of a model that is no ensemble. The step takes and gives whole
// tensors, and runs Python or a kind. The embedded and exported fields are digested into cache keys.
type backendConfig struct {
	kindSettings
	Python worker.Options

	model  *Model
	worker *worker.Model
}

func (c *backendConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	m := c.model
	inner, err := c.checkBackend(ctx, site)
	if err != nil {
		return inner, err
	}
	signature := dag.Adapt(inner, dag.Adapter{
		Inputs:  m.wholePorts(m.inputs),
		Outputs: m.wholePorts(m.outputs),
		Salt:    m.salt(),
		Wrap:    m.wrapBackend,
	})
	// The model's config decides whether callers get a stream, whatever the backend could do.
	signature.Traits.Streams = m.decoupled()
	signature.Traits.Decoupled = m.decoupled()
	signature.Flow = dag.RowWise // a whole batch is one row
	return signature, nil
}

// checkBackend returns the signature of what runs the model.
func (c *backendConfig) checkBackend(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	m := c.model
	switch {
	case m.openErr != nil:
		return failingToOpen(m.openErr), nil //nolint:nilerr // Open returns the error
	case m.kind == nil:
		return c.checkPython(ctx, site)
	}
	return m.checkKind(ctx, site)
}

// failingToOpen returns the signature of a backend that cannot run here. The model's plan can still be checked.
func failingToOpen(cause error) dag.Signature {
	return dag.Signature{Open: func(context.Context) (dag.Step, error) { return nil, cause }}
}

func (c *backendConfig) checkPython(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	python := *c.worker
	for _, in := range c.model.inputs {
		python.Inputs = append(python.Inputs, dag.Port{Name: in.name, Type: c.model.wholeType(in.inner), Optional: in.optional})
	}
	for _, out := range c.model.outputs {
		// Triton passes on whatever type and shape the model gives.
		python.Outputs = append(python.Outputs, dag.Port{Name: out.name, Type: tensor.AnyShape(tensor.Any)})
	}
	return python.Check(ctx, site)
}

// backendType returns the type that the model's backend works with, without the batch axis.
// A remote server does its own reshaping.
func (m *Model) backendType(s spec) tensor.Type {
	if m.binding != nil && m.binding.Kind == tritonKind {
		return s.dims
	}
	return s.inner
}

// feedMode says how a request's tensors are given to a kind.
type feedMode int

const (
	feedWhole feedMode = iota // as they are, in one row
	feedRows                  // cut into rows along their first axis
)

// feedModes returns the modes that may suit the model's kind, in the order to try them.
func (m *Model) feedModes() []feedMode {
	b := m.binding
	switch {
	case b == nil && m.batchesRequests():
		return []feedMode{feedRows, feedWhole}
	case b == nil:
		return []feedMode{feedWhole}
	case m.maxBatch() > 0, b.rows != nil && *b.rows:
		return []feedMode{feedRows}
	case b.rows != nil, !m.firstAxisMayBeRows():
		return []feedMode{feedWhole}
	case b.Kind == tokenizeKind || b.Kind == transformerKind || b.Kind == poolKind:
		return []feedMode{feedRows, feedWhole}
	}
	return []feedMode{feedWhole, feedRows}
}

// firstAxisMayBeRows reports whether every input has a first axis, whose size is 1 or variable.
func (m *Model) firstAxisMayBeRows() bool {
	return !slices.ContainsFunc(m.inputs, func(in spec) bool {
		t := m.backendType(in)
		return t.Rank() == 0 || t.Shape[0] > 1
	})
}

// fedTypes returns the types in which a kind is given the model's inputs, and must give its outputs.
func (m *Model) fedTypes(mode feedMode) (inputs []dag.Port, outputs []tensor.Type) {
	fedType := func(s spec) tensor.Type {
		t := m.wholeType(m.backendType(s))
		if mode == feedRows {
			t.Shape = t.Shape[1:]
		}
		return t
	}
	for _, in := range m.inputs {
		inputs = append(inputs, dag.Port{Name: in.name, Type: fedType(in)})
	}
	for _, out := range m.outputs {
		outputs = append(outputs, fedType(out))
	}
	return inputs, outputs
}

// checkKind returns the signature of the model's kind, with a step that takes whole tensors. It uses the first feed
// mode in which the types fit. If there is none, it returns the fault of the first.
func (m *Model) checkKind(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	var firstErr error
	for _, mode := range m.feedModes() {
		adapter, err := m.newKindAdapter(ctx, site) // anew for each mode, since a kind is bound only once
		if err != nil {
			return dag.Signature{}, err
		}
		inputs, outputs := m.fedTypes(mode)
		if err := adapter.bind(inputs, outputs); err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		wrap := func(_ context.Context, inner dag.Step) (dag.Step, error) {
			step := adapter.wrap(inner)
			if mode == feedRows {
				step = withBatchAxis(step, inputs, adapter.outputs)
			}
			if m.decoupled() {
				step = asDecoupled(step)
			}
			return step, nil
		}
		return dag.Adapt(adapter.kind, dag.Adapter{Wrap: wrap}), nil
	}
	return dag.Signature{}, firstErr
}
