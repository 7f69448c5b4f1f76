package repository

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

func (r *Repository) ensembleGraph(ctx context.Context, m *Model) (g dag.Graph) {
	earlier := len(m.faults)
	origins := r.readSteps(ctx, m)
	if m.faults[earlier:].Err() != nil {
		return g
	}
	if m.obstacle != nil && !r.CheckOnly {
		m.err = dag.Errorf(dag.Unavailable, "%w", m.obstacle)
		return g
	}
	if slices.ContainsFunc(m.steps, func(s *step) bool { return s.model != nil && s.model.decoupled() }) {
		m.Config.ModelTransactionPolicy = &pb.ModelTransactionPolicy{Decoupled: true}
	}
	for _, out := range m.outputs {
		if o := origins[out.name]; m.Labels[out.name] == nil && o.step != nil && o.step.model != nil {
			m.Labels[out.name] = o.step.model.Labels[o.key]
		}
	}
	if ragged, ok := m.fusable(origins); ok {
		g = r.fusedGraph(m, origins, ragged)
	} else {
		g = m.wholeGraph(origins)
	}
	g.Cache = r.Caching && m.Config.GetResponseCache().GetEnable()
	if g.Cache {
		if m.decoupled() || m.stateful() {
			m.faultf(m.at("response_cache"), "response_cache does not go with a step that has sequence_batching or is decoupled")
		}
		for i := range g.Nodes {
			g.Nodes[i].Pure = new(true)
		}
	}
	return g
}

func (m *Model) stateful() bool {
	return m.Config.GetSequenceBatching() != nil || slices.ContainsFunc(m.steps, func(s *step) bool { return s.model != nil && s.model.stateful() })
}

func (m *Model) wires(s *step, origins map[string]*origin) (wires []dag.Wire) {
	for _, e := range s.inputs {
		wires = append(wires, dag.Wire{Name: e.key, From: []string{origins[e.tensor].ref()}, At: m.atStep(s.index, "input_map", e.key)})
	}
	return wires
}

// wholeGraph passes whole tensors among the plans of the steps' models.
func (m *Model) wholeGraph(origins map[string]*origin) dag.Graph {
	var g dag.Graph
	for _, in := range m.inputs {
		g.Inputs = append(g.Inputs, dag.Input{Name: in.name, At: m.at("input", in.name), Type: m.whole(in.dims), Optional: in.optional})
	}
	for _, s := range m.steps {
		node := dag.Node{Name: s.name, Kind: "model", At: m.atStep(s.index), Wires: m.wires(s, origins), EachChunk: true}
		if s.model != nil {
			c := &member{m: s.model, edges: s.inputs}
			for _, e := range s.inputs {
				c.passes = append(c.passes, m.passage(origins[e.tensor], s.model, s.model.inputs[e.port].dims))
			}
			node.Config = c
			if s.model.isEnsemble() {
				s.model.places = append(s.model.places, [2]string{m.key(), s.name})
			}
		}
		g.Nodes = append(g.Nodes, node)
	}
	for i, out := range m.outputs {
		wire := dag.Wire{Name: out.name, From: []string{origins[out.name].ref()}, At: m.at("output", out.name)}
		p := m.passage(origins[out.name], m, out.inner)
		p.After = [2]tensor.Type{m.whole(out.inner), m.whole(out.dims)}
		if p.Adds || p.Drops || out.reshaped() {
			name := fmt.Sprintf("output #%d", i+1)
			in := wire
			g.Nodes = append(g.Nodes, dag.Node{Name: name, Kind: "reshape", At: wire.At, Wires: []dag.Wire{in}, Config: &exit{p, out.name}, EachChunk: true})
			wire.From = []string{name + "." + out.name}
		}
		g.Outputs = append(g.Outputs, wire)
	}
	return g
}

// passage is what happens to a tensor between two configs.
type passage struct {
	// Before and After are the ensemble's own reshapes, of an input and of an output.
	Before, After [2]tensor.Type
	// Adds and Drops say that only the reader, or only the writer, has a batch axis.
	Adds, Drops bool
	// Dims are the reader's.
	Dims tensor.Type
}

func (m *Model) passage(o *origin, to *Model, dims tensor.Type) passage {
	p := passage{Dims: dims}
	if from, _ := o.declared(m); from != nil {
		p.Adds = from.maxBatch() == 0 && to.maxBatch() > 0
		p.Drops = from.maxBatch() > 0 && to.maxBatch() == 0
	}
	if o.step == nil {
		p.Before = [2]tensor.Type{m.whole(m.inputs[o.port].dims), m.whole(m.inputs[o.port].inner)}
	}
	return p
}

// pass follows Triton: a tensor that fits the dims of a batching model is one row of it, and a batch of one loses its
// axis for a model that does not batch, unless it fits as it is.
func (p *passage) pass(value tensor.Tensor) (_ tensor.Tensor, err error) {
	value, err = reshape(value, p.Before[0], p.Before[1])
	if err != nil || value.Absent() {
		return value, err
	}
	if p.Adds && p.Dims.Holds(value) {
		value, err = tensor.Stack(value)
	} else if p.Drops && !p.Dims.Holds(value) && value.Rank() > 0 && value.Dim(0) == 1 {
		value = value.Index(0)
	}
	if err != nil {
		return value, err
	}
	return reshape(value, p.After[0], p.After[1])
}

// exit gives an output the shape that the ensemble declares.
type exit struct {
	passage
	Name string
}

func (e *exit) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{
		Inputs:  []dag.Port{{Name: e.Name, Type: tensor.AnyShape(tensor.Any)}},
		Outputs: []dag.Port{{Name: e.Name, Type: e.After[1]}},
		Open: dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) (err error) {
			out.Values[0], err = e.pass(in.Values[0])
			return err
		}).Open,
	}, nil
}

// member is a step that runs another model's plan.
type member struct {
	m      *Model
	edges  []edge
	passes []passage
}

func (c *member) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	signature, open, err := c.m.called(ctx, site)
	// An absent input does not skip the step, as it would in a tutti file. The model decides whether it can do without.
	signature.Inputs = nil
	signature.Outputs = c.m.wholePorts(c.m.outputs)
	for _, e := range c.edges {
		signature.Inputs = append(signature.Inputs, dag.Port{Name: e.key, Type: tensor.AnyShape(tensor.Any), Optional: true})
	}
	signature.Caching.Salt = fmt.Sprint(c.passes)
	signature.Open = func(ctx context.Context) (dag.Step, error) {
		plan, err := open(ctx)
		return call(func(ctx context.Context, req *dag.Request) (dag.Row, error) { return c.call(ctx, plan, req) }), err
	}
	return signature, err
}

func (c *member) call(ctx context.Context, plan call, req *dag.Request) (row dag.Row, err error) {
	values := make([]tensor.Tensor, len(c.m.inputs))
	for i, e := range c.edges {
		value, err := c.passes[i].pass(req.Rows[0].Values[i])
		if err != nil {
			return row, dag.Errorf(dag.Invalid, "input %q: %w", e.key, err)
		}
		values[e.port], err = asDeclared(value, c.passes[i].Dims.DType)
		if err != nil {
			return row, fmt.Errorf("input %q, from an earlier step: %w", e.key, err)
		}
	}
	req.Rows = []dag.Row{{Values: values}}
	if !c.m.isEnsemble() {
		return plan(ctx, req)
	}
	size, err := c.m.Batch(values)
	if err == nil {
		row, err = plan(ctx, req)
		if err == nil {
			c.m.rows.Add(uint64(size))
		}
	}
	return row, err
}

// called returns the traits of a model's plan, and what opens a call of it with whole tensors.
func (m *Model) called(ctx context.Context, site *dag.Site) (dag.Signature, func(context.Context) (call, error), error) {
	config, err := configure(dag.EnsembleKind, keys{"ensemble": {m.key()}})
	if err != nil {
		return dag.Signature{}, nil, err
	}
	inner, err := config.Check(ctx, site)
	signature := inner
	signature.Flow = dag.RowWise
	return signature, func(ctx context.Context) (call, error) {
		plan, err := inner.Open(ctx)
		if m.fused {
			outputs := slices.Clone(inner.Outputs)
			for i, out := range m.outputs {
				outputs[i].Type = out.dims
			}
			return stacked(plan, inner.Inputs, outputs), err
		}
		return func(ctx context.Context, req *dag.Request) (dag.Row, error) {
			if m.isEnsemble() {
				return once(ctx, plan, req)
			}
			// The model's one step has the name of the step that calls it, and is not to be named twice.
			trace := dag.TraceOf(ctx)
			trace.StepDone = nil
			row, err := once(dag.WithTrace(ctx, trace), plan, req)
			for i := range row.Notes {
				row.Notes[i].Step = ""
			}
			if dag.StepOf(err) == stepName(m.Name) {
				err = errors.Unwrap(err)
			}
			return row, err
		}, err
	}, err
}
