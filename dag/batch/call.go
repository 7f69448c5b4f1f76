package batch

import (
	"context"
	"errors"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// flight is a batch under way.
type flight struct {
	callers int // that still wait for it
	cancel  context.CancelFunc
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

// start runs a batch in a slot. The pool's lock is held.
func (s *Step) start(rows []*item, wide bool) {
	// The batch belongs to all its callers, so it must not run on the context of one.
	ctx, cancel := context.WithCancel(context.Background())
	f := &flight{cancel: cancel}
	began := time.Now()
	var callers []*caller
	for _, it := range rows {
		if c := it.caller; len(c.flights) == 0 || c.flights[len(c.flights)-1] != f {
			c.flights = append(c.flights, f)
			if len(c.flights) == 1 {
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
		s.land(rows, callers, time.Since(began), report)
	})
}

// land gives a batch's slot to the next, and wakes the callers that now have all their answers.
func (s *Step) land(rows []*item, callers []*caller, took time.Duration, report Report) {
	s.pool.mu.Lock()
	for _, c := range callers {
		c.usage.add(len(rows), took, report)
	}
	s.running--
	s.pool.running--
	answered := callers[:0]
	for _, it := range rows {
		it.caller.left--
		if it.caller.left == 0 {
			answered = append(answered, it.caller)
		}
	}
	wake := func() {
		for _, c := range answered {
			close(c.done)
		}
	}
	// The goroutine that is readied last runs first. A batch should, if it is to have this core. A GPU's next batch is
	// only to start early, since waking a hundred callers takes long.
	if s.limits.Spread {
		wake()
	} else {
		defer wake()
	}
	s.pool.dispatch()
	s.pool.mu.Unlock()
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
	b.Outputs = make([]bool, len(s.layout.outputs))
	b.Deadline = rows[0].caller.deadline
	tokens := 0
	longest := 0
	for _, it := range rows {
		tokens = tokens + it.cost
		longest = max(longest, it.cost)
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
	b.Ragged = s.limits.Ragged
	b.Inputs, err = s.layout.pack(rows, b.Ragged)
	if err != nil {
		return err
	}
	start := time.Now()
	outputs, err := s.runner(ctx, b)
	padding := 1 - float64(tokens)/float64(max(1, s.size(len(rows), tokens, longest)))
	rows[0].caller.label.RecordExecution(ctx, dag.Execution{Rows: len(rows), Padding: padding, Took: time.Since(start)})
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
