package dag

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/internal/step/formula"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// wire finds the tensors that a step reads.
func (b *builder) wire(n *node) {
	where := fmt.Sprintf("step %q", n.Name)
	if n.portsUnknown {
		for _, wire := range n.Wires {
			n.Inputs = append(n.Inputs, Port{Name: wire.Name, Type: unknownType, Optional: true})
		}
	}
	n.links = make([]link, len(n.Inputs))
	named := make([]bool, len(n.Inputs))
	for _, wire := range n.Wires {
		port := portIndex(n.Inputs, wire.Name)
		if port < 0 {
			b.faults.Addf(wire.At, "%s: %s", where, suggest.Unknown("input", wire.Name, portNames(n.Inputs)))
			continue
		}
		n.links[port] = b.resolveWire(where, wire)
		named[port] = true
	}

	for i, port := range n.Inputs {
		if named[i] || port.Along != "" {
			continue
		}
		if found, ok := b.nearestTensor(n, port); ok {
			n.links[i] = link{from: []outputRef{found}, at: n.At}
		} else if !port.Optional {
			b.faults.Addf(n.position("inputs"), "%s: input %q (%s) is not wired, and no earlier tensor has that name: "+
				"name one under inputs (%s)", where, port.Name, port.Type, suggest.Hint(port.Name, b.tensorsBefore(n)))
		}
	}
	b.wireCondition(n, where)
	n.dependOn(n.allLinks()...)
}

// dependOn has a step run after those that some links come from.
func (n *node) dependOn(links ...link) {
	for _, l := range links {
		for _, source := range l.from {
			if !source.node.isInputs() && !slices.Contains(n.dependencies, source.node) {
				n.dependencies = append(n.dependencies, source.node)
			}
		}
	}
}

// wireCondition finds the tensors that a step's when reads.
func (b *builder) wireCondition(n *node, where string) {
	if n.When == "" {
		return
	}
	names, err := formula.Names(n.When)
	if err != nil {
		b.report(n, KeyErrorf("when", "%w", err))
		n.When = ""
	}
	for _, name := range names {
		n.whenLinks = append(n.whenLinks, b.resolveWire(where+": when", Wire{From: []string{name}, At: n.position("when")}))
	}
}

// wireOutputs makes the plan's output ports: those of the config, and under expose a hidden one for each step's output.
func (b *builder) wireOutputs() {
	if len(b.graph.Outputs) == 0 {
		b.faults.Addf(b.graph.At, "ensemble %q has no outputs", b.name)
	}
	for _, wire := range b.graph.Outputs {
		b.checkName(wire.At, "output", wire.Name, portIndex(b.outputs, wire.Name) >= 0)
		b.outputs = append(b.outputs, Port{Name: wire.Name})
		b.links = append(b.links, b.resolveWire(fmt.Sprintf("output %q", wire.Name), wire))
	}
	if !b.graph.Expose {
		return
	}
	for _, n := range b.nodes[1:] {
		for i := range n.Outputs {
			source := outputRef{n, i}
			if portIndex(b.outputs[:len(b.graph.Outputs)], source.String()) < 0 {
				b.outputs = append(b.outputs, Port{Name: source.String(), Hidden: true})
				b.links = append(b.links, link{from: []outputRef{source}})
			}
		}
	}
}

// resolveWire finds the tensors that a wire names, and reports those that do not exist.
func (b *builder) resolveWire(where string, wire Wire) link {
	l := link{at: wire.At}
	if len(wire.From) == 0 {
		b.faults.Addf(wire.At, "%s: no tensor is named", where)
	}
	for _, name := range wire.From {
		if found, ok := b.findTensor(name); ok {
			l.from = append(l.from, found)
		} else {
			b.faults.Addf(wire.At, "%s: %s", where, b.unknownTensor(name))
		}
	}
	return l
}

// findTensor resolves INPUT or STEP.OUTPUT.
func (b *builder) findTensor(name string) (outputRef, bool) {
	if port := portIndex(b.inputs, name); port >= 0 {
		return outputRef{b.nodes[0], port}, true
	}
	step, output, dotted := strings.Cut(name, ".")
	n := b.steps[step]
	if n == nil || !dotted {
		return outputRef{}, false
	}
	if n.portsUnknown {
		return n.assumeOutput(output), true
	}
	return n.outputNamed(output)
}

// outputNamed finds an output of a node.
func (n *node) outputNamed(name string) (outputRef, bool) {
	port := portIndex(n.Outputs, name)
	return outputRef{n, port}, port >= 0
}

// visibleOutput finds an output that is not hidden. Only those are wired by default.
func (n *node) visibleOutput(name string) (outputRef, bool) {
	ref, ok := n.outputNamed(name)
	return ref, ok && !ref.output().Hidden
}

// assumeOutput returns an output of a step whose ports are unknown, and adds it if it is new.
func (n *node) assumeOutput(name string) outputRef {
	if ref, ok := n.outputNamed(name); ok {
		return ref
	}
	n.Outputs = append(n.Outputs, Port{Name: name, Type: unknownType})
	return outputRef{n, len(n.Outputs) - 1}
}

// nearestTensor finds the tensor for an input that the config does not wire: the nearest earlier one of its name, or
// else the one that its name spells as STEP.OUTPUT.
func (b *builder) nearestTensor(n *node, port Port) (outputRef, bool) {
	var unchecked *node // the nearest step whose ports are unknown
	for _, earlier := range slices.Backward(b.nodes[:n.id]) {
		if found, ok := earlier.visibleOutput(port.Name); ok {
			if unchecked != nil { // that step is nearer, and may well give the name too, with another type
				return unchecked.assumeOutput(port.Name), true
			}
			return found, true
		}
		if unchecked == nil && earlier.portsUnknown {
			unchecked = earlier
		}
	}
	if found, ok := b.findTensor(port.Name); ok {
		return found, true
	}
	if unchecked == nil || port.Optional {
		return outputRef{}, false
	}
	return unchecked.assumeOutput(port.Name), true
}

// unknownTensor returns the message for a name that no tensor has, with a suggestion.
func (b *builder) unknownTensor(name string) string {
	step, _, _ := strings.Cut(name, ".")
	var known, same []string
	for _, n := range b.nodes {
		for i, port := range n.Outputs {
			if b.steps[step] == nil || b.steps[step] == n {
				known = append(known, outputRef{n, i}.String())
			}
			if port.Name == name {
				same = append(same, outputRef{n, i}.String())
			}
		}
	}
	if len(same) > 0 {
		return fmt.Sprintf("unknown tensor %q: did you mean %q?", name, same[len(same)-1])
	}
	return suggest.Unknown("tensor", name, known)
}

func (b *builder) tensorsBefore(n *node) (names []string) {
	for _, earlier := range b.nodes[:n.id] {
		for i := range earlier.Outputs {
			names = append(names, outputRef{earlier, i}.String())
		}
	}
	return names
}
