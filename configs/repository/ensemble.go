package repository

import (
	"context"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// ensembleGraph returns the graph of an ensemble. The graph is empty if the ensemble gets a fault or a planErr.
func (r *Repository) ensembleGraph(ctx context.Context, m *Model) (g dag.Graph) {
	earlierFaults := len(m.faults)
	origins := r.readSteps(ctx, m)
	if m.faults[earlierFaults:].Err() != nil {
		return g
	}
	if m.openErr != nil && !r.CheckOnly {
		m.planErr = dag.Errorf(dag.Unavailable, "%w", m.openErr)
		return g
	}
	m.inheritFromMembers(origins)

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

// inheritFromMembers makes an ensemble decoupled if a step is, and gives outputs without labels those of their steps.
func (m *Model) inheritFromMembers(origins map[string]*origin) {
	if m.anyMember((*Model).decoupled) {
		m.Config.ModelTransactionPolicy = &pb.ModelTransactionPolicy{Decoupled: true}
	}
	for _, out := range m.outputs {
		source := origins[out.name]
		if m.Labels[out.name] == nil && source.step != nil && source.step.model != nil {
			m.Labels[out.name] = source.step.model.Labels[source.key]
		}
	}
}

// anyMember reports whether the model of some step passes a test.
func (m *Model) anyMember(test func(*Model) bool) bool {
	return slices.ContainsFunc(m.steps, func(s *ensembleStep) bool { return s.model != nil && test(s.model) })
}

// stateful reports whether the model, or a step of it, has sequence_batching.
func (m *Model) stateful() bool {
	return m.Config.GetSequenceBatching() != nil || m.anyMember((*Model).stateful)
}

// inputWires returns the wires into one of the ensemble's steps.
func (m *Model) inputWires(s *ensembleStep, origins map[string]*origin) (wires []dag.Wire) {
	for _, e := range s.inputs {
		at := m.atStep(s.index, "input_map", e.key)
		wires = append(wires, dag.Wire{Name: e.key, From: []string{origins[e.tensor].ref()}, At: at})
	}
	return wires
}

// outputWire returns the wire to one of the ensemble's outputs.
func (m *Model) outputWire(name string, origins map[string]*origin) dag.Wire {
	return dag.Wire{Name: name, From: []string{origins[name].ref()}, At: m.at("output", name)}
}

// wholeGraph returns the graph that passes whole tensors among the plans of the steps' models.
func (m *Model) wholeGraph(origins map[string]*origin) dag.Graph {
	var g dag.Graph
	for _, in := range m.inputs {
		at := m.at("input", in.name)
		g.Inputs = append(g.Inputs, dag.Input{Name: in.name, At: at, Type: m.wholeType(in.dims), Optional: in.optional})
	}
	for _, s := range m.steps {
		g.Nodes = append(g.Nodes, m.memberNode(s, origins))
	}
	for i, out := range m.outputs {
		wire := m.outputWire(out.name, origins)
		convert := m.conversion(origins[out.name], m, out.inner)
		convert.After = [2]tensor.Type{m.wholeType(out.inner), m.wholeType(out.dims)}
		if convert.Adds || convert.Drops || out.reshaped() {
			node := dag.Node{
				Name:      fmt.Sprintf("output #%d", i+1),
				Kind:      "reshape",
				At:        wire.At,
				Wires:     []dag.Wire{wire},
				Config:    &outputConfig{conversion: convert, Name: out.name},
				EachChunk: true,
			}
			g.Nodes = append(g.Nodes, node)
			wire.From = []string{node.Name + "." + out.name}
		}
		g.Outputs = append(g.Outputs, wire)
	}
	return g
}

// memberNode returns the node of a step in a wholeGraph.
func (m *Model) memberNode(s *ensembleStep, origins map[string]*origin) dag.Node {
	node := dag.Node{Name: s.name, Kind: "model", At: m.atStep(s.index), Wires: m.inputWires(s, origins), EachChunk: true}
	if s.model == nil {
		return node
	}
	config := &memberConfig{model: s.model, edges: s.inputs}
	for _, e := range s.inputs {
		config.conversions = append(config.conversions, m.conversion(origins[e.tensor], s.model, s.model.inputs[e.port].dims))
	}
	node.Config = config
	if s.model.isEnsemble() { // any other model is counted by the step of its own graph
		s.model.graphSteps = append(s.model.graphSteps, graphStep{m.key(), s.name})
	}
	return node
}
