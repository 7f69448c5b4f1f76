package dag

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// report adds the faults in an error of a step's Check or Bind.
func (b *builder) report(n *node, err error) {
	b.reportAt(fmt.Sprintf("step %q", n.Name), n.At, n.Keys, err)
}

// reportAt adds the faults in an error, each at the line of the key that it names, or else at the given position.
func (c *compiler) reportAt(where string, at Position, keys map[string]Position, err error) {
	// Only an outer errors.Join is a list of faults. An error that wraps several in words of its own is one.
	joined, wrapsSeveral := err.(interface{ Unwrap() []error })
	if wrapsSeveral && fmt.Sprint(errors.Join(joined.Unwrap()...)) == err.Error() {
		for _, err := range joined.Unwrap() {
			c.reportAt(where, at, keys, err)
		}
		return
	}

	fault := Fault{At: at, Message: fmt.Sprintf("%s: %v", where, err)}
	if keyed, ok := errors.AsType[keyError](err); ok {
		fault.At = cmp.Or(keys[keyed.key], at)
	}
	_, deferred := errors.AsType[deferredError](err)
	outOfReach := c.CheckOnly && CodeOf(err) == Unavailable
	if deferred || outOfReach {
		fault.Warning = true
		fault.Message += "; so its inputs and outputs were not checked"
	}
	c.faults = append(c.faults, fault)
}

// position returns the line of one of a step's keys, or that of the step if it lacks the key.
func (n *node) position(key string) Position { return cmp.Or(n.Keys[key], n.At) }

// wiringIsKnown reports whether every step of this graph has its ports and wires. Next to a fault or an unchecked step,
// a step that looks unused may only have lost its reader. Warnings, and the faults of earlier graphs, change no wire.
func (b *builder) wiringIsKnown() bool {
	return b.faults[b.firstFault:].Err() == nil && !slices.ContainsFunc(b.nodes, func(n *node) bool { return n.portsUnknown })
}

// isolate turns the faults in an Isolated graph's own file into warnings. If there are any, or a plan that it uses did
// not load, its plan is halted.
func (b *builder) isolate() {
	b.Plan.set.isolated[b.Plan] = true
	faults := b.faults[b.firstFault:]
	var own Faults
	for i, fault := range faults {
		if !fault.Warning && fault.At.File == b.graph.At.File {
			own = append(own, fault)
			faults[i].Warning = true
		}
	}
	if own != nil {
		b.loadErr = errors.New(own.Error())
	}
	for _, n := range b.nodes {
		for _, used := range n.uses {
			b.loadErr = cmp.Or(b.loadErr, used.loadErr)
		}
	}
	if b.loadErr != nil {
		b.haltAsNotLoaded()
	}
}
