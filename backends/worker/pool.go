package worker

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/waitlist"
)

const (
	firstBackoff = 200 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// steady is how long a worker that has answered nothing must last for its successor to start at once.
	steady = 10 * time.Second
)

// pool keeps a worker running for each instance of a model.
type pool struct {
	*launcher
	policy
	size int
	hang time.Duration

	closing     context.Context
	stop        context.CancelFunc
	supervisors sync.WaitGroup

	// mu also guards the state of the pool's workers, calls, flights, jobs and sequences.
	mu        sync.Mutex
	workers   []*worker // those that are up
	failures  []error   // by instance: why it could not be started again
	waiting   waitlist.List[*call]
	delay     *time.Timer
	longest   time.Duration        // of the executions that have returned
	sequences map[string]*sequence // by the id that the model is told
	// ownersApart says that the model calls sequences of other models, so that an execution must have one owner.
	ownersApart bool
}

func openPool(ctx context.Context, m *Model, policy policy) (*pool, error) {
	l, err := newLauncher(ctx, m)
	if err != nil {
		return nil, err
	}
	places := instances(m.Config)
	children := make([]*child, len(places))
	group, ctx := errgroup.WithContext(ctx)
	for i, at := range places {
		group.Go(func() (err error) {
			children[i], _, err = l.launch(ctx, at, "", nil)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		for _, c := range children {
			if c != nil {
				c.Close()
			}
		}
		return nil, err
	}
	p := &pool{
		launcher: l, policy: policy, size: len(places), hang: cmp.Or(m.HangTimeout, defaultHangTimeout),
		failures: make([]error, len(places)), sequences: map[string]*sequence{},
		waiting: waitlist.List[*call]{Limit: policy.maxQueue, Unit: "requests", Strict: policy.strict},
	}
	p.closing, p.stop = context.WithCancel(context.Background())
	for i, at := range places {
		w := p.enlist(i, at, children[i])
		p.supervisors.Go(func() { p.supervise(i, w) })
	}
	return p, nil
}

// Close has each model finalize, and ends its processes.
func (p *pool) Close() error {
	p.stop()
	p.supervisors.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.delay != nil {
		p.delay.Stop()
	}
	return nil
}

func (p *pool) enlist(i int, at instance, c *child) *worker {
	w := &worker{child: c, instance: at, pool: p, calls: map[uint64]*call{}, jobs: map[uint64]*job{}, alarm: make(chan struct{}, 1)}
	w.abandoned = map[uint64]string{}
	p.mu.Lock()
	p.workers = append(p.workers, w)
	p.failures[i] = nil
	p.unlockAndDispatch()
	return w
}

// supervise runs one worker after another for an instance, until the pool closes.
func (p *pool) supervise(i int, w *worker) {
	var backoff time.Duration
	at := w.instance
	told := w.told
	for {
		begun := time.Now()
		cause := w.run()
		if cause == nil {
			return
		}
		slog.Warn("a worker is lost", "instance", at.name, "pid", w.ID(), "cause", cause)
		if w.lastID > 0 || time.Since(begun) > steady {
			backoff = 0
		}
		for w = nil; w == nil; backoff = min(max(firstBackoff, 2*backoff), maxBackoff) {
			select {
			case <-p.closing.Done():
				return
			case <-time.After(backoff):
			}
			if c, _, err := p.launch(p.closing, at, "", told); err == nil {
				w = p.enlist(i, at, c)
			} else if p.closing.Err() == nil {
				slog.Error("a worker cannot be started again", "instance", at.name, "cause", err)
				p.noteFailure(i, err)
			}
		}
	}
}

func (p *pool) noteFailure(i int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failures[i] = err
	if down := p.down(); down != nil {
		p.waiting.Remove(func(c *call) bool {
			c.end(down)
			return true
		})
	}
}

// down returns an error if no worker is up or on its first try to be.
func (p *pool) down() error {
	if len(p.workers) > 0 || slices.Contains(p.failures, nil) {
		return nil
	}
	return dag.Errorf(dag.Unavailable, "the model has crashed and does not load again: the log has the cause")
}
