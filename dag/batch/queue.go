package batch

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/waitlist"
	"github.com/tutti-gateway/tutti/tensor"
)

// lookahead is how many rows at the front of a queue a batch is chosen from.
const lookahead = 512

// caller is one call of Step.Run or Pool.Do.
type caller struct {
	arrival  waitlist.Arrival
	deadline time.Time
	outputs  []bool // which of the step's outputs the caller wants
	metrics  *dag.Metrics
	span     trace.Span
	done     chan struct{} // closed when the wait is over

	// Guarded by the pool.
	unanswered int          // rows
	executions []*execution // the batches that have had some of the caller's rows
	usage      usage
}

func newCaller(ctx context.Context, req *dag.Request) *caller {
	deadline, _ := ctx.Deadline()
	return &caller{
		arrival:  waitlist.Arrival{Time: time.Now(), Priority: req.Caller.Priority},
		deadline: deadline,
		outputs:  req.Outputs,
		metrics:  req.Scope.Metrics,
		span:     trace.SpanFromContext(ctx),
	}
}

// item is one row in a step's queue.
type item struct {
	caller *caller
	values []tensor.Tensor
	answer *dag.Row
	cost   int // in tokens
	chosen bool
}

// Arrival implements waitlist.Entry.
func (it *item) Arrival() waitlist.Arrival { return it.caller.arrival }

// enqueue adds a caller's rows to the queue, unless that is full.
func (s *Step) enqueue(c *caller, items []item, admitted bool) error {
	// The longest rows go first, so that the cores end a request together, on small batches.
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(b.cost, a.cost) })

	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if err := s.waiting.Admit(c.arrival, admitted); err != nil {
		return err
	}
	c.unanswered = len(items)
	c.done = make(chan struct{})
	places := s.waiting.Reserve(c.arrival, len(items))
	for i := range items {
		places[i] = &items[i]
	}
	s.pool.dispatch()
	return nil
}

// withdraw takes a caller's rows out of the queue, and stops the batches that nobody else waits for.
func (s *Step) withdraw(c *caller) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.waiting.Remove(func(it *item) bool { return it.caller == c })
	for _, e := range c.executions {
		e.callers--
		if e.callers == 0 {
			e.cancel()
		}
	}
}

// takeBatch removes the next batch from the queue: the first row, so that none starves, and those that suit it.
// The pool's lock is held.
func (s *Step) takeBatch(maxRows int) []*item {
	front := s.waiting.Entries()[:min(s.waiting.Len(), lookahead)]
	first := front[0]
	maxRows = min(maxRows, s.limits.MaxRows, len(front))
	rows := append(make([]*item, 0, maxRows), first)
	if maxRows > 1 && first.cost <= s.limits.MaxTokens/2 {
		rows = s.fill(rows, s.candidates(first, front[1:]), maxRows)
	}
	for _, it := range rows {
		it.chosen = true
	}
	s.waiting.RemoveAmongFirst(len(front), func(it *item) bool { return it.chosen })
	return rows
}

// candidates returns the rows that may share a batch with the first, those nearest to it in length first.
// Where no row is padded, they keep their order.
func (s *Step) candidates(first *item, others []*item) []*item {
	others = slices.DeleteFunc(slices.Clone(others), func(it *item) bool {
		// An urgent row must not wait for bulk ones to be computed along with it.
		lessUrgent := it.caller.arrival.Priority < first.caller.arrival.Priority
		return lessUrgent || !s.layout.canShareCall(first.values, it.values)
	})
	if !s.limits.Ragged {
		distance := func(it *item) int { return max(it.cost-first.cost, first.cost-it.cost) }
		slices.SortStableFunc(others, func(a, b *item) int { return cmp.Compare(distance(a), distance(b)) })
	}
	return others
}

// fill adds to a batch of one row each candidate that keeps it within the limits on rows, tokens and padding.
func (s *Step) fill(rows, candidates []*item, maxRows int) []*item {
	tokens := rows[0].cost
	longest := rows[0].cost
	for _, it := range candidates {
		size := s.paddedSize(len(rows)+1, tokens+it.cost, max(longest, it.cost))
		padding := size - tokens - it.cost
		tooPadded := s.layout.pads() && float64(padding) > s.limits.MaxPadding*float64(size)
		if size > s.limits.MaxTokens || tooPadded {
			continue
		}
		rows = append(rows, it)
		tokens += it.cost
		longest = max(longest, it.cost)
		if len(rows) == maxRows {
			break
		}
	}
	return rows
}

// paddedSize returns the tokens that the model computes for some rows, with their padding.
func (s *Step) paddedSize(rows, tokens, longest int) int {
	if s.limits.Ragged {
		return tokens
	}
	return rows * longest
}
