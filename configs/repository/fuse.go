package repository

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// fusable reports whether an ensemble gives the same answers with its tokens left unpadded, and its steps run on
// rows. It returns the tokenizer of each tensor that then has an element for each token.
//
// That is so if every step that reads such a tensor heeds its mask, and no caller would see the padding of a model.
func (m *Model) fusable(origins map[string]*origin) (ragged map[string]*step, _ bool) {
	plain := func(m *Model) bool {
		return m.maxBatch() > 0 && !m.decoupled() && !m.stateful() &&
			!slices.ContainsFunc(slices.Concat(m.inputs, m.outputs), func(s spec) bool { return s.reshaped() && s.inner.Rank() > 0 })
	}
	// A Python step would start its processes once more for each ensemble.
	unfit := func(s *step) bool {
		return s.model == nil || s.model.kind == nil || s.model.bindingOrNone().Kind == pythonKind || !plain(s.model)
	}
	if !plain(m) || slices.ContainsFunc(m.steps, unfit) || slices.ContainsFunc(m.inputs, func(s spec) bool { return s.optional || s.reshaped() }) {
		return nil, false
	}
	ragged = map[string]*step{}
	done := map[*step]bool{nil: true}
	for range m.steps {
		at := slices.IndexFunc(m.steps, func(s *step) bool {
			return !done[s] && !slices.ContainsFunc(s.inputs, func(e edge) bool { return !done[origins[e.tensor].step] })
		})
		if at < 0 || !m.steps[at].spread(origins, ragged) {
			return nil, false
		}
		done[m.steps[at]] = true
	}
	for _, out := range m.outputs {
		o := origins[out.name]
		_, t := o.declared(m)
		if from := ragged[out.name]; from != nil && (from != o.step || t.Shape[0] != tensor.Variable) {
			return nil, false
		}
	}
	return ragged, len(ragged) > 0
}

// spread adds a step's ragged outputs, and reports whether it can take its ragged inputs.
func (s *step) spread(origins map[string]*origin, ragged map[string]*step) bool {
	var tokenizer *step
	kind := s.model.bindingOrNone().Kind
	masked := false
	others := false
	for _, e := range s.inputs {
		from := ragged[e.tensor]
		dims := s.model.inputs[e.port].dims
		switch o := origins[e.tensor]; {
		case from == nil:
			others = others || dims.Rank() > 1 || dims.Shape[0] != 1
		case tokenizer != nil && from != tokenizer:
			return false
		case kind != transformerKind && kind != poolKind && (kind != onnxKind && kind != tritonKind || dims.Shape[0] != tensor.Variable):
			return false
		default:
			tokenizer = from
			heeded := kind != poolKind || lookup(s.model.binding.inputs, "attention_mask") == e.key
			masked = masked || heeded && o.step == from && lookup(from.model.binding.outputs, o.key) == "attention_mask"
		}
	}
	if tokenizer != nil && (!masked || others) {
		return false
	}
	for _, e := range s.outputs {
		switch dims := s.model.outputs[e.port].dims; {
		case kind == tokenizeKind:
			ragged[e.tensor] = s
		case tokenizer != nil && kind != poolKind && (dims.Shape[0] == tokenizer.model.tokens() || slices.Contains(dims.Shape, tensor.Variable)):
			ragged[e.tensor] = tokenizer
		}
	}
	return true
}

// fusedGraph has each model's kind as a step of its own, so that a batcher sees the tokenizer's padding.
func (r *Repository) fusedGraph(m *Model, origins map[string]*origin, ragged map[string]*step) (g dag.Graph) {
	m.fused = true
	for _, in := range m.inputs {
		g.Inputs = append(g.Inputs, dag.Input{Name: in.name, At: m.at("input", in.name), Type: rowType(in.dims)})
	}
	for _, s := range m.steps {
		node := r.node(s.model, s.name)
		c := &fused{recipe: s.model.recipe(), m: s.model}
		for _, out := range s.model.outputs {
			c.Gives = append(c.Gives, rowType(out.dims))
		}
		for _, e := range s.outputs {
			if t := &c.Gives[e.port]; ragged[e.tensor] != nil && t.Rank() > 0 && t.Shape[0] == ragged[e.tensor].model.tokens() {
				t.Shape = append([]int{tensor.Variable}, t.Shape[1:]...)
			}
		}
		for _, e := range s.inputs {
			c.Wired = append(c.Wired, e.port)
		}
		node.Wires = m.wires(s, origins)
		node.Config = c
		if s.model.binding == nil {
			node.At = m.atStep(s.index)
		}
		g.Nodes = append(g.Nodes, node)
		s.model.places = append(s.model.places, [2]string{m.key(), s.name})
	}
	for _, out := range m.outputs {
		g.Outputs = append(g.Outputs, dag.Wire{Name: out.name, From: []string{origins[out.name].ref()}, At: m.at("output", out.name)})
	}
	return g
}

// fused is a model's step in a plan of rows.
type fused struct {
	recipe
	Wired []int // the model's inputs that the ensemble gives it
	Gives []tensor.Type

	m *Model
}

func (c *fused) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	m := c.m
	// The model's own plan reports its faults, and keeps the ensemble from serving if it does not load.
	if _, err := site.Ensemble(ctx, m.key()); err != nil {
		return dag.Signature{}, err
	}
	f, err := m.fit(ctx, site)
	if err != nil {
		return dag.Signature{}, err
	}
	signature := f.kind
	signature.Inputs = nil
	signature.Outputs = nil
	signature.Traits.Streams = false
	signature.Hooks.NewFollower = nil
	for _, i := range c.Wired {
		signature.Inputs = append(signature.Inputs, dag.Port{Name: m.inputs[i].name, Type: tensor.AnyShape(tensor.Any)})
	}
	for i, out := range m.outputs {
		signature.Outputs = append(signature.Outputs, dag.Port{Name: out.name, Type: c.Gives[i]})
	}
	for i, at := range f.from {
		if at >= 0 {
			f.from[i] = slices.Index(c.Wired, at)
		}
	}
	signature.Bind = func(given []dag.Port) ([]dag.Port, error) {
		err := f.bind(given, c.Gives)
		return f.gives, err
	}
	signature.Open = func(ctx context.Context) (dag.Step, error) {
		_, err := f.open(ctx)
		return counting{f}, err
	}
	return signature, nil
}

type counting struct{ *fitted }

func (c counting) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	rows, err := c.fitted.Run(ctx, req)
	c.m.rows.Add(uint64(len(rows)))
	return rows, err
}
