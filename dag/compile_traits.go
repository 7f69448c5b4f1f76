package dag

import (
	"cmp"
	"runtime"
	"slices"
)

// summarize derives what the request path needs to know of the whole plan.
func (b *builder) summarize() {
	b.sliceRows = sliceRowsPerCore * max(2, runtime.GOMAXPROCS(0))
	// Also a step that looks unused: once its outputs are known, a later step may take one of them by name.
	for _, n := range b.nodes {
		if n.pending != nil {
			b.pending, b.halted = cmp.Or(b.pending, n.blame(n.pending)), b.halted || !b.canStandIn(n)
		}
		for _, used := range n.uses {
			b.pending, b.halted = cmp.Or(b.pending, used.pending), b.halted || used.pending != nil
		}
	}
	for _, n := range b.order {
		if n.Pure != nil {
			n.Traits.Impure = !*n.Pure
		}
		b.traits = b.traits.Merge(n.Traits)
		b.together = b.together || n.Flow == AcrossRows
		b.planRelay(n)
	}
	wanted := make([]bool, len(b.outputs))
	for i, port := range b.outputs {
		wanted[i] = !port.Hidden
	}
	b.usual = b.demand(wanted)
}

// canStandIn reports whether the plan can run with a step that fails every row in place of one that was put off.
// It can if nothing needs that step's types: only the ensemble's outputs read it, and it has no fallback values.
func (b *builder) canStandIn(n *node) bool {
	reads := func(other *node) bool { return slices.Contains(other.after, n) }
	return slices.Contains(b.order, n) && len(n.Fallback) == 0 && !slices.ContainsFunc(b.nodes, reads)
}
