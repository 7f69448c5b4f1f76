package dag

import (
	"fmt"
	"slices"
)

// A step revises a describing tensor if it makes an output of that name from an input of that name, as a crop does with
// the region of its image. If a revision is lost at the edge of a nested ensemble, the steps after it are quietly wrong.

// nestedRevision is what a nested ensemble does to a tensor that describes one of its outputs.
type nestedRevision struct {
	last        outputRef // the revised tensor within the ensemble; zero if no step there revises it
	fromNothing bool      // the first step that revises the tensor has that input unwired
	lost        error     // a revision is lost at the edge of an ensemble that is nested deeper
}

// describedOutput is an output of a plan, and the name of a tensor that describes it.
type describedOutput struct {
	plan   *Plan
	output int
	name   string
}

// checkNotLost returns an error if a nested ensemble that gives one of some tensors keeps a revision to itself, or is
// not told of an earlier one.
func (c *compiler) checkNotLost(passed []outputRef, port Port) error {
	for _, ref := range passed {
		revised := c.revisionOf(ref, port)
		if revised.lost != nil {
			return revised.lost
		}
		if revised.last.node == nil {
			continue
		}
		ensemble := ref.node.uses[0].name
		if _, given := ref.node.visibleOutput(port.Name); !given {
			return fmt.Errorf("ensemble %q changes it and does not give it: add {%s: %s} to its outputs", ensemble, port.Name, revised.last)
		}
		before, _ := searchUpstream(ref.sources(), port)
		if earlier, ok := c.firstRevised(before, port); ok && revised.fromNothing {
			return fmt.Errorf("ensemble %q changes it without being given %s: add %q to its inputs", ensemble, earlier, port.Name)
		}
	}
	return nil
}

// revisionOf returns what the ensemble behind a tensor does to the describing one. It is zero unless a step of
// EnsembleKind gives the tensor.
func (c *compiler) revisionOf(ref outputRef, port Port) nestedRevision {
	n := ref.node
	if n.Kind != EnsembleKind.Name || n.portsUnknown || len(n.uses) != 1 {
		return nestedRevision{}
	}
	key := describedOutput{plan: n.uses[0], output: ref.port, name: port.Name}
	revised, known := c.revisions[key]
	if known {
		return revised
	}
	found, passed := searchUpstream(key.plan.links[ref.port].from, port)
	if last, ok := c.firstRevised(found, port); ok {
		revised.last = last
		revised.fromNothing = c.startsFromNothing(found, port)
	}
	revised.lost = c.checkNotLost(passed, port)
	c.revisions[key] = revised
	return revised
}

// isRevised reports whether the step that gives a tensor revises it, itself or in a nested ensemble.
func (c *compiler) isRevised(ref outputRef, port Port) bool {
	if !ref.node.isInputs() && portIndex(ref.node.Inputs, port.Name) >= 0 {
		return true
	}
	return c.revisionOf(ref, port).last.node != nil
}

func (c *compiler) firstRevised(refs []outputRef, port Port) (outputRef, bool) {
	for _, ref := range refs {
		if c.isRevised(ref, port) {
			return ref, true
		}
	}
	return outputRef{}, false
}

// startsFromNothing reports whether the revisions that end in some tensors begin at a step that has that input unwired.
func (c *compiler) startsFromNothing(last []outputRef, port Port) bool {
	seen := map[outputRef]bool{}
	for queue := slices.Clone(last); len(queue) > 0; queue = queue[1:] {
		ref := queue[0]
		if seen[ref] || !c.isRevised(ref, port) {
			continue
		}
		seen[ref] = true
		if c.revisionOf(ref, port).fromNothing {
			return true
		}
		input := portIndex(ref.node.Inputs, port.Name)
		if input < 0 {
			continue
		}
		from := ref.node.links[input].from
		if len(from) == 0 {
			return true
		}
		queue = append(queue, from...)
	}
	return false
}
