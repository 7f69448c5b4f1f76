package worker

import (
	"context"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
)

const (
	// maxDepth bounds how deep models may call each other.
	maxDepth = 16
	// maxJobs bounds the calls that one worker has under way.
	maxJobs = 4096
)

// job is a model's call of another model. Python does not say which request it is for, so it belongs to all that
// the worker has under way, and ends with the last of them.
type job struct {
	depth int
	// blocked are the executions that cannot return before it has: its own, and those that led to that.
	blocked []*flight
	cancel  context.CancelFunc
	done    chan struct{}
	// endsEmpty says that a decoupled model ended its answer with the bare flag, which Triton passes on as a response.
	endsEmpty atomic.Bool
	owners    map[*call]bool // guarded by the pool
}

type jobKey struct{}

func jobOf(ctx context.Context) *job {
	j, _ := ctx.Value(jobKey{}).(*job)
	return j
}

// startJob reports false if the worker has no request that the call could be for.
func (w *worker) startJob(m wire.Message) bool {
	p := w.pool
	p.mu.Lock()
	var newest *call
	for _, c := range w.calls {
		if newest == nil || c.id > newest.id {
			newest = c
		}
	}
	if full := len(w.jobs) >= maxJobs; newest == nil || newest.siblings == nil || full {
		p.mu.Unlock()
		if full {
			w.tell(valueAnswer(m.ID, 0, dag.Errorf(dag.Overloaded, "the model has reached the limit of %d calls under way", maxJobs)))
		}
		return full
	}
	defer p.mu.Unlock()
	owner, err := w.ownerOf(m.Meta)
	if err != nil {
		w.tasks.Go(func() { w.tell(valueAnswer(m.ID, 0, err)) })
		return true
	}
	j := &job{depth: 1, done: make(chan struct{}), owners: map[*call]bool{}}
	if w.flight != nil && (m.Meta.Blocking || !p.model.decoupled()) {
		j.blocked = []*flight{w.flight}
	}
	for _, c := range w.calls {
		if c.siblings == newest.siblings { // a reload may have kept this step, and replaced the others
			j.adopt(c, c == newest || c.flight == w.flight)
		}
	}
	ctx := context.WithValue(context.WithoutCancel(newest.ctx), jobKey{}, j)
	ctx = dag.WithTrace(ctx, dag.Trace{}) // the call may hold the rows of other callers, and outlive the newest
	ctx, j.cancel = context.WithCancel(dag.WithOwner(ctx, owner))
	w.jobs[m.ID] = j
	w.tasks.Go(func() {
		v := &invocation{job: j, child: w.child, Message: m, siblings: p.siblingsOf(ctx, newest.siblings), priority: newest.arrival.Priority}
		last := v.run(ctx)
		j.cancel()
		p.mu.Lock()
		delete(w.jobs, m.ID)
		for c := range j.owners {
			delete(c.jobs, j)
		}
		p.mu.Unlock()
		close(j.done)
		w.tell(last)
	})
	return true
}

func (j *job) adopt(c *call, inherit bool) {
	if c.jobs == nil {
		c.jobs = map[*job]bool{}
	}
	j.owners[c], c.jobs[j] = true, true
	if c.caller != nil && inherit {
		j.depth = max(j.depth, c.caller.depth+1)
		j.blocked = append(j.blocked, c.caller.blocked...)
	}
}

// disown cancels and returns the jobs that only this call owns. The pool's lock is held.
func (c *call) disown() (orphans []*job) {
	for j := range c.jobs {
		delete(j.owners, c)
		if len(j.owners) == 0 {
			j.cancel()
			orphans = append(orphans, j)
		}
	}
	c.jobs = nil
	return orphans
}

func (w *worker) cancelJob(id uint64) {
	w.pool.mu.Lock()
	defer w.pool.mu.Unlock()
	if j := w.jobs[id]; j != nil {
		j.cancel()
	}
}

func (w *worker) cancelJobs() {
	w.pool.mu.Lock()
	defer w.pool.mu.Unlock()
	for _, j := range w.jobs {
		j.cancel()
	}
}

// wouldDeadlock reports whether, with one more call, every instance would wait for a call in this queue.
func (p *pool) wouldDeadlock(another *call) bool {
	stuck := map[*worker]bool{}
	note := func(c *call) {
		if c.caller == nil {
			return
		}
		for _, f := range c.caller.blocked {
			if f.worker.pool == p && f.worker.flight == f && !f.worker.down {
				stuck[f.worker] = true
			}
		}
	}
	note(another)
	if len(stuck) == 0 {
		return false
	}
	if s := another.sequence; s != nil && stuck[s.worker] {
		return true
	}
	for _, c := range p.waiting.Entries() {
		note(c)
	}
	return len(stuck) == p.size
}
