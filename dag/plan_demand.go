package dag

import (
	"cmp"
	"slices"
)

// demand is the part of a plan that some of its outputs need.
type demand struct {
	outputs []bool       // which outputs of the plan are wanted
	steps   []stepDemand // by node id
	roots   []*node      // the steps that read only the inputs
	forks   bool         // branches may run at once
	// fixedRowBytes is what the steps make of one row of a request, as far as their types fix it.
	fixedRowBytes int
}

type stepDemand struct {
	outputs []bool  // which of the step's outputs are read; nil if the step is not run
	readers []*node // the steps that run and depend on it
}

// demandFor works back from the wanted outputs to the steps that must run.
func (p *Plan) demandFor(outputs []bool) *demand {
	d := &demand{outputs: outputs, steps: make([]stepDemand, len(p.nodes))}
	for i, l := range p.links {
		if outputs[i] {
			d.want(l)
		}
	}
	for _, n := range slices.Backward(p.order) {
		if !d.runs(n) {
			continue
		}
		if n.outputLevel != nil && n.outputLevel.isInputs() {
			d.fixedRowBytes += n.sizes.fixedRow(d.steps[n.id].outputs)
		}
		d.want(n.links...)
		d.want(n.whenLinks...)
		if len(n.dependencies) == 0 {
			d.roots = append(d.roots, n)
		}
		for _, earlier := range n.dependencies {
			step := &d.steps[earlier.id]
			step.readers = append(step.readers, n)
			d.forks = d.forks || len(step.readers) > 1
		}
	}
	slices.SortFunc(d.roots, func(a, b *node) int { return cmp.Compare(a.id, b.id) })
	d.forks = d.forks || len(d.roots) > 1
	return d
}

// want marks the tensors of some links as read.
func (d *demand) want(links ...link) {
	for _, l := range links {
		for _, source := range l.from {
			step := &d.steps[source.node.id]
			if step.outputs == nil {
				step.outputs = make([]bool, len(source.node.Outputs))
			}
			step.outputs[source.port] = true
		}
	}
}

// runs reports whether a step is needed.
func (d *demand) runs(n *node) bool { return d.steps[n.id].outputs != nil }
