package worker

import (
	"cmp"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/dag/waitlist"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

const defaultMaxQueue = 4096

// policy says how calls wait, and which share an execution.
type policy struct {
	maxRows   int             // in a batch of several calls, or 0 if calls share no batch
	preferred []int32         // the preferred batch sizes
	maxDelay  time.Duration   // how long a batch may wait for more calls
	maxQueue  int             // in calls
	maxWait   time.Duration   // how long a call may wait before it is refused, or 0
	strict    bool            // the config has priority_levels, of which Triton always serves the highest first
	exact     bool            // maxQueue is a repository's max_queue_size, which counts calls of every size
	ragged    map[string]bool // by input: whether its shape may differ within a batch
	controls  *controls       // nil if the model has no sequences
}

func newPolicy(m *Model, controls *controls) policy {
	config := m.Config
	batching := config.GetDynamicBatching()
	queue := batching.GetDefaultQueuePolicy()
	p := policy{
		maxQueue: cmp.Or(int(queue.GetMaxQueueSize()), defaultMaxQueue),
		ragged:   map[string]bool{},
		controls: controls,
		exact:    m.Whole && queue.GetMaxQueueSize() > 0,
	}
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

func (p policy) newWaitList() waitlist.List[*call] {
	list := waitlist.List[*call]{Limit: p.maxQueue, Unit: "requests", CountsAllSizes: p.exact}
	list.Strict = p.strict
	return list
}

// submit queues a call. Unless that fails, the caller must release it.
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
	if err := p.unavailable(); err != nil {
		return err
	}
	if err := p.waiting.Admit(c.arrival, admitted); err != nil {
		return err
	}
	if c.origin != nil && p.wouldDeadlock(c) {
		return dag.Errorf(dag.Unavailable,
			"model %q is called from within itself, and each of its %d instances waits for such a call: give it more instances",
			p.model.Config.GetName(), p.size)
	}
	return nil
}

// withdraw takes a call out of the queue, and reports whether it was there. The pool's lock is held.
func (p *pool) withdraw(c *call) bool {
	return c.execution == nil && p.waiting.Remove(func(other *call) bool { return other == c }) > 0
}

// awaitReplies waits until a call has new replies or has ended. It returns the replies, and whether they are the last.
func (p *pool) awaitReplies(c *call) (replies []wire.Message, ended bool, err error) {
	select {
	case <-c.wake:
	case <-c.ctx.Done():
		return nil, true, c.ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	replies = c.replies
	c.replies = nil
	memory.Refund(c.ctx, c.backlog)
	c.backlog = 0
	return replies, c.ended, c.err
}

// release ends a caller's interest in a call. If the model still works on the call, it is told to cancel.
func (p *pool) release(c *call) {
	p.mu.Lock()
	if c.expiry != nil {
		c.expiry.Stop()
	}
	if !p.withdraw(c) && c.execution != nil {
		c.execution.worker.abandon(c)
	}
	orphans := c.detachSubcalls()
	p.mu.Unlock()

	// The caller's lease is all that keeps the models that these subcalls run from closing.
	for _, sub := range orphans {
		<-sub.done
	}
}

// callOnce runs a call that has one response, and returns that.
func (p *pool) callOnce(c *call) (wire.Message, error) {
	if err := p.submit(c, true); err != nil {
		return wire.Message{}, err
	}
	defer p.release(c)
	for {
		replies, _, err := p.awaitReplies(c)
		if err != nil {
			return wire.Message{}, err
		}
		if len(replies) > 0 {
			return replies[0], nil
		}
	}
}

// unlockAndDispatch gives batches to the workers that are free. It is called with the pool's lock held, and releases
// the lock before it writes the batches.
func (p *pool) unlockAndDispatch() {
	var onStack [2]*execution
	started := onStack[:0]
	if p.controls != nil { // a new sequence goes to the worker that has the fewest
		slices.SortStableFunc(p.workers, func(a, b *worker) int { return cmp.Compare(a.openSequences, b.openSequences) })
	}
	for _, w := range p.workers {
		if w.running != nil || p.waiting.Len() == 0 {
			continue
		}
		if calls := p.takeBatch(w); calls != nil {
			started = append(started, w.startExecution(calls))
		}
	}
	p.mu.Unlock()
	for _, e := range started {
		e.send()
	}
}

// takeBatch removes a worker's next batch from the queue, or returns nil if the worker should wait. As in Triton, a batch
// is the calls at the front of the queue that have the same shapes, and models rely on that to concatenate them.
func (p *pool) takeBatch(w *worker) []*call {
	if p.controls != nil {
		return p.takeSequenceCall(w)
	}
	first, _ := p.waiting.First()
	var calls []*call
	var rows, preferredCount int
	for c := range p.waiting.All() {
		if c != first && !p.canJoin(first, c, rows) {
			break
		}
		calls = append(calls, c)
		rows += c.batchSize
		if slices.Contains(p.preferred, int32(rows)) {
			preferredCount = len(calls)
		}
	}

	oldest := slices.MinFunc(calls, func(a, b *call) int { return a.arrival.Time.Compare(b.arrival.Time) })
	delayLeft := p.maxDelay - time.Since(oldest.arrival.Time)
	overdue := p.maxDelay != 0 && delayLeft <= 0
	canGrow := len(calls) == p.waiting.Len() && rows < p.maxRows && !first.isolated
	if preferredCount > 0 && !overdue {
		calls = calls[:preferredCount]
	} else if canGrow && delayLeft > 0 {
		p.dispatchAfter(delayLeft)
		return nil
	}

	p.waiting.Take(calls...)
	return calls
}

// canJoin reports whether a call may join the batch that begins with first and has some rows so far.
func (p *pool) canJoin(first, c *call, rows int) bool {
	if rows+c.batchSize > p.maxRows || first.isolated || c.isolated {
		return false
	}
	if p.separateOwners && first.owner != c.owner {
		return false
	}
	return slices.EqualFunc(first.tensors, c.tensors, func(a, b wire.Tensor) bool {
		if a.Name != b.Name {
			return false
		}
		return p.ragged[a.Name] || slices.Equal(a.Shape[1:], b.Shape[1:])
	})
}

// dispatchAfter has the queue looked at again after a delay. The pool's lock is held.
func (p *pool) dispatchAfter(delay time.Duration) {
	if p.delayTimer != nil {
		p.delayTimer.Reset(delay)
		return
	}
	p.delayTimer = time.AfterFunc(delay, func() {
		p.mu.Lock()
		p.unlockAndDispatch()
	})
}
