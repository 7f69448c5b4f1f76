package worker

import (
	"context"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
)

const (
	// maxDepth bounds how deep models may call each other.
	maxDepth = 16
	// maxSubcalls bounds the subcalls that one worker has under way.
	maxSubcalls = 4096
)

// subcall is a model's call of another model. Python does not say which request a subcall is for, so its parents are
// all the calls that the worker has under way, and it is cancelled when the last of them ends.
type subcall struct {
	depth int
	// blocked are the executions that cannot return before the subcall has: the one that made it, and those that
	// led to that one.
	blocked []*execution
	cancel  context.CancelFunc
	done    chan struct{}
	// endsEmpty says that a decoupled model ended its answer with the bare flag, which Triton passes on as a response.
	endsEmpty atomic.Bool
	parents   map[*call]bool // guarded by pool.mu
}

type subcallKey struct{}

// subcallOf returns the subcall that a request comes from, or nil if no model made the request.
func subcallOf(ctx context.Context) *subcall {
	sub, _ := ctx.Value(subcallKey{}).(*subcall)
	return sub
}

// startSubcall begins to run a model's call of another model, or returns the error to answer it with.
func (w *worker) startSubcall(m wire.Message) error {
	p := w.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(w.subcalls) >= maxSubcalls {
		return dag.Errorf(dag.Overloaded, "the model has reached the limit of %d calls under way", maxSubcalls)
	}
	newest := w.newestCall()
	if newest == nil || newest.siblings == nil {
		return errNoRequest
	}
	owner, err := w.ownerOf(m.Meta)
	if err != nil {
		return err
	}

	sub := &subcall{depth: 1, done: make(chan struct{}), parents: map[*call]bool{}}
	blocksExecution := m.Meta.Blocking || !p.model.decoupled()
	if w.running != nil && blocksExecution {
		sub.blocked = []*execution{w.running}
	}
	for _, c := range w.calls {
		if c.siblings != newest.siblings { // a reload may have kept this step, and replaced the others
			continue
		}
		sub.addParent(c)
		if c == newest || c.execution == w.running {
			sub.nestIn(c.origin)
		}
	}

	ctx := context.WithValue(context.WithoutCancel(newest.ctx), subcallKey{}, sub)
	ctx = dag.WithTrace(ctx, dag.Trace{}) // the subcall may hold the rows of other callers, and outlive the newest
	ctx, sub.cancel = context.WithCancel(dag.WithOwner(ctx, owner))
	w.subcalls[m.ID] = sub
	w.tasks.Go(func() { w.runSubcall(ctx, sub, m, newest) })
	return nil
}

// newestCall returns the last call that the worker was given and has not answered, or nil. The pool's lock is held.
func (w *worker) newestCall() *call {
	var newest *call
	for _, c := range w.calls {
		if newest == nil || c.id > newest.id {
			newest = c
		}
	}
	return newest
}

// runSubcall answers a subcall, with the siblings and the priority of one of its parents.
func (w *worker) runSubcall(ctx context.Context, sub *subcall, m wire.Message, parent *call) {
	// A model may make any number of subcalls in one call, and holds their answers in its own process.
	ctx, release := memory.Detach(ctx)
	defer release()
	p := w.pool
	siblings := p.factory.siblingsOf(ctx, parent.siblings)
	var last wire.Message
	if m.Meta.Action != "" {
		last = siblings.answer(m)
	} else {
		infer := &inference{subcall: sub, process: w.modelProcess, message: m, priority: parent.arrival.Priority}
		last = infer.run(ctx, siblings)
	}
	sub.cancel()

	p.mu.Lock()
	delete(w.subcalls, m.ID)
	for c := range sub.parents {
		delete(c.subcalls, sub)
	}
	p.mu.Unlock()
	close(sub.done)
	w.writeSide(last)
}

// addParent links a subcall and a call that it may be for. The pool's lock is held.
func (sub *subcall) addParent(c *call) {
	if c.subcalls == nil {
		c.subcalls = map[*subcall]bool{}
	}
	sub.parents[c] = true
	c.subcalls[sub] = true
}

// nestIn gives a subcall the depth and the blocked executions of outer, the subcall that made its parent.
// outer is nil if the parent came from no model.
func (sub *subcall) nestIn(outer *subcall) {
	if outer == nil {
		return
	}
	sub.depth = max(sub.depth, outer.depth+1)
	sub.blocked = append(sub.blocked, outer.blocked...)
}

// detachSubcalls unlinks a call from its subcalls, and cancels and returns those that have no other parent.
// The pool's lock is held.
func (c *call) detachSubcalls() (orphans []*subcall) {
	for sub := range c.subcalls {
		delete(sub.parents, c)
		if len(sub.parents) == 0 {
			sub.cancel()
			orphans = append(orphans, sub)
		}
	}
	c.subcalls = nil
	return orphans
}

func (w *worker) cancelSubcall(id uint64) {
	w.pool.mu.Lock()
	defer w.pool.mu.Unlock()
	if sub := w.subcalls[id]; sub != nil {
		sub.cancel()
	}
}

func (w *worker) cancelSubcalls() {
	w.pool.mu.Lock()
	defer w.pool.mu.Unlock()
	for _, sub := range w.subcalls {
		sub.cancel()
	}
}

// wouldDeadlock reports whether, with one more call, every instance would wait for a call in this queue.
// The pool's lock is held.
func (p *pool) wouldDeadlock(another *call) bool {
	stuck := map[*worker]bool{}
	p.addWorkersBlockedBy(another, stuck)
	if len(stuck) == 0 {
		return false
	}
	if s := another.sequence; s != nil && stuck[s.worker] {
		return true
	}
	for c := range p.waiting.All() {
		p.addWorkersBlockedBy(c, stuck)
	}
	return len(stuck) == p.size
}

// addWorkersBlockedBy adds to a set the pool's workers whose running execution waits for a call.
func (p *pool) addWorkersBlockedBy(c *call, stuck map[*worker]bool) {
	if c.origin == nil {
		return
	}
	for _, e := range c.origin.blocked {
		if w := e.worker; w.pool == p && w.running == e && !w.down {
			stuck[w] = true
		}
	}
}
