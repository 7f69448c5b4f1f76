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

const (
	// lookahead is how many rows at the front of a queue a batch is chosen from.
	lookahead = 512
	// tokensPerSize makes a text of fewer than 64 tokens a short request, as waitlist.Arrival counts.
	tokensPerSize = 16
	// firstPrice is what a token is taken to cost until the step's first batch has been timed.
	firstPrice = 20 * time.Microsecond
)

// caller is one call of Step.Run or Pool.Do.
type caller struct {
	arrival  waitlist.Arrival
	tokens   int // of all its rows, once they are queued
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
	suspicion
}

// Arrival implements waitlist.Entry.
func (it *item) Arrival() waitlist.Arrival { return it.caller.arrival }

// Work implements waitlist.Entry.
func (it *item) Work() int { return it.cost }

// observePrice learns from a call what a token of this model costs, so that models share their pool by time.
func (s *Step) observePrice(tokens int, took time.Duration) {
	latest := int64(took) / int64(max(1, tokens))
	price := cmp.Or(s.price.Load(), latest)
	s.price.Store(max(1, price+(latest-price)/4)) // an update that is lost to another does no harm
}

// enqueue adds a caller's rows to the queue, unless that is full.
func (s *Step) enqueue(c *caller, items []item, admitted bool) error {
	// The longest rows go first, so that the cores end a request together, on small batches.
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(b.cost, a.cost) })
	tokens := 0
	for i := range items {
		tokens += items[i].cost
	}
	c.tokens = max(c.tokens, tokens) // rows that are tried again stay in their request's lane
	c.arrival.Size = c.tokens
	if s.layout.pads() {
		c.arrival.Size /= tokensPerSize
	}

	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if err := s.waiting.Admit(c.arrival, admitted); err != nil {
		return err
	}
	c.unanswered = len(items)
	c.done = make(chan struct{})
	for i := range items {
		s.waiting.Add(&items[i])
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

// takeBatch removes the next batch from the queue: the row that is due first, so that none starves, and those that suit it.
// The pool's lock is held.
func (s *Step) takeBatch(maxRows int) []*item {
	first, _ := s.waiting.First()
	maxRows = min(maxRows, s.limits.MaxRows, s.waiting.Len(), lookahead)
	rows := append(make([]*item, 0, maxRows), first)
	if maxRows > 1 && first.cost <= s.limits.MaxTokens/2 {
		rows = s.fill(rows, s.candidates(first), maxRows)
	}
	s.waiting.Take(rows...)
	return rows
}

// candidates returns the rows that may share a batch with the first, those nearest to it in length first.
// Where no row is padded, they keep their order.
func (s *Step) candidates(first *item) []*item {
	others := make([]*item, 0, min(s.waiting.Len(), lookahead))
	seen := 0
	for it := range s.waiting.All() {
		sameGroup := it != first && it.group == first.group
		if sameGroup && !s.wouldDelay(first.caller, it.caller) && s.layout.canShareCall(first.values, it.values) {
			others = append(others, it)
		}
		seen++
		if seen == lookahead {
			break
		}
	}
	if !s.limits.Ragged {
		distance := func(it *item) int { return max(it.cost-first.cost, first.cost-it.cost) }
		slices.SortStableFunc(others, func(a, b *item) int { return cmp.Compare(distance(a), distance(b)) })
	}
	return others
}

// wouldDelay reports whether a caller should not wait for another's rows to be computed along with its own: those of a
// lower priority, and on cores, where each row adds its full time, those of a request that is more than a batch.
func (s *Step) wouldDelay(c, other *caller) bool {
	isBulk := func(c *caller) bool { return c.tokens > s.limits.MaxTokens }
	return other.arrival.Priority < c.arrival.Priority || s.limits.Spread && isBulk(other) && !isBulk(c)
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
