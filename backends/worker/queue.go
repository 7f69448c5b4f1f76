package worker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/waitlist"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

const defaultMaxQueue = 4096

// policy says how calls wait, and which share an execution.
type policy struct {
	maxRows   int // in a batch of several calls, or 0 if there are none
	preferred []int32
	maxDelay  time.Duration
	maxQueue  int
	maxWait   time.Duration
	strict    bool // the config has priority_levels, of which Triton always serves the highest first
	ragged    map[string]bool
	controls  *controls // nil if the model has no sequences
}

func newPolicy(config *pb.ModelConfig, controls *controls) policy {
	batching := config.GetDynamicBatching()
	queue := batching.GetDefaultQueuePolicy()
	p := policy{maxQueue: cmp.Or(int(queue.GetMaxQueueSize()), defaultMaxQueue), ragged: map[string]bool{}, controls: controls}
	if batching != nil {
		p.maxRows = int(config.GetMaxBatchSize())
		p.strict = batching.GetPriorityLevels() > 0
		p.preferred = batching.GetPreferredBatchSize()
		p.maxDelay = wire.Micros(batching.GetMaxQueueDelayMicroseconds()).Duration()
	}
	if queue.GetTimeoutAction() == pb.ModelQueuePolicy_REJECT {
		p.maxWait = wire.Micros(queue.GetDefaultTimeoutMicroseconds()).Duration()
	}
	for _, input := range config.GetInput() {
		p.ragged[input.GetName()] = input.GetAllowRaggedBatch()
	}
	return p
}

// call is one InferenceRequest.
type call struct {
	ctx      context.Context
	label    *dag.Metrics
	siblings *dag.Set
	arrival  waitlist.Arrival
	owner    string
	caller   *job // if a model made the request
	from     int  // the first of its rows in the request
	rows     int
	size     int // of its batch axis
	maxWait  time.Duration
	meta     *wire.Meta
	tensors  []wire.Tensor
	sequence *sequence
	alone    bool // it shares no execution
	wake     chan struct{}

	// Guarded by the pool.
	expiry  *time.Timer
	flight  *flight // nil while it waits
	id      uint64
	resent  bool
	refused bool // a call of another model was refused because this one shared its execution
	replies []wire.Message
	backlog int // their bytes
	ended   bool
	err     error
	jobs    map[*job]bool
}

// Arrival implements waitlist.Entry.
func (c *call) Arrival() waitlist.Arrival { return c.arrival }

func (c *call) end(err error) {
	c.ended = true
	c.err = err
	notify(c.wake)
}

func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// submit queues a call. Unless that fails, leave is owed.
func (p *pool) submit(c *call, admitted bool) error {
	c.wake = make(chan struct{}, 1)
	c.arrival.Time = time.Now()
	p.mu.Lock()
	if err := p.admit(c, admitted); err != nil {
		p.mu.Unlock()
		return err
	}
	p.waiting.Add(c)
	if c.maxWait > 0 {
		c.expiry = time.AfterFunc(c.maxWait, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.withdraw(c) {
				c.end(waitlist.Expired(c.maxWait))
			}
		})
	}
	p.unlockAndDispatch()
	return nil
}

// admit returns why a call may not join the queue, or nil. The pool's lock is held.
func (p *pool) admit(c *call, admitted bool) error {
	if err := p.down(); err != nil {
		return err
	}
	if err := p.waiting.Admit(c.arrival, admitted); err != nil {
		return err
	}
	if c.caller != nil && p.wouldDeadlock(c) {
		return dag.Errorf(dag.Unavailable,
			"model %q is called from within itself, and each of its %d instances waits for such a call: give it more instances",
			p.model.Config.GetName(), p.size)
	}
	return nil
}

// withdraw takes a call out of the queue, and reports whether it was there.
func (p *pool) withdraw(c *call) bool {
	return c.flight == nil && p.waiting.Remove(func(other *call) bool { return other == c }) > 0
}

// next waits for news of a call. It returns the replies that have come, and whether they are the last.
func (p *pool) next(c *call) (replies []wire.Message, ended bool, err error) {
	select {
	case <-c.wake:
	case <-c.ctx.Done():
		return nil, true, c.ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	replies = c.replies
	c.replies = nil
	c.backlog = 0
	return replies, c.ended, c.err
}

// leave ends a caller's part in a call. The model is told if it still works on it.
func (p *pool) leave(c *call) {
	p.mu.Lock()
	if c.expiry != nil {
		c.expiry.Stop()
	}
	if !p.withdraw(c) && c.flight != nil {
		c.flight.worker.abandon(c)
	}
	orphans := c.disown()
	p.mu.Unlock()
	for _, j := range orphans { // the caller's lease is all that keeps the models that they run from closing
		<-j.done
	}
}

// unlockAndDispatch gives batches to the workers that are free. It writes them after it has released the lock.
func (p *pool) unlockAndDispatch() {
	var room [2]*flight
	flights := room[:0]
	if p.controls != nil { // a new sequence goes where there are fewest
		slices.SortStableFunc(p.workers, func(a, b *worker) int { return cmp.Compare(a.sequences, b.sequences) })
	}
	for _, w := range p.workers {
		if w.flight != nil || p.waiting.Len() == 0 {
			continue
		}
		if calls := p.take(w); calls != nil {
			flights = append(flights, w.board(calls))
		}
	}
	p.mu.Unlock()
	for _, f := range flights {
		f.send()
	}
}

// take removes a worker's next batch from the queue. As in Triton, that is the calls at its front that have the same
// shapes, and models rely on that to concatenate them.
func (p *pool) take(w *worker) []*call {
	if p.controls != nil {
		return p.takeInSequence(w)
	}
	waiting := p.waiting.Entries()
	first := waiting[0]
	count := 0
	rows := 0
	preferred := 0
	for _, c := range waiting {
		if count > 0 && (rows+c.size > p.maxRows || first.alone || c.alone || !p.alike(first, c)) {
			break
		}
		count = count + 1
		rows = rows + c.size
		if slices.Contains(p.preferred, int32(rows)) {
			preferred = count
		}
	}
	switch left := p.maxDelay - time.Since(first.arrival.Time); {
	case preferred > 0 && (left > 0 || p.maxDelay == 0):
		count = preferred
	case left > 0 && count == len(waiting) && rows < p.maxRows && !first.alone:
		p.dispatchAfter(left)
		return nil
	}
	calls := slices.Clone(waiting[:count])
	p.waiting.RemoveAmongFirst(count, func(*call) bool { return true })
	return calls
}

func (p *pool) alike(a, b *call) bool {
	if p.ownersApart && a.owner != b.owner {
		return false
	}
	return slices.EqualFunc(a.tensors, b.tensors, func(x, y wire.Tensor) bool {
		return x.Name == y.Name && (p.ragged[x.Name] || slices.Equal(x.Shape[1:], y.Shape[1:]))
	})
}

func (p *pool) dispatchAfter(delay time.Duration) {
	if p.delay != nil {
		p.delay.Reset(delay)
		return
	}
	p.delay = time.AfterFunc(delay, func() {
		p.mu.Lock()
		p.unlockAndDispatch()
	})
}
