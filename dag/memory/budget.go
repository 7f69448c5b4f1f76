// Package memory keeps the requests of a process within one limit of memory.
//
// A Budget is the room that all requests share. Each request has an Account with it, and each part of its work a Tab
// on that account, to which memory is charged before it is allocated. A charge that does not fit now waits, and one
// that could never fit is refused. Start at Tab.Charge.
//
// The scheduler keeps a tab for every call of a step, so a kind needs this package only if a small input can make it
// allocate much. Budget.Govern ties the budget to what the process really holds.
package memory

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/dustin/go-humanize"
)

// The errors of a charge wrap one of these. Package dag gives them the codes TooLarge and Overloaded.
var (
	ErrTooLarge = errors.New("the request needs more memory than one may have")
	ErrFull     = errors.New("the server has no memory to spare")
)

// Budget is the memory of one process. It is safe for concurrent use.
type Budget struct {
	limit int64
	// stirred wakes Govern when a large request begins.
	stirred chan struct{}
	// perRequest is largeLimit, for readers that do not hold mu.
	perRequest atomic.Int64

	mu sync.Mutex
	// atRest is what the process holds with no request, and reserved is what loading models are about to add.
	atRest, reserved int64
	// room is what the accounts may hold together.
	room int
	// used is what they hold, and usedByLarge is the part of the large ones.
	used, usedByLarge int
	// peak is the most that they have held since Govern last looked.
	peak int
	// nearLimit says that the process is close to its limit, whatever the accounts say.
	nearLimit bool
	// waiters are ordered by the age of their accounts, the oldest first.
	waiters []*waiter
	lastAge uint64
}

// NewBudget returns the budget of a process that may take limit bytes.
func NewBudget(limit int64) *Budget {
	b := &Budget{limit: limit, stirred: make(chan struct{}, 1)}
	b.resize()
	return b
}

// Limit returns the bytes that the process may take.
func (b *Budget) Limit() int64 { return b.limit }

// usable is the limit without a margin for what nobody counts, such as the kernel's buffers and a model's activations.
func (b *Budget) usable() int64 { return b.limit - b.limit/10 }

// leastRoom is what requests keep, however much the models take.
func (b *Budget) leastRoom() int64 { return b.limit / 12 }

// resize gives requests half of what is free. The other half is for their garbage, so that the collector need not run
// all the time. The caller holds mu.
func (b *Budget) resize() {
	b.room = int(max((b.usable()-b.atRest-b.reserved)/2, b.leastRoom()))
	b.perRequest.Store(int64(b.largeLimit()))
	b.wake()
}

// smallLimit is what an account may hold and still be small. Small accounts pass those that wait.
func (b *Budget) smallLimit() int { return b.room / 64 }

// largeLimit is what the large accounts may hold together, and so the most for one. The rest is kept for small ones.
func (b *Budget) largeLimit() int { return b.room - b.room/4 }

// overdrawn is what the large accounts may come to hold by memory that cannot wait. Half of the small ones' room is left.
func (b *Budget) overdrawn() int { return b.largeLimit() + b.room/8 }

// Spare returns how many more bytes models may take, while requests keep their least room. It is negative if the
// models take too much already.
func (b *Budget) Spare() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.usable() - b.atRest - b.reserved - 2*b.leastRoom()
}

// Reserve takes room from requests while a model loads. release gives it back, and measures the process afresh.
func (b *Budget) Reserve(bytes int64) (release func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reserved += bytes
	b.resize()
	return sync.OnceFunc(func() {
		b.Measure()
		b.mu.Lock()
		defer b.mu.Unlock()
		b.reserved -= bytes
		b.resize()
	})
}

// Usage is the state of a budget, in bytes.
type Usage struct {
	// AtRest is what the process holds with no request.
	AtRest int64
	// Room is what requests may hold together, PerRequest the most for one, and Used what they hold now.
	Room, PerRequest, Used int
	// Peak is the most that they have held, since Govern last looked if it runs.
	Peak int
	// Waiting is the number of charges that wait for room.
	Waiting int
}

// Usage returns the budget's state.
func (b *Budget) Usage() Usage {
	b.mu.Lock()
	defer b.mu.Unlock()
	return Usage{AtRest: b.atRest, Room: b.room, PerRequest: b.largeLimit(), Used: b.used, Peak: b.peak, Waiting: len(b.waiters)}
}

func (b *Budget) errTooLarge() error {
	return fmt.Errorf("%w, which is %s under a --max-memory of %s: send less in one request",
		ErrTooLarge, Format(b.perRequest.Load()), Format(b.limit))
}

func (b *Budget) errFull() error {
	return fmt.Errorf("%w: the requests under way fill their %s of --max-memory: try again later", ErrFull, Format(int64(b.room)))
}

// Format spells a number of bytes for a message.
func Format(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
