package worker

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/backends/worker/internal/process"
	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
)

const (
	// minGrace is the least time that an execution may go on after all its callers have left.
	minGrace = 2 * time.Second
	// finalizeTimeout is how long a model has to end by itself.
	finalizeTimeout = 10 * time.Second
)

// worker is one process of a pool, from when it has loaded the model until it ends.
type worker struct {
	*modelProcess
	instance instance
	pool     *pool
	// recheckDeadline signals that timeLeft may have become shorter.
	recheckDeadline chan struct{}
	// tasks counts the goroutines that write to the process. Once the worker is down, only its reader may add to it.
	tasks sync.WaitGroup

	// Guarded by pool.mu.
	down          bool              // the worker has left the pool
	running       *execution        // nil while the worker is free
	calls         map[uint64]*call  // by id, the calls whose callers wait for a response
	abandoned     map[uint64]string // by id, the owners of the calls whose callers have left, until the model has answered
	lastID        uint64            // the id of the newest call
	lastProgress  time.Time         // the hang timeout counts from here
	subcalls      map[uint64]*subcall
	openSequences int
}

// run serves until the process ends, and returns why it did, or nil if the pool has closed.
func (w *worker) run() (cause error) {
	var readErr error
	readDone := make(chan struct{})
	go func() {
		defer close(readDone)
		readErr = w.readLoop()
	}()
	hangErr := w.watchForHang(readDone)

	w.pool.mu.Lock()
	w.leavePool()
	w.pool.mu.Unlock()
	switch {
	case hangErr != nil:
		cause = hangErr
	case w.pool.closing.Err() != nil:
		// The write fails only if the process has already ended.
		w.tasks.Go(func() { _ = wire.Write(w.Work, wire.Message{Kind: wire.Stop}) })
		w.waitOrKill(finalizeTimeout)
	default:
		<-readDone
		cause = fmt.Errorf("its %s process ended (%s), and is started again", w.pool.factory.language, w.killAndExplain(readErr))
	}

	w.Kill()
	<-readDone
	w.cancelSubcalls()
	w.tasks.Wait()
	w.Close()
	w.failOrRequeueCalls(cause, hangErr == nil && process.Unread(readErr))
	return cause
}

// readLoop handles the messages of the process, until its stream fails.
//
// The loop writes refusals and the answers about metrics itself, with the pool's lock released. That cannot deadlock:
// the thread that reads the side stream never writes to tutti, and Kill ends a write that is blocked.
func (w *worker) readLoop() error {
	for {
		m, err := w.in.Read()
		if err != nil {
			return err
		}
		switch m.Kind {
		case wire.Done:
			w.finishExecution()
		case wire.Response:
			w.deliver(m)
		case wire.Call:
			if err := w.startSubcall(m); err != nil {
				w.writeSide(errorAnswer(m.ID, err))
			}
		case wire.Abandon:
			w.cancelSubcall(m.ID)
		default:
			w.handleReport(w.instance.name, m)
		}
	}
}

// watchForHang returns nil when the stream ends or the pool closes, and an error when the worker hangs.
func (w *worker) watchForHang(readDone <-chan struct{}) error {
	timer := time.NewTimer(w.pool.hangTimeout)
	defer timer.Stop()
	for {
		select {
		case <-readDone:
			return nil
		case <-w.pool.closing.Done():
			return nil
		case <-timer.C:
		case <-w.recheckDeadline:
		}

		w.pool.mu.Lock()
		left, limit := w.timeLeft()
		if left <= 0 {
			w.leavePool() // under the same lock, before the worker can be given another batch
		}
		w.pool.mu.Unlock()
		if left <= 0 {
			return dag.Errorf(dag.Timeout, "its %s process gave no response for %s, and is started again",
				w.pool.factory.language, limit.Round(time.Millisecond))
		}
		timer.Reset(left)
	}
}

// timeLeft returns how much longer the worker may stay silent, and the limit that applies. The pool's lock is held.
func (w *worker) timeLeft() (left, limit time.Duration) {
	p := w.pool
	e := w.running
	if e == nil && len(w.calls) == 0 {
		return p.hangTimeout, p.hangTimeout
	}
	silence := time.Since(w.lastProgress)
	left = p.hangTimeout - silence

	// An execution that all its callers have left only holds up the queue. It gets as long as a restart would take,
	// and twice what the model has ever needed.
	unwanted := e != nil && !e.abandonedAt.IsZero() && len(w.calls) == 0
	if unwanted && w.openSequences == 0 {
		grace := max(minGrace, w.loadTime, 2*p.longestExecution)
		if graceLeft := grace - min(time.Since(e.abandonedAt), silence); graceLeft < left {
			return graceLeft, grace
		}
	}
	return left, p.hangTimeout
}

// leavePool keeps the worker from getting more batches. The pool's lock is held.
func (w *worker) leavePool() {
	w.down = true
	w.pool.workers = slices.DeleteFunc(w.pool.workers, func(other *worker) bool { return other == w })
}

// failOrRequeueCalls fails the calls of a worker that has ended. A call that the process cannot have seen goes back into
// the queue instead, once. Unread says that the process ended with input that it had not read.
func (w *worker) failOrRequeueCalls(cause error, unread bool) {
	p := w.pool
	p.mu.Lock()
	if e := w.running; e != nil && (unread || e.sendFailed) {
		for _, c := range e.calls {
			if w.calls[c.id] == c && !c.resent && c.sequence == nil {
				delete(w.calls, c.id)
				c.execution = nil
				c.resent = true
				p.waiting.PutBack(c)
			}
		}
	}
	for _, c := range w.calls {
		c.end(cause)
	}
	clear(w.calls)
	p.closeSequencesOn(w)
	p.unlockAndDispatch()
}
