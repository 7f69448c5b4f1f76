package dag

import (
	"context"
	"errors"
	"slices"
	"strings"
)

func (b *builder) declareInputs() {
	source := &node{}
	source.reads, source.gives = source, source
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
	n := &node{Node: step, id: len(b.nodes), blind: true, reads: b.nodes[0], gives: b.nodes[0]}
	n.label = b.labelOf(b.name, step.Name)
	n.files = &ledger{Files: b.Files}
	n.made = digest(step.Kind, step.Config)
	b.nodes = append(b.nodes, n)
	b.checkName(step.At, "step", step.Name, b.steps[step.Name] != nil)
	if b.steps[step.Name] == nil {
		b.steps[step.Name] = n
	}
	if step.Config == nil {
		return
	}
	site := &Site{Files: n.files, Name: step.Name, Pure: step.Pure, CheckOnly: b.CheckOnly, Section: b.Plan.set.Section(step.Kind), compiler: b.compiler, step: n}
	b.sites = append(b.sites, site)
	for _, wire := range step.Wires {
		site.Wired = append(site.Wired, wire.Name)
	}
	var signature Signature
	err := guarded(func() (err error) {
		signature, err = step.Config.Check(ctx, site)
		return err
	})
	if later, ok := errors.AsType[laterError](err); ok {
		n.pending = later
		b.Plan.set.awaited = append(b.Plan.set.awaited, later.known)
	}
	if err != nil {
		b.report(n, err)
		return
	}
	n.Signature = signature
	n.blind = false
	n.Outputs = slices.Clone(n.Outputs)
}
