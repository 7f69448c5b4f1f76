// Package batch merges the rows of all callers into calls of a model, and shares cores among models.
//
// A row gets the answer that it would get alone: rows are padded only under a mask, outputs are cut back, and a
// batch that fails is split until the rows at fault stand alone.
package batch

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sort"
	"sync"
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

// Batch is one call of a model.
type Batch struct {
	// Inputs are the model's, with the row axis. One that no row has is absent.
	Inputs []tensor.Tensor
	// Lengths are the rows' tokens before padding, if the layout pads.
	Lengths []int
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

// caller is one call of Run.
type caller struct {
	arrived, deadline time.Time
	outputs           []bool
	priority          int
	label             *dag.Label
	span              trace.Span
	done              chan struct{}

	// Guarded by the pool.
	left    int // rows without an answer
	flights []*flight
	usage   usage
}

func newCaller(ctx context.Context, req *dag.Request) *caller {
	c := &caller{arrived: time.Now(), outputs: req.Outputs, priority: req.Priority, label: req.Label, span: trace.SpanFromContext(ctx)}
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

// flight is a batch under way.
type flight struct {
	callers int // that still wait for it
	cancel  context.CancelFunc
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
	if err := s.enqueue(c, items, req.Admitted); err != nil {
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

// direct runs a row here and now, and reports whether a slot was free for that. No row waits while one is.
func (s *Step) direct(ctx context.Context, it *item) bool {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.pool.running >= s.pool.slots || s.running >= s.limits.Instances {
		return false
	}
	s.running++
	s.pool.running++
	s.pool.mu.Unlock()
	var report Report
	s.isolate(ctx, []*item{it}, Batch{Report: &report})
	s.pool.mu.Lock()
	it.caller.usage.first = it.caller.arrived
	it.caller.usage.add(1, time.Since(it.caller.arrived), report)
	s.running--
	s.pool.running--
	s.pool.dispatch()
	return true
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
	c.left, c.done = len(items), make(chan struct{})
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
		if f.callers--; f.callers == 0 {
			f.cancel()
		}
	}
}

// take removes the next batch from the queue: the oldest row, so that none starves, and those nearest to it in length.
func (s *Step) take(share int) []*item {
	oldest, front := s.waiting[0], s.waiting[:min(len(s.waiting), window)]
	rows, limit := []*item{oldest}, min(share, s.limits.MaxRows)
	if limit > 1 && oldest.cost <= s.limits.MaxTokens/2 {
		others := slices.DeleteFunc(slices.Clone(front[1:]), func(it *item) bool {
			return it.caller.priority < oldest.caller.priority || !s.layout.fit(oldest.values, it.values) // an urgent row waits for no bulk
		})
		distance := func(it *item) int { return max(it.cost-oldest.cost, oldest.cost-it.cost) }
		slices.SortStableFunc(others, func(a, b *item) int { return cmp.Compare(distance(a), distance(b)) })
		tokens, longest := oldest.cost, oldest.cost
		for _, it := range others {
			size := (len(rows) + 1) * max(longest, it.cost)
			if size > s.limits.MaxTokens || s.layout.mask >= 0 && float64(size-tokens-it.cost) > s.limits.MaxPadding*float64(size) {
				continue
			}
			rows, tokens, longest = append(rows, it), tokens+it.cost, max(longest, it.cost)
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

// start runs a batch in a slot. The pool's lock is held.
func (s *Step) start(rows []*item, wide bool) {
	// The batch belongs to all its callers, so it must not run on the context of one.
	ctx, cancel := context.WithCancel(context.Background())
	f, began := &flight{cancel: cancel}, time.Now()
	var callers []*caller
	for _, it := range rows {
		if c := it.caller; len(c.flights) == 0 || c.flights[len(c.flights)-1] != f {
			if c.flights = append(c.flights, f); len(c.flights) == 1 {
				c.usage.first = began
			}
			callers = append(callers, c)
		}
	}
	f.callers = len(callers)
	s.running++
	s.pool.running++
	s.active.Go(func() {
		defer cancel()
		var report Report
		ctx, end := traced(ctx, callers, len(rows))
		s.isolate(ctx, rows, Batch{Wide: wide, Report: &report})
		end()
		took := time.Since(began)
		s.pool.mu.Lock()
		defer s.pool.mu.Unlock()
		for _, c := range callers {
			c.usage.add(len(rows), took, report)
		}
		s.running--
		s.pool.running--
		for _, it := range rows {
			if it.caller.left--; it.caller.left == 0 {
				close(it.caller.done)
			}
		}
		s.pool.dispatch()
	})
}

// isolate runs some rows and, if the model fails on them, each half by itself.
func (s *Step) isolate(ctx context.Context, rows []*item, b Batch) {
	err := s.call(ctx, rows, b)
	if err == nil {
		return
	}
	code := dag.CodeOf(err)
	if len(rows) > 1 && ctx.Err() == nil && (code == dag.Internal || code == dag.Invalid) && !errors.Is(err, errRowCount) {
		s.isolate(ctx, rows[:len(rows)/2], b)
		s.isolate(ctx, rows[len(rows)/2:], b)
		return
	}
	for _, it := range rows {
		*it.out = dag.Row{Err: err}
	}
}

func (s *Step) call(ctx context.Context, rows []*item, b Batch) (err error) {
	defer dag.Recover(&err)
	b.Outputs, b.Deadline = make([]bool, len(s.layout.outputs)), rows[0].caller.deadline
	tokens, longest := 0, 0
	for _, it := range rows {
		tokens, longest = tokens+it.cost, max(longest, it.cost)
		if s.layout.mask >= 0 {
			b.Lengths = append(b.Lengths, it.values[s.layout.mask].Len())
		}
		if own := it.caller.deadline; own.IsZero() || !b.Deadline.IsZero() && own.After(b.Deadline) {
			b.Deadline = own
		}
		for i, wanted := range it.caller.outputs {
			b.Outputs[i] = b.Outputs[i] || wanted
		}
	}
	if b.Inputs, err = s.layout.pack(rows); err != nil {
		return err
	}
	start := time.Now()
	outputs, err := s.runner(ctx, b)
	padding := 1 - float64(tokens)/float64(max(1, longest*len(rows)))
	rows[0].caller.label.Executed(ctx, dag.Execution{Rows: len(rows), Padding: padding, Took: time.Since(start)})
	if err != nil {
		return err
	}
	return s.layout.unpack(rows, b.Inputs, outputs, b.Outputs)
}

// Alone runs one row in a call of its own, at once and on the caller's context, and returns its outputs.
func (l *Layout) Alone(ctx context.Context, values []tensor.Tensor, wanted []bool, runner Runner) dag.Row {
	out := dag.Row{Values: make([]tensor.Tensor, len(l.outputs))}
	_, err := l.measure(values)
	if err == nil {
		it := &item{caller: &caller{outputs: wanted}, values: values, out: &out}
		err = (&Step{layout: l, runner: runner}).call(ctx, []*item{it}, Batch{Report: new(Report)})
	}
	if err != nil {
		return dag.Row{Err: err}
	}
	return out
}
