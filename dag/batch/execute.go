package batch

import (
	"context"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// execution is a batch that is running.
type execution struct {
	callers int // how many callers still wait for the batch
	cancel  context.CancelFunc
}

// tryDirect runs a row on the calling goroutine, and reports whether a slot was free for that.
// The row passes nobody, since no row waits while a slot is free.
func (s *Step) tryDirect(ctx context.Context, it *item) bool {
	s.pool.mu.Lock()
	if s.pool.running >= s.pool.slots || s.running >= s.limits.Instances {
		s.pool.mu.Unlock()
		return false
	}
	s.occupySlot()
	s.pool.mu.Unlock()

	var report Report
	s.execute(ctx, []*item{it}, Batch{Report: &report})

	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	c := it.caller
	c.usage.firstStart = c.arrival.Time
	c.usage.add(1, time.Since(c.arrival.Time), report)
	s.freeSlot()
	s.pool.dispatch()
	return true
}

func (s *Step) occupySlot() {
	s.running++
	s.pool.running++
}

func (s *Step) freeSlot() {
	s.running--
	s.pool.running--
}

// start runs a batch in a slot, on a goroutine of its own. The pool's lock is held.
func (s *Step) start(rows []*item, wide bool) {
	// The batch belongs to all its callers, so it must not run on the context of one.
	ctx, cancel := context.WithCancel(context.Background())
	e := &execution{cancel: cancel}
	began := time.Now()
	var callers []*caller
	for _, it := range rows {
		c := it.caller
		if len(c.executions) == 0 {
			c.usage.firstStart = began
		} else if c.executions[len(c.executions)-1] == e {
			continue
		}
		c.executions = append(c.executions, e)
		callers = append(callers, c)
	}
	e.callers = len(callers)

	s.occupySlot()
	s.active.Go(func() {
		defer cancel()
		var report Report
		ctx, endSpan := startSpan(ctx, callers, len(rows))
		s.execute(ctx, rows, Batch{Wide: wide, Report: &report})
		endSpan()
		s.finish(rows, callers, time.Since(began), report)
	})
}

// finish gives a batch's slot to the next, and wakes the callers that have all their answers.
func (s *Step) finish(rows []*item, callers []*caller, took time.Duration, report Report) {
	s.pool.mu.Lock()
	for _, c := range callers {
		c.usage.add(len(rows), took, report)
	}
	s.freeSlot()
	answered := callers[:0]
	for _, it := range rows {
		it.caller.unanswered--
		if it.caller.unanswered == 0 {
			answered = append(answered, it.caller)
		}
	}

	// Go runs first the goroutine that was readied last. Where the slots are cores, that should be the next batch, so
	// that it gets this core. A GPU's next batch only needs to start early, and waking a hundred callers takes long.
	if s.limits.Spread {
		wake(answered)
	}
	s.pool.dispatch()
	s.pool.mu.Unlock()
	if !s.limits.Spread {
		wake(answered)
	}
}

func wake(callers []*caller) {
	for _, c := range callers {
		close(c.done)
	}
}

// execute makes the call for some rows, and records how it has gone.
func (s *Step) execute(ctx context.Context, rows []*item, b Batch) {
	if err := s.call(ctx, rows, b); err != nil {
		s.recordFailure(rows, err)
		return
	}
	s.limits.Budget.Earn(len(rows))
}

// call completes a Batch from some rows, calls the model once, and gives each row its answer.
func (s *Step) call(ctx context.Context, rows []*item, b Batch) (err error) {
	defer dag.Recover(&err)
	b.Ragged = s.limits.Ragged
	b.Deadline = latestDeadline(rows)
	b.Outputs = make([]bool, len(s.layout.outputs))
	var tokens, longest int
	for _, it := range rows {
		tokens += it.cost
		longest = max(longest, it.cost)
		if s.layout.pads() {
			b.Lengths = append(b.Lengths, it.values[s.layout.mask].Len())
		}
		for i, wanted := range it.caller.outputs {
			b.Outputs[i] = b.Outputs[i] || wanted
		}
	}
	b.Inputs, err = s.layout.pack(rows, b.Ragged)
	if err != nil {
		return err
	}

	start := time.Now()
	outputs, err := s.runner(ctx, b)
	padding := 1 - float64(tokens)/float64(max(1, s.paddedSize(len(rows), tokens, longest)))
	rows[0].caller.metrics.RecordExecution(ctx, dag.Execution{Rows: len(rows), Padding: padding, Took: time.Since(start)})
	if err != nil {
		return err
	}
	s.observePrice(tokens, time.Since(start))
	return s.layout.unpack(rows, b.Inputs, outputs, b.Outputs)
}

// latestDeadline returns the latest deadline of the rows' callers, or zero if one of them has none.
func latestDeadline(rows []*item) (latest time.Time) {
	for _, it := range rows {
		deadline := it.caller.deadline
		if deadline.IsZero() {
			return time.Time{}
		}
		if deadline.After(latest) {
			latest = deadline
		}
	}
	return latest
}

// Alone runs one row in a call of its own, at once and on the caller's context, and returns its outputs.
func (l *Layout) Alone(ctx context.Context, values []tensor.Tensor, wanted []bool, runner Runner) dag.Row {
	if _, err := l.measure(values); err != nil {
		return dag.Row{Err: err}
	}
	answer := dag.Row{Values: make([]tensor.Tensor, len(l.outputs))}
	it := &item{caller: &caller{outputs: wanted}, values: values, answer: &answer}
	step := &Step{layout: l, runner: runner}
	if err := step.call(ctx, []*item{it}, Batch{Report: new(Report)}); err != nil {
		return dag.Row{Err: err}
	}
	return answer
}
