package batch

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/tutti-gateway/tutti/dag/internal/fair"
	"github.com/tutti-gateway/tutti/dag/turn"
)

// Pool is a number of slots, each of which runs one batch at a time: the cores of the machine, shared by all its
// models, or the calls that one device takes at once. A free slot goes to whatever is due first. The lanes of all
// its steps and tasks share the slots by the time that they take.
type Pool struct {
	mu      sync.Mutex // also guards the queues of the steps
	slots   int
	running int // batches and tasks
	steps   []*Step
	tasks   fair.Queue[*task] // the waiting calls of Do; no limit, since Do's callers have their own
	clock   fair.Clock        // in nanoseconds
}

// NewPool returns a pool of at least one slot.
func NewPool(slots int) *Pool {
	p := &Pool{slots: max(1, slots)}
	p.tasks.Clock = &p.clock
	return p
}

// Slots returns the size of the pool.
func (p *Pool) Slots() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.slots
}

// Resize sets the number of slots, to at least one. Batches under way run to their end.
func (p *Pool) Resize(slots int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.slots = max(1, slots)
	p.dispatch()
}

// Contended reports whether anything waits for a slot.
func (p *Pool) Contended() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.hasWaitingBesides(nil)
}

// hasWaitingBesides reports whether a task waits, or a row of any step but the given one, which may be nil.
func (p *Pool) hasWaitingBesides(step *Step) bool {
	hasRows := func(other *Step) bool { return other != step && other.waiting.Len() > 0 }
	return p.tasks.Len() > 0 || slices.ContainsFunc(p.steps, hasRows)
}

// dispatch starts work while there are free slots and something waits. It is called, with the lock held, whenever
// either appears. So there is no timer: load alone sets the size of a batch.
func (p *Pool) dispatch() {
	for p.running < p.slots {
		step, due := p.nextStep()
		switch {
		case p.hasTaskDueBefore(due):
			p.startTask()
		case step != nil:
			p.startBatch(step)
		default:
			return
		}
	}
}

// nextStep returns the step whose row is due first, among those that may run another batch, and when that is.
// If there is none, it returns nil and infinity.
func (p *Pool) nextStep() (next *Step, earliest float64) {
	earliest = math.Inf(1)
	for _, s := range p.steps {
		if s.waiting.Len() == 0 || s.running >= s.limits.Instances {
			continue
		}
		s.waiting.Price = float64(cmp.Or(s.price.Load(), int64(firstPrice)))
		if _, due := s.waiting.First(); due < earliest {
			next = s
			earliest = due
		}
	}
	return next, earliest
}

func (p *Pool) startBatch(s *Step) {
	wide := p.shouldRunWide(s)
	maxRows := s.waiting.Len()
	if s.limits.Spread && !wide { // leave the other free slots something to do
		free := min(p.slots-p.running, s.limits.Instances-s.running)
		maxRows = (maxRows + free - 1) / free
	}
	s.start(s.takeBatch(maxRows), wide)
}

// shouldRunWide reports whether there is so little to do, all of it for one step, that spreading each batch over every
// slot beats giving each its own. One batch on n cores is about the square root of n times as fast as on one,
// but slower if steps in Go are using those cores.
func (p *Pool) shouldRunWide(s *Step) bool {
	if !s.limits.Spread || s.waiting.Len() > lookahead {
		return false
	}
	if s.running < p.running || p.hasWaitingBesides(s) || turn.Shared.Busy() {
		return false
	}
	if s.limits.Instances == 1 {
		return true // the other slots would stay idle
	}
	var total, largest int
	for it := range s.waiting.All() {
		total += it.cost
		largest = max(largest, it.cost)
	}
	return float64(p.running)+float64(total)/float64(largest) <= math.Sqrt(float64(p.slots))
}
