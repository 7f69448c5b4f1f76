package batch

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	// window is how many of the oldest rows a batch is chosen from.
	window = 512
	// headStart is what one step of priority is worth.
	headStart = 5 * time.Second
)

// caller is one call of Run.
type caller struct {
	arrived, deadline time.Time
	outputs           []bool
	priority          int
	label             *dag.Metrics
	span              trace.Span
	done              chan struct{}

	// Guarded by the pool.
	left    int // rows without an answer
	flights []*flight
	usage   usage
}

func newCaller(ctx context.Context, req *dag.Request) *caller {
	c := &caller{arrived: time.Now(), outputs: req.Outputs, priority: req.Caller.Priority, label: req.Scope.Metrics, span: trace.SpanFromContext(ctx)}
	c.deadline, _ = ctx.Deadline()
	return c
}

// due orders the queue. A higher priority counts as having come earlier, so a lower one is delayed and never starved.
func (c *caller) due() time.Time { return c.arrived.Add(-time.Duration(c.priority) * headStart) }

// item is one row in the queue.
type item struct {
	caller *caller
	values []tensor.Tensor
	out    *dag.Row
	cost   int
	taken  bool
}

func (s *Step) enqueue(c *caller, items []item, admitted bool) error {
	// The longest rows go first, so that the cores end a request together, on small batches.
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(b.cost, a.cost) })
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	// Only the rows that go first count, so that those of a lower priority cannot fill the queue against this caller.
	at := sort.Search(len(s.waiting), func(i int) bool { return c.due().Before(s.waiting[i].caller.due()) })
	if (at >= s.limits.MaxQueue || len(s.waiting)/2 >= s.limits.MaxQueue) && !admitted {
		return dag.Errorf(dag.Overloaded, "its queue is full, with %d rows waiting: try again later", len(s.waiting))
	}
	c.left = len(items)
	c.done = make(chan struct{})
	s.waiting = slices.Grow(s.waiting, len(items))[:len(s.waiting)+len(items)]
	copy(s.waiting[at+len(items):], s.waiting[at:])
	for i := range items {
		s.waiting[at+i] = &items[i]
	}
	s.pool.dispatch()
	return nil
}

// leave takes a caller's rows out of the queue, and stops the batches that nobody else waits for.
func (s *Step) leave(c *caller) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.waiting = slices.DeleteFunc(s.waiting, func(it *item) bool { return it.caller == c })
	for _, f := range c.flights {
		f.callers--
		if f.callers == 0 {
			f.cancel()
		}
	}
}

// size returns the tokens that the model computes for some rows, with their padding.
func (s *Step) size(rows, tokens, longest int) int {
	if s.limits.Ragged {
		return tokens
	}
	return rows * longest
}

// take removes the next batch from the queue: the oldest row, so that none starves, and those nearest to it in length.
// Where no row is padded, it takes them in their order.
func (s *Step) take(share int) []*item {
	oldest := s.waiting[0]
	front := s.waiting[:min(len(s.waiting), window)]
	rows := []*item{oldest}
	limit := min(share, s.limits.MaxRows)
	if limit > 1 && oldest.cost <= s.limits.MaxTokens/2 {
		others := slices.DeleteFunc(slices.Clone(front[1:]), func(it *item) bool {
			return it.caller.priority < oldest.caller.priority || !s.layout.fit(oldest.values, it.values) // an urgent row waits for no bulk
		})
		if !s.limits.Ragged {
			distance := func(it *item) int { return max(it.cost-oldest.cost, oldest.cost-it.cost) }
			slices.SortStableFunc(others, func(a, b *item) int { return cmp.Compare(distance(a), distance(b)) })
		}
		tokens := oldest.cost
		longest := oldest.cost
		for _, it := range others {
			size := s.size(len(rows)+1, tokens+it.cost, max(longest, it.cost))
			if size > s.limits.MaxTokens || s.layout.mask >= 0 && float64(size-tokens-it.cost) > s.limits.MaxPadding*float64(size) {
				continue
			}
			rows = append(rows, it)
			tokens = tokens + it.cost
			longest = max(longest, it.cost)
			if len(rows) == limit {
				break
			}
		}
	}
	for _, it := range rows {
		it.taken = true
	}
	// Close the gaps toward the back, so that the rest of a long queue need not move.
	kept := len(front)
	for _, it := range slices.Backward(front) {
		if !it.taken {
			kept--
			front[kept] = it
		}
	}
	clear(front[:kept])
	s.waiting = s.waiting[kept:]
	return rows
}
