package dag

import (
	"fmt"
	"slices"
)

// A change is what a nested ensemble does to a tensor that describes one of its outputs, as a crop does to the
// region of its image. If that is lost at the ensemble's edge, the steps after it are quietly wrong.
type change struct {
	last      slot  // of the tensor within the ensemble, with no node if no step there revises it
	restarted bool  // the first such step is given none
	lost      error // further in
}

// described is an output of a plan, and the name of a tensor that describes it.
type described struct {
	plan   *Plan
	output int
	name   string
}

// lostOn returns an error if a nested ensemble on a way keeps a revision to itself, or is not told of an earlier one.
func (c *compiler) lostOn(way []slot, port Port) error {
	for _, s := range way {
		r := c.changeOf(s, port)
		if r.lost != nil {
			return r.lost
		}
		if r.last.node == nil {
			continue
		}
		name := s.node.uses[0].name
		if own, ok := s.node.outputNamed(port.Name, false); !ok || own.output().Hidden {
			return fmt.Errorf("ensemble %q changes it and does not give it: add {%s: %s} to its outputs", name, port.Name, r.last)
		}
		before, _, _ := upstream(s.sources(), port)
		if at := slices.IndexFunc(before, c.revised(port)); at >= 0 && r.restarted {
			return fmt.Errorf("ensemble %q changes it without being given %s: add %q to its inputs", name, before[at], port.Name)
		}
	}
	return nil
}

// changeOf is zero unless a step of EnsembleKind gives the tensor.
func (c *compiler) changeOf(s slot, port Port) change {
	if s.node.Kind != EnsembleKind.Name || s.node.blind || len(s.node.uses) != 1 {
		return change{}
	}
	key := described{s.node.uses[0], s.port, port.Name}
	r, known := c.changes[key]
	if known {
		return r
	}
	found, way, _ := upstream(key.plan.links[s.port].from, port)
	if at := slices.IndexFunc(found, c.revised(port)); at >= 0 {
		r.last = found[at]
		r.restarted = c.restarted(found, port)
	}
	r.lost = c.lostOn(way, port)
	c.changes[key] = r
	return r
}

// revised returns a test of whether a step makes its output of a port's name from an input of that name.
func (c *compiler) revised(port Port) func(slot) bool {
	return func(s slot) bool {
		return s.node.id != 0 && portIndex(s.node.Inputs, port.Name) >= 0 || c.changeOf(s, port).last.node != nil
	}
}

// restarted reports whether the revisions that end in some tensors start from nothing.
func (c *compiler) restarted(last []slot, port Port) bool {
	seen := map[slot]bool{}
	for queue := slices.Clone(last); len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		if seen[s] || !c.revised(port)(s) {
			continue
		}
		given := portIndex(s.node.Inputs, port.Name)
		if c.changeOf(s, port).restarted || given >= 0 && len(s.node.links[given].from) == 0 {
			return true
		}
		seen[s] = true
		if given >= 0 {
			queue = append(queue, s.node.links[given].from...)
		}
	}
	return false
}
