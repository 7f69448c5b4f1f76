// Package batch merges the rows of all callers into calls of a model, and shares cores among models.
//
// A row gets the answer that it would get alone: rows are padded only under a mask, outputs are cut back, and a
// batch that fails is split until the rows at fault stand alone.
package batch

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// Batch is one call of a model.
type Batch struct {
	// Inputs are the model's, with the row axis. One that no row has is absent.
	Inputs []tensor.Tensor
	// Lengths are the rows' tokens before padding, if the layout pads.
	Lengths []int
	// Ragged says that the rows are not padded but joined, as Options.Ragged allows.
	Ragged bool
	// Outputs says which outputs some row wants.
	Outputs []bool
	// Wide says that the pool has nothing else to do, so the call should use every core.
	Wide bool
	// Deadline is the latest of its callers', for a runner to pass on. It is zero if one of them has none.
	Deadline time.Time
	// Report is for a remote runner to fill in.
	Report *Report
}

// Runner calls a model, and returns a tensor for each of its outputs. Its context ends when every caller has left.
// After an error that is Internal or Invalid, the batch's rows are tried again in halves.
type Runner func(ctx context.Context, b Batch) ([]tensor.Tensor, error)

// Options bound the batches of one step. A zero is no bound.
type Options struct {
	MaxRows int
	// MaxTokens bounds the rows of a batch times its longest. A longer row runs alone.
	MaxTokens int
	// MaxPadding is the largest share of a batch that may be padding. Zero allows none.
	MaxPadding float64
	// Ragged says that the model computes no padding and has no output along the tokens. Rows that would be padded are
	// then joined end to end, as one row, and MaxTokens bounds their sum.
	Ragged bool
	// MaxQueue is the number of waiting rows at which a new request is refused.
	MaxQueue int
	// Instances is the number of batches that may run at once.
	Instances int
	// Spread says that the slots are cores: few rows are dealt out among them, or run as a Wide batch.
	Spread bool
	// Direct runs a lone row that finds a free slot on its caller's goroutine and context, which spares two hand-offs.
	// The runner must then return at once when its context ends.
	Direct bool
}

// Step is a dag.Step that runs its rows in batches.
type Step struct {
	limits Options
	layout *Layout
	pool   *Pool
	runner Runner
	active sync.WaitGroup

	// Guarded by the pool.
	waiting []*item // in the order that they are due
	running int
}

// New returns a step whose batches run in the pool. It must be closed.
func New(pool *Pool, layout *Layout, options Options, runner Runner) *Step {
	s := &Step{limits: options, layout: layout, pool: pool, runner: runner}
	for _, bound := range []*int{&s.limits.MaxRows, &s.limits.MaxTokens, &s.limits.MaxQueue, &s.limits.Instances} {
		*bound = cmp.Or(*bound, math.MaxInt)
	}
	if !layout.merges {
		s.limits.MaxRows = 1
	}
	s.limits.Ragged = options.Ragged && layout.mask >= 0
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
	rows := dag.NewRows(len(req.Rows), len(s.layout.outputs))
	c := newCaller(ctx, req)
	items := make([]item, 0, len(rows))
	for i, in := range req.Rows {
		switch cost, err := s.layout.measure(in.Values); {
		case err != nil && !req.Partial:
			return nil, &dag.RowError{Row: i, Err: err}
		case err != nil:
			rows[i].Err = err
		case !s.layout.empty(in.Values, rows[i].Values):
			items = append(items, item{caller: c, values: in.Values, out: &rows[i], cost: cost})
		}
	}
	if len(items) == 0 {
		return rows, nil
	}
	if s.limits.Direct && len(items) == 1 && s.direct(ctx, &items[0]) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		c.finish(ctx)
		return rows, nil
	}
	if err := s.enqueue(c, items, req.Caller.Admitted); err != nil {
		return nil, err
	}
	select {
	case <-c.done:
		c.finish(ctx)
		return rows, nil
	case <-ctx.Done():
		s.leave(c)
		return nil, ctx.Err()
	}
}
