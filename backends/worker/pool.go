package worker

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/waitlist"
)

const (
	firstBackoff = 200 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// healthyUptime is how long a worker that was given no call must last for its successor to start at once.
	healthyUptime = 10 * time.Second
)

// pool keeps a worker running for each instance of a model, and has the queue of the calls that wait for them.
type pool struct {
	policy
	model       *Model
	factory     *processFactory
	size        int // the number of instances
	hangTimeout time.Duration

	closing     context.Context
	stop        context.CancelFunc
	supervisors sync.WaitGroup

	// mu also guards the state of the pool's workers, calls, executions, subcalls and sequences.
	mu               sync.Mutex
	workers          []*worker // the ones that are up
	restartErrors    []error   // by instance: why its worker could not be started again, or nil
	waiting          waitlist.List[*call]
	delayTimer       *time.Timer          // dispatches a batch that has waited maxDelay for more calls
	longestExecution time.Duration        // among those that have returned
	sequences        map[string]*sequence // by the id that the model is told
	// separateOwners says that the model calls sequences of other models, so that an execution must have one owner.
	separateOwners bool
}

// openPool returns once every instance has loaded the model.
func openPool(ctx context.Context, m *Model, policy policy) (*pool, error) {
	factory, err := newProcessFactory(ctx, m)
	if err != nil {
		return nil, err
	}
	instances := instancesOf(m.Config)
	processes, err := factory.startAll(ctx, instances)
	if err != nil {
		return nil, err
	}

	p := &pool{
		policy:        policy,
		model:         m,
		factory:       factory,
		size:          len(instances),
		hangTimeout:   cmp.Or(m.HangTimeout, defaultHangTimeout),
		restartErrors: make([]error, len(instances)),
		waiting:       policy.newWaitList(),
		sequences:     map[string]*sequence{},
	}
	p.closing, p.stop = context.WithCancel(context.Background())
	for i, inst := range instances {
		w := p.addWorker(i, inst, processes[i])
		p.supervisors.Go(func() { p.supervise(i, w) })
	}
	return p, nil
}

// Close has each instance finalize, and ends its process.
func (p *pool) Close() error {
	p.stop()
	p.supervisors.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.delayTimer != nil {
		p.delayTimer.Stop()
	}
	return nil
}

// addWorker makes a loaded process the worker of the instance at an index, and gives it any calls that wait.
func (p *pool) addWorker(index int, inst instance, process *modelProcess) *worker {
	w := &worker{
		modelProcess:    process,
		instance:        inst,
		pool:            p,
		recheckDeadline: make(chan struct{}, 1),
		calls:           map[uint64]*call{},
		abandoned:       map[uint64]string{},
		subcalls:        map[uint64]*subcall{},
	}
	p.mu.Lock()
	p.workers = append(p.workers, w)
	p.restartErrors[index] = nil
	p.unlockAndDispatch()
	return w
}

// supervise runs one worker after another for an instance, until the pool closes.
func (p *pool) supervise(index int, w *worker) {
	var backoff time.Duration
	inst := w.instance
	startupAnswers := w.startupAnswers
	for {
		started := time.Now()
		cause := w.run()
		if cause == nil {
			return
		}
		slog.Warn("a worker is lost", "instance", inst.name, "pid", w.ID(), "cause", cause)
		if w.lastID > 0 || time.Since(started) > healthyUptime {
			backoff = 0
		}

		w = nil
		for w == nil {
			select {
			case <-p.closing.Done():
				return
			case <-time.After(backoff):
			}
			w = p.restart(index, inst, startupAnswers)
			backoff = min(max(firstBackoff, 2*backoff), maxBackoff)
		}
	}
}

// restart tries once to replace a lost worker, and returns nil if that fails.
func (p *pool) restart(index int, inst instance, startupAnswers answerLog) *worker {
	process, _, err := p.factory.start(p.closing, inst, actionServe, startupAnswers)
	if err == nil {
		return p.addWorker(index, inst, process)
	}
	if p.closing.Err() == nil {
		slog.Error("a worker cannot be started again", "instance", inst.name, "cause", err)
		p.recordRestartError(index, err)
	}
	return nil
}

// recordRestartError also fails the waiting calls, if no instance is left that might run them.
func (p *pool) recordRestartError(index int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.restartErrors[index] = err
	if unavailable := p.unavailable(); unavailable != nil {
		p.waiting.Remove(func(c *call) bool {
			c.end(unavailable)
			return true
		})
	}
}

// unavailable returns an error if no worker is up, and each has failed to start again. The pool's lock is held.
func (p *pool) unavailable() error {
	if len(p.workers) > 0 || slices.Contains(p.restartErrors, nil) {
		return nil
	}
	return dag.Errorf(dag.Unavailable, "the model has crashed and does not load again: the log has the cause")
}
