package cache

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

// maxJoined is the largest flight that a smaller request waits for. Beyond it, computing a row again is quicker.
const maxJoined = 256

// A flight is one call of the step that several callers may wait for. It runs on its own context, which ends when
// the last of them leaves.
type flight struct {
	size, priority int
	cancel         context.CancelFunc
	waiters        int // guarded by the step's mu; at 0 nobody may join

	done chan struct{} // closed once rows or err is set
	rows []dag.Row
	err  error
}

// seat is one row of a flight.
type seat struct {
	*flight
	row int
}

// together waits for the missing rows that others have under way, and starts a flight for the rest.
func (c *call) together(ctx context.Context, missing []int) error {
	shared, cancel := context.WithCancel(context.WithoutCancel(ctx))
	mine := &flight{priority: c.req.Caller.Priority, cancel: cancel, waiters: 1, done: make(chan struct{})}
	seats, sent, flights := c.board(mine, missing)
	tellCount(ctx, "tutti.cache.shared", len(missing)-len(sent))
	defer c.leave(flights)
	if len(sent) == 0 {
		cancel()
	} else {
		req, keys := c.part(sent)
		detached, gone := detach(shared, req)
		defer gone()
		go c.fly(detached, mine, req, keys)
	}
	for _, f := range flights {
		select {
		case <-f.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if f == mine && f.err != nil {
			lost := slices.DeleteFunc(slices.Clone(missing), func(i int) bool { return seats[i].flight != mine })
			if err := c.failed(ctx, sent, lost, f.err); err != nil {
				return err
			}
		}
	}
	// Another caller's failure may come from its other rows, or from their number. So it is not passed on.
	var again []int
	for _, i := range missing {
		switch s := seats[i]; {
		case s.flight == nil || s.flight == mine && s.err != nil:
		case s.flight == mine || s.err == nil && sound(s.rows[s.row]):
			c.out[i] = own(s.rows[s.row])
		default:
			again = append(again, i)
		}
	}
	if len(again) == 0 {
		return nil
	}
	if c.Flow == dag.AcrossRows {
		again = missing
	}
	return c.alone(ctx, again)
}

// board finds a seat for each missing row. It returns those by the row's place, the rows that the caller's own
// flight must take, and the flights to wait for, with that one first.
func (c *call) board(mine *flight, missing []int) (seats []seat, sent []int, flights []*flight) {
	seats = make([]seat, len(c.keys))
	joined := map[*flight]bool{}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, i := range missing {
		s, ok := c.flights[c.keys[i]]
		if !ok && c.Flow != dag.AcrossRows {
			if e := c.recall(c.keys[i]); e != nil && c.drift.standing(e.row) == fresh { // its flight has landed since the first look
				c.out[i] = own(e.row)
				continue
			}
		}
		if !ok || s.waiters == 0 || s.priority < mine.priority || s.size > max(maxJoined, len(c.keys)) {
			s = seat{mine, len(sent)}
			sent = append(sent, i)
			c.flights[c.keys[i]] = s
		} else if s.flight != mine && !joined[s.flight] {
			joined[s.flight] = true
			flights = append(flights, s.flight)
			s.waiters++
		}
		seats[i] = s
	}
	mine.size = len(sent)
	if len(sent) > 0 {
		flights = slices.Insert(flights, 0, mine)
	}
	return seats, sent, flights
}

func (c *call) fly(ctx context.Context, f *flight, req *dag.Request, keys []key) {
	defer close(f.done)
	f.rows, f.err = c.compute(ctx, req, keys)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range keys {
		if c.flights[k].flight == f {
			delete(c.flights, k)
		}
	}
}

// leave stops the flights that nobody else waits for, and sees them end, since the plan may close after that.
func (c *call) leave(flights []*flight) {
	c.mu.Lock()
	flights = slices.DeleteFunc(flights, func(f *flight) bool {
		f.waiters--
		return f.waiters > 0
	})
	c.mu.Unlock()
	for _, f := range flights {
		f.cancel()
	}
	for _, f := range flights {
		<-f.done
	}
}

// detach lets a request outlive its caller, who hears no more of it after calling gone.
func detach(ctx context.Context, req *dag.Request) (_ context.Context, gone func()) {
	req.Emit = nil
	req.Parameters = maps.Clone(req.Parameters)
	req.Outputs = slices.Clone(req.Outputs)
	var mu sync.RWMutex
	there := true
	while := func(f func()) {
		mu.RLock()
		defer mu.RUnlock()
		if there {
			f()
		}
	}
	trace := dag.TraceOf(ctx)
	if observe := trace.StepDone; observe != nil {
		trace.StepDone = func(step string, took time.Duration) { while(func() { observe(step, took) }) }
	}
	if inspect := trace.StepOutput; inspect != nil {
		trace.StepOutput = func(step string, ports []dag.Port, rows []dag.Row) { while(func() { inspect(step, ports, rows) }) }
	}
	return dag.WithTrace(ctx, trace), func() {
		mu.Lock()
		defer mu.Unlock()
		there = false
	}
}
