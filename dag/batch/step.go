package batch

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/retry"
	"github.com/tutti-gateway/tutti/dag/waitlist"
)

// Step is a dag.Step that runs its rows in batches.
type Step struct {
	limits Options
	layout *Layout
	pool   *Pool
	runner Runner
	active sync.WaitGroup // the goroutines of its batches
	price  atomic.Int64   // the nanoseconds that a token has lately taken, or 0

	// Guarded by the pool.
	waiting waitlist.List[*item]
	running int // batches
}

// New returns a step whose batches run in the pool. The step must be closed.
func New(pool *Pool, layout *Layout, options Options, runner Runner) *Step {
	for _, bound := range []*int{&options.MaxRows, &options.MaxTokens, &options.MaxQueue, &options.Instances} {
		*bound = cmp.Or(*bound, math.MaxInt)
	}
	if options.Budget == nil {
		options.Budget = retry.NewBudget()
	}
	if !layout.merges {
		options.MaxRows = 1
	}
	options.Ragged = options.Ragged && layout.pads()
	s := &Step{
		limits:  options,
		layout:  layout,
		pool:    pool,
		runner:  runner,
		waiting: waitlist.List[*item]{Limit: options.MaxQueue, Unit: "rows"},
	}
	s.waiting.Clock = &pool.clock

	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.steps = append(pool.steps, s)
	return s
}

// Close waits for the batches that outlive their callers. No call of Run may be under way.
func (s *Step) Close() error {
	s.active.Wait()
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.pool.steps = slices.DeleteFunc(s.pool.steps, func(other *Step) bool { return other == s })
	return nil
}

// Run implements dag.Step.
func (s *Step) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	answers := dag.NewRows(len(req.Rows), len(s.layout.outputs))
	c := newCaller(ctx, req)
	items := make([]item, 0, len(answers))
	for i, row := range req.Rows {
		cost, err := s.layout.measure(row.Values)
		switch {
		case err != nil && !req.Partial:
			return nil, &dag.RowError{Row: i, Err: err}
		case err != nil:
			answers[i].Err = err
		case !s.layout.answerIfEmpty(row.Values, answers[i].Values):
			items = append(items, item{caller: c, values: row.Values, answer: &answers[i], cost: cost})
		}
	}
	if len(items) == 0 {
		return answers, nil
	}

	if err := s.await(ctx, c, items, req.Caller.Admitted); err != nil {
		return nil, err
	}
	err := s.findBadRows(ctx, c, items, answers, req.Partial)
	if ctx.Err() == nil { // or else a row may still be under way
		c.recordUsage(ctx)
	}
	if err != nil {
		return nil, err
	}
	return answers, nil
}

// await has a caller's rows run, and returns once each has its answer or the caller has left.
func (s *Step) await(ctx context.Context, c *caller, items []item, admitted bool) error {
	if s.limits.Direct && len(items) == 1 && s.tryDirect(ctx, &items[0]) {
		return ctx.Err()
	}
	if err := s.enqueue(c, items, admitted); err != nil {
		return err
	}
	select {
	case <-c.done:
		return nil
	case <-ctx.Done():
		s.withdraw(c)
		return ctx.Err()
	}
}
