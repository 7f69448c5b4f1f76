package dag

import (
	"slices"

	"github.com/tutti-gateway/tutti/tensor"
)

// Edge is one tensor on its way to a step or to an output of the ensemble.
type Edge struct {
	// From and To are steps. An empty one is the ensemble itself: its inputs, or its outputs.
	From, To string
	// Output is a port of From, and Input a port of To. A tensor that a condition reads has the input "when".
	Output, Input string
	Type          tensor.Type
	// Summary is the Port.Summary of the output.
	Summary string
}

// StepInfo describes a compiled step.
type StepInfo struct {
	Name, Kind, When string
	Outputs          []Port
	// PiecesOf names the step whose pieces the outputs belong to, if they are not per row.
	PiecesOf string
	// Arithmetic is that of an open step's local model, or empty.
	Arithmetic string
	Metrics    *Metrics
	// Uses has the plans that the step runs.
	Uses []*Plan
}

// Describe returns the steps that can run, each after those that it reads, and the tensors between them.
func (p *Plan) Describe() (steps []StepInfo, edges []Edge) {
	add := func(l link, to, input string) {
		for _, source := range l.from {
			edges = append(edges, Edge{
				From:    source.node.Name,
				To:      to,
				Output:  source.output().Name,
				Input:   input,
				Type:    source.output().Type,
				Summary: source.output().Summary,
			})
		}
	}
	for _, n := range p.order {
		outputs := slices.DeleteFunc(slices.Clone(n.Outputs), func(port Port) bool { return port.Hidden })
		steps = append(steps, StepInfo{
			Name:       n.Name,
			Kind:       n.Kind,
			When:       n.When,
			Arithmetic: n.files.arithmeticName(),
			Outputs:    outputs,
			PiecesOf:   n.outputLevel.Name,
			Metrics:    n.metrics,
			Uses:       n.uses,
		})
		for i, l := range n.links {
			add(l, n.Name, n.Inputs[i].Name)
		}
		for _, l := range n.whenLinks {
			add(l, n.Name, "when")
		}
	}
	for i, l := range p.links {
		if !p.outputs[i].Hidden {
			add(l, "", p.outputs[i].Name)
		}
	}
	return steps, edges
}
