package batch

import (
	"context"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/waitlist"
)

// task is a call of Do. It has the default priority and no metrics, and its usage goes only on its caller's span.
type task struct {
	*caller
	wide bool // set before the caller is woken
}

// Arrival implements waitlist.Entry.
func (t *task) Arrival() waitlist.Arrival { return t.arrival }

// Do waits for a slot, in one line with the batches of all steps, and calls work in it. It is for a model that forms
// its own batches. wide says that nothing else runs or waits, so that work may use every core.
//
// The wait ends early with ctx. Once work has begun, Do returns only when work has. A panic in work becomes an error.
func (p *Pool) Do(ctx context.Context, work func(ctx context.Context, wide bool) error) (err error) {
	t := &task{caller: newCaller(ctx, &dag.Request{})}
	if err := p.acquire(ctx, t); err != nil {
		return err
	}
	defer p.release()
	defer dag.Recover(&err)

	t.usage.firstStart = time.Now()
	err = work(ctx, t.wide)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	t.usage.add(1, time.Since(t.usage.firstStart), Report{})
	t.recordUsage(ctx)
	return err
}

// acquire waits until a task has a slot. Unless it fails, release must follow.
func (p *Pool) acquire(ctx context.Context, t *task) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	t.done = make(chan struct{})
	p.mu.Lock()
	p.tasks.Add(t)
	p.dispatch()
	p.mu.Unlock()

	select {
	case <-t.done:
		return nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	withdrawn := p.tasks.Remove(func(other *task) bool { return other == t }) > 0
	p.mu.Unlock()
	if !withdrawn { // the slot came at the same moment
		p.release()
	}
	return ctx.Err()
}

func (p *Pool) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running--
	p.dispatch()
}

// hasTaskDueBefore reports whether a task waits that goes ahead of the rows of a step, which may be nil.
func (p *Pool) hasTaskDueBefore(step *Step) bool {
	if p.tasks.Len() == 0 {
		return false
	}
	return step == nil || p.tasks.Entries()[0].arrival.Before(step.firstArrival())
}

func (p *Pool) startTask() {
	t := p.tasks.RemoveAt(0)
	t.wide = p.running == 0 && !p.hasWaitingBesides(nil)
	p.running++
	close(t.done)
}
