package turn

import (
	"context"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/dag/internal/fair"
)

const (
	// watchEvery is how often Cores looks for holders that do not compute, while others wait.
	watchEvery = 5 * time.Millisecond
	// maxStall is how long the line may stand still before one more is let in, however busy the process is.
	maxStall = time.Second
	// maxCharge bounds what one stretch of work costs its lane, since its holder may have been blocked.
	maxCharge = time.Second
)

// Shared are the cores of the process. A program that changes GOMAXPROCS as it starts should Resize them.
var Shared = NewCores(runtime.GOMAXPROCS(0), busyGoroutines)

// Cores gives out turns. It is safe for concurrent use.
//
// Not all work can be interrupted. So a holder does not count against work of a higher priority or a smaller size, which
// starts beside it at once. The holder makes up for that by waiting at its next Check.
type Cores struct {
	busy func() int

	mu        sync.Mutex
	count     int
	holders   []*ticket
	waiting   fair.Queue[*ticket]
	watching  bool
	lastStart time.Time
}

// ticket is one wait for a core, and the use of it.
type ticket struct {
	arrival fair.Arrival
	granted chan struct{}
}

// Arrival implements fair.Entry.
func (t *ticket) Arrival() fair.Arrival { return t.arrival }

// Work implements fair.Entry. A ticket is charged afterwards, for the time that it took.
func (t *ticket) Work() int { return 0 }

func (t *ticket) outranks(other *ticket) bool {
	if t.arrival.Priority != other.arrival.Priority {
		return t.arrival.Priority > other.arrival.Priority
	}
	return fair.Class(t.arrival.Size) < fair.Class(other.arrival.Size)
}

// NewCores returns at least one core. busy tells how many goroutines, besides its caller, run or are ready to.
func NewCores(count int, busy func() int) *Cores { return &Cores{count: max(1, count), busy: busy} }

// Resize sets the number of cores, to at least one.
func (c *Cores) Resize(count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.count = max(1, count)
	c.dispatch()
}

// Busy reports whether heavy work has every core.
func (c *Cores) Busy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.holders) >= c.count
}

// exchange gives back a ticket, unless that is nil, and waits for a new one. It does both at once, so that the work competes
// for the core that it frees.
func (c *Cores) exchange(ctx context.Context, old *ticket, held time.Duration, arrival fair.Arrival) (*ticket, error) {
	t := &ticket{arrival: arrival, granted: make(chan struct{})}
	c.mu.Lock()
	if old != nil {
		c.remove(old, held)
	}
	c.waiting.Add(t)
	c.dispatch()
	if c.waiting.Len() > 0 && !c.watching {
		c.watching = true
		time.AfterFunc(watchEvery, c.watch)
	}
	c.mu.Unlock()

	select {
	case <-t.granted:
		return t, nil
	case <-ctx.Done():
		c.leave(t, 0)
		return nil, ctx.Err()
	}
}

// leave gives back a ticket, whether it waits or holds a core.
func (c *Cores) leave(t *ticket, held time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(t, held)
	c.dispatch()
}

func (c *Cores) remove(t *ticket, held time.Duration) {
	at := slices.Index(c.holders, t)
	if at < 0 {
		c.waiting.Remove(func(other *ticket) bool { return other == t })
		return
	}
	c.holders = slices.Delete(c.holders, at, at+1)
	c.waiting.Charge(t.arrival, int(min(held, maxCharge)))
}

// dispatch starts what may run. The lock is held.
func (c *Cores) dispatch() {
	c.startDue(c.count - len(c.holders))
	for c.waiting.Len() > 0 {
		urgent := c.waiting.MostUrgent()
		peers := 0
		for _, holder := range c.holders {
			if !urgent.outranks(holder) {
				peers++
			}
		}
		if peers >= c.count {
			return
		}
		c.start(urgent)
	}
}

// startDue starts up to a number of the waiting tickets, in their fair order.
func (c *Cores) startDue(count int) {
	for range min(count, c.waiting.Len()) {
		t, _ := c.waiting.First()
		c.start(t)
	}
}

func (c *Cores) start(t *ticket) {
	c.waiting.Take(t)
	c.holders = append(c.holders, t)
	c.lastStart = time.Now()
	close(t.granted)
}

// watch lets more work start while the cores stand idle. A holder may be waiting for memory, for a server, or even for
// work that is in line behind it.
func (c *Cores) watch() {
	busy := c.busy()
	c.mu.Lock()
	defer c.mu.Unlock()
	if busy < c.count {
		c.startDue(len(c.holders))
	} else if time.Since(c.lastStart) >= maxStall {
		c.startDue(1)
	}
	c.watching = c.waiting.Len() > 0
	if c.watching {
		time.AfterFunc(watchEvery, c.watch)
	}
}

func busyGoroutines() int {
	samples := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(samples)
	return int(samples[0].Value.Uint64()+samples[1].Value.Uint64()) - 1
}
