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
	if n.blind {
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
		n.links[port] = b.link(where, wire)
		named[port] = true
	}
	for i, port := range n.Inputs {
		if named[i] || port.Along != "" {
			continue
		}
		if found, ok := b.nearest(n, port); ok {
			n.links[i] = link{from: []slot{found}, at: n.At}
		} else if !port.Optional {
			b.faults.Addf(n.position("inputs"), "%s: input %q (%s) is not wired, and no earlier tensor has that name: "+
				"name one under inputs (%s)", where, port.Name, port.Type, suggest.Hint(port.Name, b.tensorsBefore(n)))
		}
	}
	b.wireCondition(n, where)
	n.follow(slices.Concat(n.links, n.tests)...)
}

// follow has a step run after those that some links come from.
func (n *node) follow(links ...link) {
	for _, l := range links {
		for _, s := range l.from {
			if s.node.id != 0 && !slices.Contains(n.after, s.node) {
				n.after = append(n.after, s.node)
			}
		}
	}
}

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
		n.tests = append(n.tests, b.link(where+": when", Wire{From: []string{name}, At: n.position("when")}))
	}
}

func (b *builder) wireOutputs() {
	if len(b.graph.Outputs) == 0 {
		b.faults.Addf(b.graph.At, "ensemble %q has no outputs", b.name)
	}
	for _, wire := range b.graph.Outputs {
		b.checkName(wire.At, "output", wire.Name, portIndex(b.outputs, wire.Name) >= 0)
		b.outputs = append(b.outputs, Port{Name: wire.Name})
		b.links = append(b.links, b.link(fmt.Sprintf("output %q", wire.Name), wire))
	}
	if !b.graph.Expose {
		return
	}
	for _, n := range b.nodes[1:] {
		for i := range n.Outputs {
			if s := (slot{n, i}); portIndex(b.outputs[:len(b.graph.Outputs)], s.String()) < 0 {
				b.outputs = append(b.outputs, Port{Name: s.String(), Hidden: true})
				b.links = append(b.links, link{from: []slot{s}})
			}
		}
	}
}

func (b *builder) link(where string, wire Wire) link {
	l := link{at: wire.At}
	if len(wire.From) == 0 {
		b.faults.Addf(wire.At, "%s: no tensor is named", where)
	}
	for _, name := range wire.From {
		if found, ok := b.find(name); ok {
			l.from = append(l.from, found)
		} else {
			b.faults.Addf(wire.At, "%s: %s", where, b.unknownTensor(name))
		}
	}
	return l
}

// find resolves INPUT or STEP.OUTPUT.
func (b *builder) find(name string) (slot, bool) {
	if port := portIndex(b.inputs, name); port >= 0 {
		return slot{b.nodes[0], port}, true
	}
	step, output, dotted := strings.Cut(name, ".")
	n := b.steps[step]
	if n == nil || !dotted {
		return slot{}, false
	}
	return n.outputNamed(output, n.blind)
}

// outputNamed finds an output or, if asked to, supposes that there is one.
func (n *node) outputNamed(name string, suppose bool) (slot, bool) {
	port := portIndex(n.Outputs, name)
	if port < 0 && suppose {
		port = len(n.Outputs)
		n.Outputs = append(n.Outputs, Port{Name: name, Type: unknownType})
	}
	return slot{n, port}, port >= 0
}

// nearest finds the tensor for an input that the config does not wire.
func (b *builder) nearest(n *node, port Port) (slot, bool) {
	var blind *node
	for _, earlier := range slices.Backward(b.nodes[:n.id]) {
		if found, ok := earlier.outputNamed(port.Name, false); ok && !found.output().Hidden {
			if blind != nil { // which may well have a nearer one, of another type
				return blind.outputNamed(port.Name, true)
			}
			return found, true
		}
		if blind == nil && earlier.blind {
			blind = earlier
		}
	}
	if found, ok := b.find(port.Name); ok || blind == nil || port.Optional {
		return found, ok
	}
	return blind.outputNamed(port.Name, true)
}

func (b *builder) unknownTensor(name string) string {
	step, _, _ := strings.Cut(name, ".")
	var known, same []string
	for _, n := range b.nodes {
		for i, port := range n.Outputs {
			if b.steps[step] == nil || b.steps[step] == n {
				known = append(known, slot{n, i}.String())
			}
			if port.Name == name {
				same = append(same, slot{n, i}.String())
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
			names = append(names, slot{earlier, i}.String())
		}
	}
	return names
}
