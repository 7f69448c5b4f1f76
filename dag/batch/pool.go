package batch

import (
	"math"
	"slices"
	"sync"
)

// Pool is a number of slots, each of which runs one batch at a time: the cores of the machine, shared by all its
// models, or the calls that one device takes at once. A free slot goes to the step whose row is due first.
type Pool struct {
	mu      sync.Mutex // also guards the queues of the steps
	slots   int
	steps   []*Step
	running int
}

// NewPool returns a pool of at least one slot.
func NewPool(slots int) *Pool { return &Pool{slots: max(1, slots)} }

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

// dispatch starts batches while there are free slots and waiting rows. It is called, with the lock held, whenever
// either appears. So there is no timer: load alone sets the size of a batch.
func (p *Pool) dispatch() {
	for p.running < p.slots {
		var next *Step
		for _, s := range p.steps {
			if len(s.waiting) > 0 && s.running < s.limits.Instances && (next == nil || s.waiting[0].caller.due().Before(next.waiting[0].caller.due())) {
				next = s
			}
		}
		if next == nil {
			return
		}
		wide := p.isIdleBut(next)
		share := len(next.waiting)
		if free := min(p.slots-p.running, next.limits.Instances-next.running); !wide && next.limits.Spread {
			share = (share + free - 1) / free // leave the other free slots something to do
		}
		next.start(next.take(share), wide)
	}
}

// isIdleBut reports whether there is so little to do, all of it for one step, that spreading each batch over every
// slot beats giving each its own. One batch on n cores is about the square root of n times as fast as on one.
func (p *Pool) isIdleBut(s *Step) bool {
	gain := math.Sqrt(float64(p.slots))
	if !s.limits.Spread || s.running < p.running || len(s.waiting) > window ||
		slices.ContainsFunc(p.steps, func(other *Step) bool { return other != s && len(other.waiting) > 0 }) {
		return false
	}
	if s.limits.Instances == 1 {
		return true // the other slots would stay idle
	}
	total := 0
	largest := 0
	for _, it := range s.waiting {
		total = total + it.cost
		largest = max(largest, it.cost)
	}
	return float64(p.running)+float64(total)/float64(largest) <= gain
}

// Contended reports whether some row waits for a slot.
func (p *Pool) Contended() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.steps, func(s *Step) bool { return len(s.waiting) > 0 })
}
