package dag

import (
	"fmt"
	"slices"
	"strings"
)

// wireAlong wires the inputs that have a Port.Along, and that the config leaves out. All other inputs are already wired.
func (b *builder) wireAlong(n *node) {
	for i, port := range n.Inputs {
		if port.Along != "" && !n.namesInput(port.Name) {
			b.wireInputAlong(n, i)
		}
	}
}

// wireInputAlong wires an input that describes another, as a region describes an image. It looks for the region among
// the steps that the image is made from.
func (b *builder) wireInputAlong(n *node, input int) {
	port := n.Inputs[input]
	described := portIndex(n.Inputs, port.Along)
	if described < 0 {
		b.report(n, fmt.Errorf("bug: kind %s has the input %q along %q, which it does not take", n.Kind, port.Name, port.Along))
		return
	}
	start := n.links[described].from
	found, passed := searchUpstream(start, port)
	if slices.ContainsFunc(passed, func(ref outputRef) bool { return ref.node.portsUnknown }) {
		// The search has met a step whose inputs are unknown, so it may have missed some. Take the nearest tensor instead.
		found = nil
		if nearest, ok := b.nearestTensor(n, port); ok {
			found = []outputRef{nearest}
		}
	}

	at := n.position("inputs")
	where := fmt.Sprintf("step %q: input %q", n.Name, port.Name)
	if err := b.checkNotLost(passed, port); err != nil {
		b.faults.Addf(at, "%s: %v", where, err)
		return
	}
	switch {
	case len(found) == 1:
		n.links[input] = link{from: found, at: n.At}
		n.dependOn(n.links[input])
	case len(found) > 1:
		b.faults.Addf(at, "%s could be %s, since %q is made from each of those steps: name one under inputs",
			where, strings.Join(tensorNames(found), " or "), port.Along)
	case !port.Optional && len(start) > 0:
		b.faults.Addf(at, "%s (%s) is not wired, and no step that %q is made from gives that name: name one under inputs",
			where, port.Type, port.Along)
	}
}

// searchUpstream goes back from some tensors through what they are made from. It returns the first output of a port's
// name on each path, and all tensors that it has passed.
func searchUpstream(start []outputRef, port Port) (found, passed []outputRef) {
	seen := map[outputRef]bool{}
	for queue := slices.Clone(start); len(queue) > 0; queue = queue[1:] {
		ref := queue[0]
		if seen[ref] {
			continue
		}
		seen[ref] = true
		passed = append(passed, ref)
		candidate, ok := ref.node.visibleOutput(port.Name)
		if !ok {
			queue = append(queue, ref.sources()...)
		} else if !slices.Contains(found, candidate) && port.Type.Admits(candidate.output().Type) {
			found = append(found, candidate)
		}
	}
	// The ensemble's own input counts only where no step gives one.
	if len(found) > 1 {
		found = slices.DeleteFunc(found, func(ref outputRef) bool { return ref.node.isInputs() })
	}
	return found, passed
}

// sources returns the tensors that an output is made from. If its step has an input of the same name, that is the input
// alone. Otherwise it is all inputs but those that only describe another.
func (r outputRef) sources() (from []outputRef) {
	n := r.node
	if same := portIndex(n.Inputs, r.output().Name); same >= 0 {
		return n.links[same].from
	}
	for i, l := range n.links {
		if n.Inputs[i].Along == "" {
			from = append(from, l.from...)
		}
	}
	return from
}
