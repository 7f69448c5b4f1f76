// Package turn has heavy Go work, such as searching or tokenizing a long text, take turns for the cores.
//
// Go's scheduler knows no priorities, and gives each runnable goroutine 10 ms at a time. So behind sixty busy goroutines, a
// short request would wait a third of a second at each hand-off. Here such work waits in fair lanes instead, and about one
// goroutine for each core is runnable. Light work runs at once, and touches nothing shared.
//
// A step gets all this from dag.PerRow. Start at Turn.
package turn

import (
	"context"
	"runtime"
	"time"

	"github.com/tutti-gateway/tutti/dag/internal/fair"
)

const (
	// light is how much work may run without a turn. At a low priority, it is a quarter of that.
	light = 500 * time.Microsecond
	// quantum is how long work keeps a core before it asks again.
	quantum = 4 * time.Millisecond
)

// A Turn is one goroutine's use of the cores for some work. End must be called when the work is done.
type Turn struct {
	cores    *Cores
	ctx      context.Context
	priority int

	expected time.Duration
	spent    time.Duration
	yielded  time.Duration // how far into the present stretch the goroutine last let others run
	since    time.Time     // when the present stretch of work began, or zero before the first Check
	ticket   *ticket       // nil while the work has no core
}

// Begin returns the turn of some work, which has no core yet. Its waits end with ctx.
func (c *Cores) Begin(ctx context.Context, priority int) Turn {
	return Turn{cores: c, ctx: ctx, priority: priority}
}

// Context returns the context of the work.
func (t *Turn) Context() context.Context { return t.ctx }

// Expect announces about how long the next piece of work takes, and waits for a core if the work is then heavy.
// It returns the context's error if that ends the wait.
func (t *Turn) Expect(work time.Duration) error {
	t.expected += work
	if t.ticket != nil || t.expected < t.allowance() {
		return nil
	}
	return t.queue(0)
}

// Check returns the context's error, if it has one. If the work has gone on for long, Check first lets others have the core.
// It reads the clock, so a tight loop calls it only now and then: about every 100 µs is right.
func (t *Turn) Check() error {
	if err := t.ctx.Err(); err != nil {
		return err
	}
	if t.since.IsZero() {
		t.since = time.Now()
		return nil
	}
	took := time.Since(t.since)
	if t.ticket == nil && took >= t.allowance() || took >= quantum {
		t.spent += took
		return t.queue(took)
	}
	if took-t.yielded >= light {
		t.yielded = took
		runtime.Gosched() // a model's batch needs a processor each time that it comes back from C
	}
	return nil
}

// End gives back the core, if the work has one.
func (t *Turn) End() {
	if t.ticket != nil {
		t.cores.leave(t.ticket, time.Since(t.since))
		t.ticket = nil
	}
}

func (t *Turn) allowance() time.Duration {
	if t.priority < 0 {
		return light / 4
	}
	return light
}

// queue gives back any core that the work has held for some time, and waits for one.
// Work moves to the lanes of larger requests as it goes on, whatever was expected of it.
func (t *Turn) queue(held time.Duration) (err error) {
	arrival := fair.Arrival{Priority: t.priority, Size: int(max(t.expected, t.spent) / light)}
	t.ticket, err = t.cores.exchange(t.ctx, t.ticket, held, arrival)
	t.since = time.Now()
	t.yielded = 0
	return err
}
