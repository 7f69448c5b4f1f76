package decode

import (
	"context"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/waitlist"
)

// A Job is one answer to generate.
type Job struct {
	Prompt   []int32
	Sampling Sampling
	// MaxTokens is the most tokens before Ends ends the answer.
	MaxTokens int
	// Ends is given each new token, and returns why the answer ends with it, or else an empty string.
	// Ends must end every answer, and must not block.
	Ends func(id int32) (reason string, err error)
}

// Progress is how far a job has come.
type Progress struct {
	// IDs are all the tokens so far. They do not change.
	IDs []int32
	// Reason, from Job.Ends, or Err is set when the job has ended.
	Reason string
	Err    error
	// The times at which the job left the queue, got its first token and got its latest.
	Started, First, Last time.Time
}

// Ended reports whether no more tokens will come.
func (p Progress) Ended() bool { return p.Reason != "" || p.Err != nil }

// A Call is the jobs of one caller.
type Call struct {
	scheduler *Scheduler
	ctx       context.Context
	cancel    context.CancelFunc
	changed   chan struct{}
	metrics   *dag.Metrics
	arrival   waitlist.Arrival

	// Guarded by the scheduler.
	rows   []row
	active int // how many of them have left the queue and not ended
}

// isBulk reports whether a call has several jobs, or a low priority.
func (c *Call) isBulk() bool { return len(c.rows) > 1 || c.arrival.Priority < 0 }

// Changed has a value when some job has made progress since the last value was taken.
func (c *Call) Changed() <-chan struct{} { return c.changed }

// Progress fills in the progress of each job.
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
	c.scheduler.dispatch()
}

func (c *Call) notify() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// row is a job on its way through the scheduler.
type row struct {
	Job
	call     *Call
	progress Progress // guarded by the scheduler

	// These belong to the goroutine that reads the prompt, and then to the loop.
	sampler   sampler
	state     State
	nextToken int32 // what the next decoding step is given
}

// Arrival implements waitlist.Entry.
func (r *row) Arrival() waitlist.Arrival { return r.call.arrival }

// Work implements waitlist.Entry. An answer's length is not known yet, so each counts as much as 64 tokens of a prompt.
func (r *row) Work() int { return 1 + len(r.Prompt)/64 }

func (r *row) freeState() {
	if r.state != nil {
		r.state.Free()
		r.state = nil
	}
}
