package dag

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/tensor"
)

// MaxPieces is the most pieces that one step may make of one row of a request.
const MaxPieces = 4096

// limitPieces fails the rows that have too many pieces.
func (r *run) limitPieces(n *node, rows []Row) {
	counts := make([]int, len(r.answers))
	for i := range rows {
		count := &counts[r.sliceRow(i, n.inputLevel)]
		*count += len(rows[i].Pieces)
		if *count > MaxPieces {
			rows[i] = Row{Err: Errorf(TooLarge, "it made %d pieces of one row, and the limit is %d", *count, MaxPieces)}
		}
	}
}

// spanLength returns how many pieces to run together through some steps on one level, going by the first piece.
func (r *run) spanLength(steps ...*node) int {
	elements := largest(r.results[steps[0].inputLevel.id].rows[0].Values)
	bytes := 1
	for _, n := range steps {
		bytes += n.sizes.fixedRow(r.demand.steps[n.id].outputs) + n.sizes.rest.Guess(1, elements)
	}
	return min(max(r.tab.Share()/4/bytes, 1), r.plan.sliceRows)
}

// storePieces makes the pieces of a FanOut step's answers the rows of a new level.
func (r *run) storePieces(n *node, c *stepCall, rows []Row) {
	result := &r.results[n.id]
	result.ran = make([]bool, len(rows))
	for i := range c.Rows {
		result.ran[c.origin(i)] = rows[c.origin(i)].Err == nil
	}
	for i, row := range rows {
		for _, piece := range row.Pieces {
			result.rows = append(result.rows, Row{Values: piece})
			result.parents = append(result.parents, i)
		}
	}
}

// executeInSlices runs a step on many pieces, a slice at a time, along with the steps that only wait for it.
// Otherwise one row could fill a model's queue, and hold the tensors of all its pieces until they are gathered.
func (r *run) executeInSlices(ctx context.Context, head *node, size int) error {
	chain := r.chainFrom(head)
	stillRead := r.readOutside(chain)
	if err := memory.Charge(ctx, len(chain)*size*rowOverhead); err != nil {
		return head.wrapError(err)
	}
	for _, n := range chain {
		r.results[n.id].rows = make([]Row, size)
		r.results[n.id].done = true
	}
	length := r.spanLength(chain...)
	lengthAt := func(from int) int { return min(length, size-from) }
	return runSlices(ctx, chain, size, lengthAt, func(ctx context.Context, gate *sliceGate, from, to int) error {
		var tab memory.Tab
		tab.Open(ctx, &r.tab)
		for _, n := range chain {
			c := &stepCall{level: n.inputLevel, from: from, size: to - from, gate: gate}
			if err := r.executeSpan(&tab, n, c); err != nil {
				return err
			}
			gate.pass(n)
		}
		answers := make([][]Row, len(chain))
		for i, n := range chain {
			answers[i] = r.results[n.id].rows[from:to]
			releaseUnread(n, answers[i], stillRead)
		}
		_, _, err := keepOnly(&tab, nil, answers...)
		return err
	})
}

// releaseUnread drops the tensors of a step's rows that nothing will read any more.
func releaseUnread(n *node, rows []Row, stillRead map[outputRef]bool) {
	for _, row := range rows {
		if row.Err != nil { // its values are the step's fallback, which all failed rows share
			continue
		}
		for port := range row.Values {
			if !stillRead[outputRef{n, port}] {
				row.Values[port] = tensor.Tensor{}
			}
		}
	}
}

// chainFrom returns a step and, in order, those on the same pieces that wait for nothing but it and each other.
// None of them can start elsewhere before the first has ended.
func (r *run) chainFrom(head *node) []*node {
	chain := []*node{head}
	member := map[*node]bool{head: true}
	for _, n := range r.plan.order {
		if n.inputLevel != head.inputLevel || n.Flow != RowWise || !r.demand.runs(n) {
			continue
		}
		inChain := 0
		for _, earlier := range n.dependencies {
			if member[earlier] {
				inChain++
			}
		}
		if inChain > 0 && inChain+int(r.results[n.id].endedDependencies.Load()) == len(n.dependencies) {
			chain = append(chain, n)
			member[n] = true
		}
	}
	return chain
}

// readOutside returns the tensors that a wanted output reads, or a step outside the chain.
func (r *run) readOutside(chain []*node) map[outputRef]bool {
	var links []link
	for _, n := range r.plan.order {
		if r.demand.runs(n) && !slices.Contains(chain, n) {
			links = append(links, n.allLinks()...)
		}
	}
	for port, wanted := range r.demand.outputs {
		if wanted {
			links = append(links, r.plan.links[port])
		}
	}
	read := map[outputRef]bool{}
	for _, l := range links {
		for _, source := range l.from {
			read[source] = true
		}
	}
	return read
}
