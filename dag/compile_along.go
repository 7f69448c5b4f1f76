package dag

import (
	"fmt"
	"slices"
	"strings"
)

// wireAlong wires the inputs that have an Along, and that the config leaves out. All others are wired by now.
func (b *builder) wireAlong(n *node) {
	for i, port := range n.Inputs {
		if port.Along == "" || slices.ContainsFunc(n.Wires, func(w Wire) bool { return w.Name == port.Name }) {
			continue
		}
		along := portIndex(n.Inputs, port.Along)
		if along < 0 {
			b.report(n, fmt.Errorf("bug: kind %s has the input %q along %q, which it does not take", n.Kind, port.Name, port.Along))
			continue
		}
		start := n.links[along].from
		found, way, blind := upstream(start, port)
		if blind { // where that step's inputs come from is not known
			found = nil
			if s, ok := b.nearest(n, port); ok {
				found = []slot{s}
			}
		}
		where := fmt.Sprintf("step %q: input %q", n.Name, port.Name)
		switch lost := b.lostOn(way, port); {
		case lost != nil:
			b.faults.Addf(n.position("inputs"), "%s: %v", where, lost)
		case len(found) == 1:
			n.links[i] = link{from: found, at: n.At}
			n.follow(n.links[i])
		case len(found) > 1:
			var names []string
			for _, s := range found {
				names = append(names, s.String())
			}
			b.faults.Addf(n.position("inputs"), "%s could be %s, since %q is made from each of those steps: name one under inputs",
				where, strings.Join(names, " or "), port.Along)
		case !port.Optional && len(start) > 0:
			b.faults.Addf(n.position("inputs"), "%s (%s) is not wired, and no step that %q is made from gives that name: name one under inputs",
				where, port.Type, port.Along)
		}
	}
}

// upstream goes back from some tensors, and returns the first output of a port's name on each way. Through a step that
// takes and gives the same name, the way is that input alone. It also returns the tensors that it has passed.
func upstream(start []slot, port Port) (found, way []slot, blind bool) {
	seen := map[slot]bool{}
	for queue := slices.Clone(start); len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		n := queue[0].node
		if seen[s] {
			continue
		}
		seen[s] = true
		way = append(way, s)
		blind = blind || n.blind
		if own, ok := n.outputNamed(port.Name, false); ok && !own.output().Hidden {
			if !slices.Contains(found, own) && port.Type.Admits(own.output().Type) {
				found = append(found, own)
			}
			continue
		}
		queue = append(queue, s.sources()...)
	}
	// The ensemble's own input stands only where no step gives one.
	if len(found) > 1 {
		found = slices.DeleteFunc(found, func(s slot) bool { return s.node.id == 0 })
	}
	return found, way, blind
}

// sources returns the tensors that one is made from.
func (s slot) sources() (from []slot) {
	n := s.node
	same := portIndex(n.Inputs, s.output().Name)
	for i, l := range n.links {
		if i == same || same < 0 && n.Inputs[i].Along == "" {
			from = append(from, l.from...)
		}
	}
	return from
}
