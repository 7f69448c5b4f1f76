package dag

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/tensor"
)

// executeInSlices runs a step on many pieces, a slice at a time, along with the steps that only wait for it.
// Otherwise one row could fill a model's queue, and hold the tensors of all its pieces until they are gathered.
func (r *run) executeInSlices(ctx context.Context, head *node, size int) error {
	chain := r.chainFrom(head)
	kept := r.readBeyond(chain)
	for _, n := range chain {
		r.steps[n.id].rows = make([]Row, size)
		r.steps[n.id].done = true
	}
	count := func(from int) int { return min(r.plan.sliceRows, size-from) }
	return inTurns(ctx, chain, size, count, func(ctx context.Context, t *turn, from, to int) error {
		for _, n := range chain {
			if err := r.executeSpan(ctx, n, &call{level: n.reads, from: from, size: to - from, turn: t}); err != nil {
				return err
			}
			t.pass(n)
		}
		for _, n := range chain {
			for _, row := range r.steps[n.id].rows[from:to] {
				for port := range row.Values {
					if row.Err == nil && !kept[slot{n, port}] { // a failed row shares the step's fallback
						row.Values[port] = tensor.Tensor{}
					}
				}
			}
		}
		return nil
	})
}

// chainFrom returns a step and, in order, those on the same pieces that wait for nothing but it and each other.
// None of them can start elsewhere before the first has ended.
func (r *run) chainFrom(head *node) []*node {
	chain := []*node{head}
	member := map[*node]bool{head: true}
	for _, n := range r.plan.order {
		if n.reads != head.reads || n.Flow != RowWise || r.demand.steps[n.id].outputs == nil {
			continue
		}
		awaited := 0
		for _, earlier := range n.after {
			if member[earlier] {
				awaited++
			}
		}
		if awaited > 0 && awaited+int(r.steps[n.id].arrived.Load()) == len(n.after) {
			chain = append(chain, n)
			member[n] = true
		}
	}
	return chain
}

// readBeyond returns the tensors that a wanted output reads, or a step outside the chain.
func (r *run) readBeyond(chain []*node) map[slot]bool {
	var links []link
	for _, n := range r.plan.order {
		if r.demand.steps[n.id].outputs != nil && !slices.Contains(chain, n) {
			links = append(append(links, n.links...), n.tests...)
		}
	}
	for port, wanted := range r.demand.outputs {
		if wanted {
			links = append(links, r.plan.links[port])
		}
	}
	read := map[slot]bool{}
	for _, l := range links {
		for _, s := range l.from {
			read[s] = true
		}
	}
	return read
}
