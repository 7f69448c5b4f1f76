package worker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/backends/worker/internal/process"
	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
)

const (
	// fitsBuffer is a size that an empty socket takes without blocking, on any system.
	fitsBuffer = 4 << 10
	// maxBacklog bounds the responses that a caller has not read. Making the model wait would harm its other callers.
	maxBacklog = 256 << 20
	// minGrace is the least time that an execution may go on for nobody.
	minGrace = 2 * time.Second
	// finalizeTimeout is how long a model has to end by itself.
	finalizeTimeout = 10 * time.Second
)

// worker is one process of a pool, from when it has loaded the model until it ends.
type worker struct {
	*child
	instance
	pool  *pool
	alarm chan struct{}  // says that its time may be up sooner
	tasks sync.WaitGroup // what writes to it; added to only before it is down, or by its reader

	// Guarded by the pool.
	down      bool
	flight    *flight           // the execution under way
	calls     map[uint64]*call  // those with a caller who waits for a response
	abandoned map[uint64]string // the owners of those whose callers have left, until the model has answered
	lastID    uint64
	progress  time.Time
	jobs      map[uint64]*job
	sequences int
}

// flight is one call of execute.
type flight struct {
	worker   *worker
	calls    []*call
	firstID  uint64
	begun    time.Time
	deserted time.Time // when a caller last left without an answer
	unsent   bool
}

// board starts a flight. The pool's lock is held, and send is owed.
func (w *worker) board(calls []*call) *flight {
	f := &flight{worker: w, calls: calls, firstID: w.lastID + 1, begun: time.Now()}
	w.flight = f
	w.progress = f.begun
	for _, c := range calls {
		w.lastID++
		c.flight, c.id, w.calls[w.lastID] = f, w.lastID, c
	}
	w.tasks.Add(1)
	return f
}

// send writes a small batch on the goroutine at hand, which spares a hand-off, and never blocks that.
func (f *flight) send() {
	var batch wire.Buffer
	for i, c := range f.calls {
		m := wire.Message{Kind: wire.Request, ID: f.firstID + uint64(i), Meta: c.meta, Tensors: c.tensors}
		if i == len(f.calls)-1 {
			m.Flags = wire.Final
		}
		batch.Add(m)
		if !c.resent && !c.alone {
			c.label.RecordQueueWait(c.ctx, f.begun.Sub(c.arrival.Time))
		}
	}
	flush := func() {
		defer f.worker.tasks.Done()
		f.unsent = batch.Flush(f.worker.Work) != nil // read only once the tasks have ended
	}
	if batch.Len() <= fitsBuffer {
		flush()
	} else {
		go flush()
	}
}

// abandon tells the model that nobody waits for a call, unless it has answered. The pool's lock is held.
func (w *worker) abandon(c *call) {
	if w.calls[c.id] != c {
		return
	}
	delete(w.calls, c.id)
	if !w.down {
		w.abandoned[c.id] = c.owner
		c.flight.deserted = time.Now()
		notify(w.alarm)
		id := c.id
		w.tasks.Go(func() { w.tell(wire.Message{Kind: wire.Cancel, ID: id}) })
	}
}

// run serves until the process ends, and returns why it did, or nil if the pool has closed.
func (w *worker) run() (cause error) {
	var readErr error
	read := make(chan struct{})
	go func() {
		defer close(read)
		readErr = w.read()
	}()
	hung := w.watch(read)
	w.pool.mu.Lock()
	w.dismiss()
	w.pool.mu.Unlock()
	switch {
	case hung != nil:
		cause = hung
	case w.pool.closing.Err() != nil:
		w.tasks.Go(func() { _ = wire.Write(w.Work, wire.Message{Kind: wire.Stop}) }) // if that fails, it has ended
		w.await(finalizeTimeout)
	default:
		<-read
		cause = fmt.Errorf("its %s process ended (%s), and is started again", w.pool.language, w.end(readErr))
	}
	w.Kill()
	<-read
	w.cancelJobs()
	w.tasks.Wait()
	w.Close()
	w.settle(cause, hung == nil && process.Unread(readErr))
	return cause
}

// watch returns when the stream ends or the pool closes, or with an error when the worker hangs.
func (w *worker) watch(read <-chan struct{}) error {
	timer := time.NewTimer(w.pool.hang)
	defer timer.Stop()
	for {
		select {
		case <-read:
			return nil
		case <-w.pool.closing.Done():
			return nil
		case <-timer.C:
		case <-w.alarm:
		}
		left, limit := w.timeLeft()
		if left <= 0 {
			return dag.Errorf(dag.Timeout, "its %s process gave no response for %s, and is started again", w.pool.language, limit.Round(time.Millisecond))
		}
		timer.Reset(left)
	}
}

// timeLeft returns how much longer the worker may stay silent, and the limit that applies.
func (w *worker) timeLeft() (left, limit time.Duration) {
	p := w.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.flight == nil && len(w.calls) == 0 {
		return p.hang, p.hang
	}
	left = p.hang - time.Since(w.progress)
	limit = p.hang
	// An execution that all its callers have left only holds up the queue. It gets as long as a restart would take,
	// and twice what the model has ever needed.
	if f := w.flight; f != nil && !f.deserted.IsZero() && len(w.calls) == 0 && w.sequences == 0 {
		grace := max(minGrace, w.startup, 2*p.longest)
		if sooner := grace - min(time.Since(f.deserted), time.Since(w.progress)); sooner < left {
			left = sooner
			limit = grace
		}
	}
	if left <= 0 {
		w.dismiss() // before it can be given another batch
	}
	return left, limit
}

// dismiss takes the worker out of the pool, whose lock is held.
func (w *worker) dismiss() {
	w.down, w.pool.workers = true, slices.DeleteFunc(w.pool.workers, func(other *worker) bool { return other == w })
}

// settle fails the calls of a worker that has ended. Those that it cannot have seen go back into the queue, once.
func (w *worker) settle(cause error, unread bool) {
	p := w.pool
	p.mu.Lock()
	if f := w.flight; f != nil && (unread || f.unsent) {
		for _, c := range f.calls {
			if w.calls[c.id] == c && !c.resent && c.sequence == nil {
				delete(w.calls, c.id)
				c.flight = nil
				c.resent = true
				p.waiting.Add(c) // at the place that it had
			}
		}
	}
	for _, c := range w.calls {
		c.end(cause)
	}
	clear(w.calls)
	p.loseSequences(w)
	p.unlockAndDispatch()
}

func (w *worker) read() error {
	for {
		m, err := w.in.Read()
		if err != nil {
			return err
		}
		switch m.Kind {
		case wire.Done:
			w.land()
		case wire.Response:
			w.deliver(m)
		case wire.Call:
			if !w.startJob(m) {
				w.attend(w.name, m)
			}
		case wire.Abandon:
			w.cancelJob(m.ID)
		default:
			w.attend(w.name, m)
		}
	}
}

// land ends the flight, and starts the next.
func (w *worker) land() {
	p := w.pool
	p.mu.Lock()
	f := w.flight
	if f == nil {
		p.mu.Unlock()
		return
	}
	w.flight = nil
	w.progress = time.Now()
	execution := dag.Execution{Took: w.progress.Sub(f.begun)}
	p.longest = max(p.longest, execution.Took)
	p.unlockAndDispatch()
	for _, c := range f.calls {
		execution.Rows += c.size
	}
	f.calls[0].label.RecordExecution(context.Background(), execution)
}

func (w *worker) deliver(m wire.Message) {
	p := w.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	// What other threads send says nothing of an execution that hangs.
	if w.flight == nil || m.ID >= w.flight.firstID {
		w.progress = time.Now()
	}
	final := m.Flags&wire.Final != 0 || !p.model.decoupled()
	if final {
		defer delete(w.abandoned, m.ID)
	}
	c := w.calls[m.ID]
	if c == nil {
		return
	}
	const overhead = 256
	if c.backlog > maxBacklog {
		w.abandon(c)
		c.end(dag.Errorf(dag.TooLarge, "the model is more than %d bytes of responses ahead of their reader", maxBacklog))
		return
	}
	c.replies = append(c.replies, m)
	c.backlog = c.backlog + m.Size + overhead
	if final {
		delete(w.calls, m.ID)
		c.ended = true
	}
	notify(c.wake)
}
