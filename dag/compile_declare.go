package dag

import (
	"context"
	"errors"
	"slices"
	"strings"
)

// declareInputs makes the plan's input ports, and the inputs node that gives them.
func (b *builder) declareInputs() {
	source := &node{}
	source.inputLevel = source
	source.outputLevel = source
	if len(b.graph.Inputs) == 0 {
		b.faults.Addf(b.graph.At, "ensemble %q has no inputs", b.name)
	}
	for _, in := range b.graph.Inputs {
		b.checkName(in.At, "input", in.Name, portIndex(b.inputs, in.Name) >= 0)
		b.inputs = append(b.inputs, Port{Name: in.Name, Type: in.Type, Optional: in.Optional || !in.Default.Absent()})
		b.defaults = append(b.defaults, in.Default)
	}
	source.Outputs = b.inputs
	b.nodes = []*node{source}
}

// checkName reports a name of an input, a step or an output that is not allowed, or is already taken.
func (b *builder) checkName(at Position, what, name string, taken bool) {
	switch {
	case name == "" || strings.HasPrefix(name, "_") && !b.graph.AllowUnderscore:
		b.faults.Addf(at, "%s name %q is not allowed: it must not be empty or start with _", what, name)
	case what == "step" && strings.Contains(name, "."):
		b.faults.Addf(at, "step name %q is not allowed: a dot parts a step from its output", name)
	case taken:
		b.faults.Addf(at, "there are two %ss named %q", what, name)
	}
}

// declare learns a step's ports from its kind.
func (b *builder) declare(ctx context.Context, step Node) {
	n := &node{
		Node:         step,
		id:           len(b.nodes),
		metrics:      b.metricsFor(b.graph, step.Name),
		portsUnknown: true,
		inputLevel:   b.nodes[0],
		outputLevel:  b.nodes[0],
		files:        &fileTracker{Files: b.Files},
		identity:     digest(step.Kind, step.Config),
	}
	b.nodes = append(b.nodes, n)
	b.checkName(step.At, "step", step.Name, b.steps[step.Name] != nil)
	if b.steps[step.Name] == nil {
		b.steps[step.Name] = n
	}
	if step.Config == nil {
		return
	}

	site := b.newSite(n)
	var signature Signature
	err := recovering(func() (err error) {
		signature, err = step.Config.Check(ctx, site)
		return err
	})
	if deferred, ok := errors.AsType[deferredError](err); ok {
		n.pending = deferred
		b.Plan.set.awaited = append(b.Plan.set.awaited, deferred.known)
	}
	if err != nil {
		b.report(n, err)
		return
	}
	n.Signature = signature
	n.portsUnknown = false
	n.Outputs = slices.Clone(n.Outputs) // binding changes them
}

func (b *builder) newSite(n *node) *Site {
	site := &Site{
		Files:     n.files,
		Name:      n.Name,
		Pure:      n.Pure,
		CheckOnly: b.CheckOnly,
		Section:   b.Plan.set.Section(n.Kind),
		compiler:  b.compiler,
		step:      n,
	}
	for _, wire := range n.Wires {
		site.Wired = append(site.Wired, wire.Name)
	}
	b.sites = append(b.sites, site)
	return site
}
