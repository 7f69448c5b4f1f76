package repository

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// To fuse an ensemble is to make one plan of rows from its steps' kinds, in which tokens are not padded between steps.

// raggedTensors has the tensors of a fused ensemble that have an element for each token, and so a length of their own
// in each row. It maps each to the step that made the tokens.
type raggedTensors map[string]*ensembleStep

// fusable reports whether an ensemble has tokens, and gives the same answers with them left unpadded. That is so if
// every step that reads a ragged tensor heeds its mask, and no caller would see the padding of a model.
func (m *Model) fusable(origins map[string]*origin) (raggedTensors, bool) {
	if !m.canRunOnRows() {
		return nil, false
	}
	ragged, ok := m.findRagged(origins)
	if !ok {
		return nil, false
	}
	for _, out := range m.outputs {
		tokenizer := ragged[out.name]
		if tokenizer == nil {
			continue
		}
		// Only a tokenizer's own output can be padded afterwards as it would have been, and only to the longest row.
		source := origins[out.name]
		if _, t := source.declared(m); tokenizer != source.step || t.Shape[0] != tensor.Variable {
			return nil, false
		}
	}
	return ragged, len(ragged) > 0
}

// canRunOnRows reports whether an ensemble and all its steps can be given rows in place of whole tensors.
func (m *Model) canRunOnRows() bool {
	if !m.batchesPlainly() || slices.ContainsFunc(m.inputs, func(in spec) bool { return in.optional || in.reshaped() }) {
		return false
	}
	for _, s := range m.steps {
		if s.model == nil || s.model.kind == nil || !s.model.batchesPlainly() {
			return false
		}
		if s.model.bindingOrDefault().Kind == pythonKind { // it would start its processes once more for each ensemble
			return false
		}
	}
	return true
}

// batchesPlainly reports whether a model has a batch axis, one response, no state, and no reshape but to a scalar.
func (m *Model) batchesPlainly() bool {
	if m.maxBatch() == 0 || m.decoupled() || m.stateful() {
		return false
	}
	return !slices.ContainsFunc(slices.Concat(m.inputs, m.outputs), func(s spec) bool { return s.reshaped() && s.inner.Rank() > 0 })
}

// findRagged visits each step after those that it reads. It reports false if the steps form a cycle, or if one cannot
// take its ragged inputs.
func (m *Model) findRagged(origins map[string]*origin) (raggedTensors, bool) {
	ragged := raggedTensors{}
	visited := map[*ensembleStep]bool{nil: true} // nil stands for the ensemble's inputs
	isReady := func(s *ensembleStep) bool {
		return !visited[s] && !slices.ContainsFunc(s.inputs, func(e edge) bool { return !visited[origins[e.tensor].step] })
	}
	for range m.steps {
		next := slices.IndexFunc(m.steps, isReady)
		if next < 0 {
			return nil, false
		}
		s := m.steps[next]
		tokenizer, ok := ragged.checkInputs(s, origins)
		if !ok {
			return nil, false
		}
		ragged.addOutputs(s, tokenizer)
		visited[s] = true
	}
	return ragged, true
}

// checkInputs returns the tokenizer of a step's ragged inputs, or nil if it has none. It reports whether the step can
// take them: they have one tokenizer, its mask is among them, and every other input is a single value.
func (ragged raggedTensors) checkInputs(s *ensembleStep, origins map[string]*origin) (tokenizer *ensembleStep, ok bool) {
	kind := s.model.bindingOrDefault().Kind
	hasMask := false
	hasOtherArrays := false
	for _, e := range s.inputs {
		from := ragged[e.tensor]
		dims := s.model.inputs[e.port].dims
		if from == nil {
			hasOtherArrays = hasOtherArrays || dims.Rank() > 1 || dims.Shape[0] != 1
			continue
		}
		fromSecondTokenizer := tokenizer != nil && from != tokenizer
		if fromSecondTokenizer || !takesRagged(kind, dims) {
			return nil, false
		}
		tokenizer = from
		source := origins[e.tensor]
		isMask := source.step == from && mappedName(from.model.binding.outputs, source.key) == "attention_mask"
		isHeeded := kind != poolKind || mappedName(s.model.binding.inputs, "attention_mask") == e.key
		if isMask && isHeeded {
			hasMask = true
		}
	}
	if tokenizer == nil {
		return nil, true
	}
	return tokenizer, hasMask && !hasOtherArrays
}

// takesRagged reports whether a kind can be given a row of any length for an input with these dims.
func takesRagged(kind string, dims tensor.Type) bool {
	switch kind {
	case transformerKind, poolKind:
		return true
	case onnxKind, tritonKind:
		return dims.Shape[0] == tensor.Variable
	}
	return false
}

// addOutputs adds the outputs of a step that are ragged, given the tokenizer of its inputs or nil.
func (ragged raggedTensors) addOutputs(s, tokenizer *ensembleStep) {
	kind := s.model.bindingOrDefault().Kind
	for _, e := range s.outputs {
		if kind == tokenizeKind {
			ragged[e.tensor] = s
			continue
		}
		if tokenizer == nil || kind == poolKind {
			continue
		}
		shape := s.model.outputs[e.port].dims.Shape
		if shape[0] == tokenizer.model.tokenCount() || slices.Contains(shape, tensor.Variable) {
			ragged[e.tensor] = tokenizer
		}
	}
}

// fusedGraph returns the graph that has each model's kind as a step of its own, so that a batcher sees the tokenizer's
// padding.
func (r *Repository) fusedGraph(m *Model, origins map[string]*origin, ragged raggedTensors) (g dag.Graph) {
	m.fused = true
	for _, in := range m.inputs {
		g.Inputs = append(g.Inputs, dag.Input{Name: in.name, At: m.at("input", in.name), Type: rowType(in.dims)})
	}
	for _, s := range m.steps {
		node := r.newNode(s.model, s.name)
		node.Wires = m.inputWires(s, origins)
		node.Config = newFusedConfig(s, ragged)
		if s.model.binding == nil {
			node.At = m.atStep(s.index)
		}
		g.Nodes = append(g.Nodes, node)
		s.model.graphSteps = append(s.model.graphSteps, graphStep{m.key(), s.name})
	}
	for _, out := range m.outputs {
		g.Outputs = append(g.Outputs, m.outputWire(out.name, origins))
	}
	return g
}

// fusedConfig is the dag.Config of a model's step in a fusedGraph. The embedded and exported fields are digested into
// cache keys.
type fusedConfig struct {
	kindSettings
	Wired []int         // the model's inputs that the ensemble gives it
	Gives []tensor.Type // a row of each of the model's outputs

	model *Model
}

func newFusedConfig(s *ensembleStep, ragged raggedTensors) *fusedConfig {
	c := &fusedConfig{kindSettings: s.model.kindSettings(), model: s.model}
	for _, e := range s.inputs {
		c.Wired = append(c.Wired, e.port)
	}
	for _, out := range s.model.outputs {
		c.Gives = append(c.Gives, rowType(out.dims))
	}
	for _, e := range s.outputs {
		t := &c.Gives[e.port]
		tokenizer := ragged[e.tensor]
		if tokenizer != nil && t.Rank() > 0 && t.Shape[0] == tokenizer.model.tokenCount() {
			t.Shape = append([]int{tensor.Variable}, t.Shape[1:]...)
		}
	}
	return c
}

func (c *fusedConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	m := c.model
	// The model's own plan reports its faults, and keeps the ensemble from serving if it does not load.
	if _, err := site.Ensemble(ctx, m.key()); err != nil {
		return dag.Signature{}, err
	}
	kind, err := m.newKindAdapter(ctx, site)
	if err != nil {
		return dag.Signature{}, err
	}
	for i, source := range kind.inputSources { // the step has a port only for each input that is wired
		if source >= 0 {
			kind.inputSources[i] = slices.Index(c.Wired, source)
		}
	}

	adapter := dag.Adapter{
		Bind: func(inputs []dag.Port) ([]dag.Port, error) {
			err := kind.bind(inputs, c.Gives)
			return kind.outputs, err
		},
		Wrap: func(_ context.Context, inner dag.Step) (dag.Step, error) {
			return alwaysVersioned(rowCounter{step: kind.wrap(inner), model: m}, inner), nil
		},
	}
	for _, i := range c.Wired {
		adapter.Inputs = append(adapter.Inputs, dag.Port{Name: m.inputs[i].name, Type: tensor.AnyShape(tensor.Any)})
	}
	for i, out := range m.outputs {
		adapter.Outputs = append(adapter.Outputs, dag.Port{Name: out.name, Type: c.Gives[i]})
	}
	signature := dag.Adapt(kind.kind, adapter)
	signature.Traits.Streams = false // only a decoupled model streams, and none is fused
	return signature, nil
}

// rowCounter adds the rows that a step answers to its model's statistics.
type rowCounter struct {
	step  dag.Step
	model *Model
}

func (c rowCounter) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	rows, err := c.step.Run(ctx, req)
	c.model.rows.Add(uint64(len(rows)))
	return rows, err
}
