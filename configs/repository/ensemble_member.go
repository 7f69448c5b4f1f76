package repository

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// This file has the steps of a wholeGraph, and the way in which one plan calls that of a model.

// conversion is how a tensor's shape changes between the model that writes it and the model that reads it.
// The names, order and types of its fields are part of cache keys.
type conversion struct {
	// Before and After are the ensemble's own reshapes, of an input and of an output. Each is from one type to the other.
	Before, After [2]tensor.Type
	// Adds and Drops say that only the reader, or only the writer, has a batch axis.
	Adds, Drops bool
	// Dims are the reader's.
	Dims tensor.Type
}

// conversion returns the conversion of one of the ensemble's tensors, for a reader that declares it with dims.
func (m *Model) conversion(source *origin, reader *Model, dims tensor.Type) conversion {
	c := conversion{Dims: dims}
	if writer, _ := source.declared(m); writer != nil {
		c.Adds = writer.maxBatch() == 0 && reader.maxBatch() > 0
		c.Drops = writer.maxBatch() > 0 && reader.maxBatch() == 0
	}
	if source.step == nil {
		in := m.inputs[source.port]
		c.Before = [2]tensor.Type{m.wholeType(in.dims), m.wholeType(in.inner)}
	}
	return c
}

// apply converts a value as Triton does: a tensor that fits the dims of a batching model is one row of it, and a batch
// of one loses its axis for a model that does not batch, unless it fits as it is.
func (c *conversion) apply(value tensor.Tensor) (tensor.Tensor, error) {
	value, err := reshape(value, c.Before[0], c.Before[1])
	if err != nil || value.Absent() {
		return value, err
	}
	isBatchOfOne := value.Rank() > 0 && value.Dim(0) == 1
	switch {
	case c.Adds && c.Dims.Holds(value):
		value, err = tensor.Stack(value)
		if err != nil {
			return value, err
		}
	case c.Drops && isBatchOfOne && !c.Dims.Holds(value):
		value = value.Index(0)
	}
	return reshape(value, c.After[0], c.After[1])
}

// outputConfig is the dag.Config of a step that gives an output the shape that the ensemble declares.
type outputConfig struct {
	conversion
	Name string
}

func (c *outputConfig) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{
		Inputs:  []dag.Port{{Name: c.Name, Type: tensor.AnyShape(tensor.Any)}},
		Outputs: []dag.Port{{Name: c.Name, Type: c.After[1]}},
		Open: dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) (err error) {
			out.Values[0], err = c.apply(in.Values[0])
			return err
		}).Open,
	}, nil
}

// memberConfig is the dag.Config of an ensemble's step that runs another model's plan.
type memberConfig struct {
	model       *Model
	edges       []edge
	conversions []conversion // by edge
}

func (c *memberConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	adapter := dag.Adapter{Outputs: c.model.wholePorts(c.model.outputs), Salt: fmt.Sprint(c.conversions)}
	for _, e := range c.edges {
		// An absent input does not skip the step, as it would in a tutti file. The model decides whether it can do without.
		adapter.Inputs = append(adapter.Inputs, dag.Port{Name: e.key, Type: tensor.AnyShape(tensor.Any), Optional: true})
	}
	return c.model.adaptPlan(ctx, site, adapter, func(plan oneRowStep) dag.Step {
		return oneRowStep(func(ctx context.Context, req *dag.Request) (dag.Row, error) { return c.run(ctx, plan, req) })
	})
}

func (c *memberConfig) run(ctx context.Context, plan oneRowStep, req *dag.Request) (dag.Row, error) {
	values, err := c.convertInputs(req.Rows[0].Values)
	if err != nil {
		return dag.Row{}, err
	}
	req.Rows = []dag.Row{{Values: values}}
	if !c.model.isEnsemble() {
		return plan(ctx, req)
	}

	// An ensemble has no backendStep to check its batch and count its rows.
	size, err := c.model.Batch(values)
	if err != nil {
		return dag.Row{}, err
	}
	row, err := plan(ctx, req)
	if err == nil {
		c.model.rows.Add(uint64(size))
	}
	return row, err
}

// convertInputs returns the model's inputs, given a value for each edge.
func (c *memberConfig) convertInputs(given []tensor.Tensor) ([]tensor.Tensor, error) {
	values := make([]tensor.Tensor, len(c.model.inputs))
	for i, e := range c.edges {
		value, err := c.conversions[i].apply(given[i])
		if err != nil {
			return nil, dag.Errorf(dag.Invalid, "input %q: %w", e.key, err)
		}
		values[e.port], err = asDeclared(value, c.conversions[i].Dims.DType)
		if err != nil {
			return nil, fmt.Errorf("input %q, from an earlier step: %w", e.key, err)
		}
	}
	return values, nil
}

// adaptPlan returns the signature of a step that is built on the model's plan. wrap stands for the adapter's Wrap,
// and is given the plan as a step that takes and gives whole tensors.
func (m *Model) adaptPlan(
	ctx context.Context, site *dag.Site, adapter dag.Adapter, wrap func(plan oneRowStep) dag.Step,
) (dag.Signature, error) {
	config, err := configure(dag.EnsembleKind, kindKeys{"ensemble": {m.key()}})
	if err != nil {
		return dag.Signature{}, err
	}
	inner, err := config.Check(ctx, site)
	adapter.Wrap = func(_ context.Context, plan dag.Step) (dag.Step, error) { return wrap(m.wholePlan(plan, inner)), nil }
	signature := dag.Adapt(inner, adapter)
	signature.Flow = dag.RowWise
	return signature, err
}

// wholePlan returns the model's opened plan as a step that takes and gives whole tensors.
func (m *Model) wholePlan(plan dag.Step, signature dag.Signature) oneRowStep {
	if m.fused {
		outputs := slices.Clone(signature.Outputs)
		for i, out := range m.outputs {
			outputs[i].Type = out.dims
		}
		return withBatchAxis(plan, signature.Inputs, outputs)
	}
	if m.isEnsemble() {
		return func(ctx context.Context, req *dag.Request) (dag.Row, error) { return runOneRow(ctx, plan, req) }
	}
	// The model's one step has the name of the step that calls it. Traces, notes and errors are not to name it twice.
	return func(ctx context.Context, req *dag.Request) (dag.Row, error) {
		trace := dag.TraceOf(ctx)
		trace.StepDone = nil
		row, err := runOneRow(dag.WithTrace(ctx, trace), plan, req)
		for i := range row.Notes {
			row.Notes[i].Step = ""
		}
		if dag.StepOf(err) == stepName(m.Name) {
			err = errors.Unwrap(err)
		}
		return row, err
	}
}
