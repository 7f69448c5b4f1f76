package dag

import (
	"cmp"
	"runtime"
	"slices"
)

// deriveTraits merges the traits of a plan's steps into its own, and prepares its slicing, streaming and default demand.
func (b *builder) deriveTraits() {
	b.sliceRows = sliceRowsPerCore * max(2, runtime.GOMAXPROCS(0))
	b.findPending()
	for _, n := range b.order {
		if n.Pure != nil {
			n.Traits.Impure = !*n.Pure
		}
		b.traits = b.traits.Merge(n.Traits)
		b.acrossRows = b.acrossRows || n.Flow == AcrossRows
		b.findFollowers(n)
		n.sizes.prepare(n.Outputs)
	}

	wanted := make([]bool, len(b.outputs))
	for i, port := range b.outputs {
		wanted[i] = !port.Hidden
	}
	b.defaultDemand = b.demandFor(wanted)
}

// findPending marks the plan as pending if the Check of a step was deferred, here or in a plan that it uses, and as
// halted if it cannot run without that step.
func (b *builder) findPending() {
	// Steps that look unused count too: once their outputs are known, a later step may take one of them by name.
	for _, n := range b.nodes {
		if n.pending != nil {
			b.pending = cmp.Or(b.pending, n.wrapError(n.pending))
			b.halted = b.halted || !b.canStandIn(n)
		}
		for _, used := range n.uses {
			if used.pending != nil {
				b.pending = cmp.Or(b.pending, used.pending)
				b.halted = true
			}
		}
	}
}

// canStandIn reports whether the plan can run with a step that fails every row in place of one that was deferred.
// It can if nothing needs that step's types: only the ensemble's outputs read it, and it has no fallback values.
func (b *builder) canStandIn(n *node) bool {
	reads := func(other *node) bool { return slices.Contains(other.dependencies, n) }
	return slices.Contains(b.order, n) && len(n.Fallback) == 0 && !slices.ContainsFunc(b.nodes, reads)
}
