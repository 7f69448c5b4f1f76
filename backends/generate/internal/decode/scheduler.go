package decode

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

// Limits bound a Scheduler.
type Limits struct {
	// Seats is the most rows that have a cache at once.
	Seats int
	// Queue is the number of waiting rows at which a call is refused.
	Queue int
}

// A Scheduler decodes the rows of all callers together.
//
// A row waits for a seat, has its prompt read on a goroutine of its own, and joins the batch between two tokens.
// One goroutine advances the batch, and lives only while that has rows. It never waits for a caller.
type Scheduler struct {
	model  Model
	cores  Cores
	limits Limits
	active sync.WaitGroup

	mu       sync.Mutex
	calls    []*Call // that have waiting rows, oldest first
	waiting  int
	seated   int
	joining  []*row
	decoding bool
}

// NewScheduler returns a scheduler that runs the model only within turns.
func NewScheduler(model Model, cores Cores, limits Limits) *Scheduler {
	return &Scheduler{model: model, cores: cores, limits: limits}
}

// Wait returns once the model is idle. Every call must have been closed.
func (s *Scheduler) Wait() { s.active.Wait() }

// A Job is one answer to generate.
type Job struct {
	Prompt   []int32
	Sampling Sampling
	// Ends is given each new token, and returns why the answer ends with it, or else an empty string.
	// It must end every answer, and must not block.
	Ends func(id int32) (reason string, err error)
}

// Progress is how far a job has come.
type Progress struct {
	// IDs are all the tokens so far. They do not change.
	IDs []int32
	// Reason, from Job.Ends, or Err is set when the job has ended.
	Reason string
	Err    error
	// The times at which it got its seat, its first token and its latest.
	Seated, First, Last time.Time
}

// Ended reports whether no more will come.
func (p Progress) Ended() bool { return p.Reason != "" || p.Err != nil }

type row struct {
	Job
	call     *Call
	progress Progress // guarded by the scheduler

	// Of the goroutine that has the row.
	sampler sampler
	state   State
	next    int32
}

func (r *row) dropState() {
	if r.state != nil {
		r.state.Free()
		r.state = nil
	}
}

// A Call is the jobs of one caller.
type Call struct {
	scheduler *Scheduler
	ctx       context.Context
	cancel    context.CancelFunc
	changed   chan struct{}
	label     *dag.Metrics
	priority  int

	// Guarded by the scheduler.
	rows    []row
	started int // rows before this one have had a seat
	seated  int
}

// Submit queues the jobs of a request. They stop at their next token when ctx ends or the call is closed, which it must be.
func (s *Scheduler) Submit(ctx context.Context, req *dag.Request, jobs []Job) (*Call, error) {
	c := &Call{scheduler: s, changed: make(chan struct{}, 1), label: req.Scope.Metrics, priority: req.Caller.Priority, rows: make([]row, len(jobs))}
	for i, job := range jobs {
		c.rows[i] = row{Job: job, call: c}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting >= s.limits.Queue && !req.Caller.Admitted {
		return nil, dag.Errorf(dag.Overloaded, "its queue is full, with %d rows waiting: try again later", s.waiting)
	}
	c.ctx, c.cancel = context.WithCancel(ctx)
	s.calls = append(s.calls, c)
	s.waiting = s.waiting + len(jobs)
	s.seat()
	return c, nil
}

// Changed has a value when some job has made progress since the last one was taken.
func (c *Call) Changed() <-chan struct{} { return c.changed }

// Progress fills in that of each job.
func (c *Call) Progress(jobs []Progress) {
	c.scheduler.mu.Lock()
	defer c.scheduler.mu.Unlock()
	for i := range c.rows {
		jobs[i] = c.rows[i].progress
	}
}

// Close gives up the jobs that have not ended.
func (c *Call) Close() {
	c.cancel()
	c.scheduler.mu.Lock()
	defer c.scheduler.mu.Unlock()
	c.scheduler.seat()
}

func (c *Call) notify() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// seat gives each free seat to the call that has the fewest, among those of the highest priority. No call gets more
// than three quarters, so that a large one leaves room for others to start at once. The lock is held.
func (s *Scheduler) seat() {
	for {
		s.calls = slices.DeleteFunc(s.calls, func(c *Call) bool {
			if c.ctx.Err() != nil {
				s.waiting -= len(c.rows) - c.started
				c.started = len(c.rows)
			}
			return c.started == len(c.rows)
		})
		var c *Call
		for _, other := range s.calls {
			if other.seated < s.limits.Seats-s.limits.Seats/4 &&
				(c == nil || other.priority > c.priority || other.priority == c.priority && other.seated < c.seated) {
				c = other
			}
		}
		if c == nil || s.seated == s.limits.Seats {
			return
		}
		r := &c.rows[c.started]
		c.started, c.seated, s.seated, s.waiting = c.started+1, c.seated+1, s.seated+1, s.waiting-1
		r.progress.Seated = time.Now()
		s.active.Go(func() { s.start(r) })
	}
}

// start reads a row's prompt, and passes the row on to the batch.
func (s *Scheduler) start(r *row) {
	r.sampler = newSampler(r.Sampling)
	err := s.cores.Turn(r.call.ctx, func(ctx context.Context, wide bool) (err error) {
		defer dag.Recover(&err)
		r.next, r.state, err = s.model.Start(ctx, r.Prompt, wide)
		return err
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		r.progress.Err = err
		s.unseat(r)
		return
	}
	s.joining = append(s.joining, r)
	if !s.decoding {
		s.decoding = true
		s.active.Go((&loop{Scheduler: s}).run)
	}
}

// unseat passes on the seat of a row that has ended. The lock is held.
func (s *Scheduler) unseat(r *row) {
	r.dropState()
	r.call.seated--
	s.seated--
	r.call.notify()
	s.seat()
}
