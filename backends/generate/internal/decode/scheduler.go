package decode

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/dag/waitlist"
)

// Limits bound a Scheduler.
type Limits struct {
	// MaxActive is the most rows that are active at once. Each of them has a key-value cache.
	MaxActive int
	// MaxQueue is the number of waiting rows at which a call is refused.
	MaxQueue int
	// TokenBytes is what a token of a key-value cache takes of the host's memory.
	TokenBytes int
}

// A Scheduler decodes the rows of all callers together.
//
// A row waits until it may be active, has its prompt read on a goroutine of its own, and joins the batch between two
// tokens. One goroutine, the loop, advances the batch, and lives only while that has rows. It never waits for a caller.
type Scheduler struct {
	model      Model
	cores      Cores
	maxActive  int
	tokenBytes int
	goroutines sync.WaitGroup

	mu       sync.Mutex
	waiting  waitlist.List[*row]
	cache    memory.Shared
	active   []*row // the rows that have left the queue and not ended
	bulk     int    // how many of those belong to bulk calls
	joining  []*row // the rows whose prompts have been read, until the loop takes them
	decoding bool   // the loop is running
}

// NewScheduler returns a scheduler that runs the model only on a core that it has been given.
func NewScheduler(model Model, cores Cores, limits Limits) *Scheduler {
	return &Scheduler{
		model:      model,
		cores:      cores,
		maxActive:  limits.MaxActive,
		tokenBytes: limits.TokenBytes,
		waiting:    waitlist.List[*row]{Limit: limits.MaxQueue, Unit: "rows"},
	}
}

// Wait returns once the model is idle. Every call must have been closed.
func (s *Scheduler) Wait() { s.goroutines.Wait() }

// Submit queues the jobs of a request, and returns a call that must be closed.
// The jobs stop at their next token when that happens, or when ctx ends.
func (s *Scheduler) Submit(ctx context.Context, req *dag.Request, jobs []Job) (*Call, error) {
	c := &Call{
		scheduler: s,
		changed:   make(chan struct{}, 1),
		metrics:   req.Scope.Metrics,
		arrival:   waitlist.Arrival{Time: time.Now(), Priority: req.Caller.Priority},
		rows:      make([]row, len(jobs)),
	}
	for i, job := range jobs {
		c.rows[i] = row{Job: job, call: c}
		c.arrival.Size += c.rows[i].Work()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.waiting.Admit(c.arrival, req.Caller.Admitted); err != nil {
		return nil, err
	}
	c.ctx, c.cancel = context.WithCancel(ctx)
	for i := range c.rows {
		s.waiting.Add(&c.rows[i])
	}
	s.dispatch()
	return c, nil
}

// dispatch drops the waiting rows whose callers have left, and makes others active while there is room.
// The lock is held.
func (s *Scheduler) dispatch() {
	s.waiting.Remove(func(r *row) bool { return r.call.ctx.Err() != nil })
	for len(s.active) < s.maxActive {
		r := s.nextRow()
		if r == nil || !s.growCache(r) {
			return
		}
		s.waiting.Take(r)
		s.active = append(s.active, r)
		s.countActive(r.call, 1)
		r.progress.Started = time.Now()
		s.goroutines.Go(func() { s.readPrompt(r) })
	}
}

// countActive adds to the number of a call's active rows. The lock is held.
func (s *Scheduler) countActive(c *Call, rows int) {
	c.active += rows
	if c.isBulk() {
		s.bulk += rows
	}
}

// nextRow returns the waiting row to make active, or nil if none may be.
//
// The row that is due first sets the lowest priority that counts. Among the calls of at least that priority, the one
// with the fewest active rows wins. No call gets more than three quarters of the places, and all bulk calls together no
// more than seven eighths, so that they leave room for others to start at once.
func (s *Scheduler) nextRow() (next *row) {
	perCall := s.maxActive - s.maxActive/4
	roomForBulk := s.bulk < s.maxActive-s.maxActive/8
	var lowestPriority int
	for r := range s.waiting.All() {
		c := r.call
		if c.active >= perCall || c.isBulk() && !roomForBulk {
			continue
		}
		if next == nil {
			lowestPriority = c.arrival.Priority
		} else if c.arrival.Priority < lowestPriority || c.active >= next.call.active {
			continue
		}
		next = r
		if c.active == 0 {
			break
		}
	}
	return next
}

// readPrompt has the model read a row's prompt, and passes the row on to the loop.
func (s *Scheduler) readPrompt(r *row) {
	r.sampler = newSampler(r.Sampling)
	err := s.cores.Do(r.call.ctx, r.call.arrival, func(ctx context.Context, wide bool) (err error) {
		defer dag.Recover(&err)
		r.nextToken, r.state, err = s.model.Start(ctx, r.Prompt, wide)
		return err
	})

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.finish(r, "", err)
		return
	}
	s.joining = append(s.joining, r)
	if !s.decoding {
		s.decoding = true
		s.goroutines.Go((&loop{Scheduler: s}).run)
	}
}

// finish ends an active row for a reason or with an error, and gives its place to the next. The lock is held.
func (s *Scheduler) finish(r *row, reason string, err error) {
	r.progress.Reason = reason
	r.progress.Err = err
	r.freeState()
	s.active = slices.DeleteFunc(s.active, func(other *row) bool { return other == r })
	s.cache.Shrink(s.cacheBytes(s.active))
	s.countActive(r.call, -1)
	r.call.notify()
	s.dispatch()
}
