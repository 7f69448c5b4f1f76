package batch

import (
	"context"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/waitlist"
)

// taskDeposit is what a task is charged when it starts. The rest follows when its time is known.
const taskDeposit = time.Millisecond

// task is a call of Do. It has no metrics, and its usage goes only on its caller's span.
type task struct {
	*caller
	wide bool // set before the caller is woken
}

// Arrival implements waitlist.Entry.
func (t *task) Arrival() waitlist.Arrival { return t.arrival }

// Work implements waitlist.Entry.
func (t *task) Work() int { return int(taskDeposit) }

// Do waits for a slot, beside the batches of all steps and in the lane of an arrival, and calls work in it. It is for a model
// that forms its own batches. wide says that nothing else runs or waits, so that work may use every core.
//
// The wait ends early with ctx. Once work has begun, Do returns only when work has. A panic in work becomes an error.
func (p *Pool) Do(ctx context.Context, arrival waitlist.Arrival, work func(ctx context.Context, wide bool) error) (err error) {
	t := &task{caller: newCaller(ctx, &dag.Request{})}
	t.arrival.Priority = arrival.Priority
	t.arrival.Size = arrival.Size
	if err := p.acquire(ctx, t); err != nil {
		return err
	}
	t.usage.firstStart = time.Now()
	defer func() { p.release(t, time.Since(t.usage.firstStart)) }()
	defer dag.Recover(&err)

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
		p.release(t, 0)
	}
	return ctx.Err()
}

func (p *Pool) release(t *task, took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tasks.Charge(t.arrival, int(max(0, took-taskDeposit)))
	p.running--
	p.dispatch()
}

// hasTaskDueBefore reports whether a task waits that is due before a virtual time.
func (p *Pool) hasTaskDueBefore(other float64) bool {
	if p.tasks.Len() == 0 {
		return false
	}
	_, due := p.tasks.First()
	return due < other
}

func (p *Pool) startTask() {
	t, _ := p.tasks.First()
	p.tasks.Take(t)
	t.wide = p.running == 0 && !p.hasWaitingBesides(nil)
	p.running++
	close(t.done)
}
