package repository

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
)

// stepName returns a model's name as the name of a step, in which a dot would be taken to start an output's name.
func stepName(model string) string { return strings.ReplaceAll(model, ".", "_") }

// wholePorts returns a port for each tensor, with the batch axis in its type.
func (m *Model) wholePorts(specs []spec) (ports []dag.Port) {
	for _, s := range specs {
		ports = append(ports, dag.Port{Name: s.name, Type: m.wholeType(s.dims), Optional: s.optional})
	}
	return ports
}

// oneStepGraph returns a graph with one step, whose ports are the graph's own.
func oneStepGraph(node dag.Node, inputs, outputs []dag.Port) dag.Graph {
	var g dag.Graph
	for _, in := range inputs {
		g.Inputs = append(g.Inputs, dag.Input{Name: in.Name, At: node.At, Type: in.Type, Optional: in.Optional})
		node.Wires = append(node.Wires, dag.Wire{Name: in.Name, From: []string{in.Name}, At: node.At})
	}
	for _, out := range outputs {
		g.Outputs = append(g.Outputs, dag.Wire{Name: out.Name, From: []string{node.Name + "." + out.Name}, At: node.At})
	}
	g.Nodes = []dag.Node{node}
	return g
}

// newNode returns the part of a model's step that is the same in every graph. It has no wires and no config.
func (r *Repository) newNode(m *Model, name string) dag.Node {
	node := m.bindingOrDefault().Node
	node.Name = name
	if r.Caching && m.Config.GetResponseCache().GetEnable() {
		node.Cache = true
		node.Pure = new(true)
	}
	return node
}

// modelGraph returns the graph of a model that is no ensemble.
func (r *Repository) modelGraph(m *Model) dag.Graph {
	node := r.newNode(m, stepName(m.Name))
	m.graphSteps = append(m.graphSteps, graphStep{m.key(), node.Name})
	if node.Kind == onnxKind && m.binding == nil && m.openErr == nil {
		node.Keys = map[string]dag.Position{}
		for _, s := range slices.Concat(m.inputs, m.outputs) {
			node.Keys[strconv.Quote(s.name)] = m.at(s.name)
		}
		var err error
		m.kind, err = r.configureKind(onnxKind, m.onnxKeys())
		if err != nil {
			m.faultf(m.at(), "%v", err)
		}
	}
	if m.binding == nil || m.kind != nil { // otherwise the binding has a fault, which has been reported
		node.Config = &backendConfig{kindSettings: m.kindSettings(), Python: r.Python, model: m, worker: r.workerModel(m)}
	}
	return oneStepGraph(node, m.wholePorts(m.inputs), m.wholePorts(m.outputs))
}

// addGraph names a model's graph and adds it to Graphs. The plan of the newest version has the model's plain name,
// and any other has its key.
func (r *Repository) addGraph(m *Model, g dag.Graph, newest bool) {
	m.newest = newest
	g.Name = m.key()
	g.Keys = []string{m.key()}
	g.KeysOnly = true
	g.At = m.at()
	g.AllowUnderscore = true
	g.Isolated = !r.CheckOnly
	if newest {
		g.Name = m.Name
		// Triton calls the newest version -1. The cache keys of models that call others have a digest of these keys.
		g.Keys = append(g.Keys, m.Name+"/-1")
		// The plain name finds a plan of rows: this one, or else its row view.
		g.KeysOnly = m.Whole()
		if m.Whole() {
			r.Graphs = append(r.Graphs, m.rowViewGraph(g, r.Typed))
		}
	}
	r.Graphs = append(r.Graphs, g)
}
