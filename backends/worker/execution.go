package worker

import (
	"context"
	"time"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
)

const (
	// maxInlineWrite is a size that an empty socket takes without blocking, on any system.
	maxInlineWrite = 4 << 10
	// replyOverhead is what a response takes beyond its own bytes.
	replyOverhead = 256
)

// execution is one call of the model's execute, on a batch of calls. A worker runs one at a time.
type execution struct {
	worker      *worker
	calls       []*call
	firstID     uint64 // the calls are numbered from here
	started     time.Time
	abandonedAt time.Time // when a caller last left without an answer
	sendFailed  bool      // read only once the worker's tasks have ended
}

// startExecution gives a worker a batch. The pool's lock is held, and the caller must call send after releasing it.
func (w *worker) startExecution(calls []*call) *execution {
	e := &execution{worker: w, calls: calls, firstID: w.lastID + 1, started: time.Now()}
	w.running = e
	w.lastProgress = e.started
	for _, c := range calls {
		w.lastID++
		c.id = w.lastID
		c.execution = e
		w.calls[c.id] = c
	}
	w.tasks.Add(1) // done by send
	return e
}

// send writes the batch to the worker, and never blocks. A small batch is written on the calling goroutine, which spares
// a hand-off.
func (e *execution) send() {
	var batch wire.Buffer
	for i, c := range e.calls {
		m := wire.Message{Kind: wire.Request, ID: e.firstID + uint64(i), Meta: c.meta, Tensors: c.tensors}
		if i == len(e.calls)-1 {
			m.Flags = wire.Final
		}
		batch.Add(m)
		if !c.resent && !c.isolated {
			c.metrics.RecordQueueWait(c.ctx, e.started.Sub(c.arrival.Time))
		}
	}
	flush := func() {
		defer e.worker.tasks.Done()
		e.sendFailed = batch.Flush(e.worker.Work) != nil
	}
	if batch.Len() <= maxInlineWrite {
		flush()
	} else {
		go flush()
	}
}

// finishExecution frees the worker for its next batch, once execute has returned.
func (w *worker) finishExecution() {
	p := w.pool
	p.mu.Lock()
	e := w.running
	if e == nil {
		p.mu.Unlock()
		return
	}
	w.running = nil
	w.lastProgress = time.Now()
	took := w.lastProgress.Sub(e.started)
	p.longestExecution = max(p.longestExecution, took)
	p.unlockAndDispatch()

	rows := 0
	for _, c := range e.calls {
		rows += c.batchSize
	}
	e.calls[0].metrics.RecordExecution(context.Background(), dag.Execution{Rows: rows, Took: took})
}

// deliver passes a response to its call, unless the caller has left.
func (w *worker) deliver(m wire.Message) {
	p := w.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	// A response to an earlier execution comes from another thread, and does not show that the running one is alive.
	if w.running == nil || m.ID >= w.running.firstID {
		w.lastProgress = time.Now()
	}
	final := m.Flags&wire.Final != 0 || !p.model.decoupled()
	if final {
		defer delete(w.abandoned, m.ID) // deferred, since the call may yet be abandoned below
	}

	c := w.calls[m.ID]
	if c == nil {
		return
	}
	// Making the model wait for a slow reader would harm its other callers.
	if err := memory.ChargeNow(c.ctx, m.Size+replyOverhead); err != nil {
		w.abandon(c)
		c.end(err)
		return
	}
	c.replies = append(c.replies, m)
	c.backlog += m.Size + replyOverhead
	if final {
		delete(w.calls, m.ID)
		c.ended = true
	}
	notify(c.wake)
}

// abandon tells the model that nobody waits for a call, unless the model has answered it. The pool's lock is held.
func (w *worker) abandon(c *call) {
	if w.calls[c.id] != c {
		return
	}
	delete(w.calls, c.id)
	if w.down {
		return
	}
	w.abandoned[c.id] = c.owner
	c.execution.abandonedAt = time.Now()
	notify(w.recheckDeadline)
	id := c.id
	w.tasks.Go(func() { w.writeSide(wire.Message{Kind: wire.Cancel, ID: id}) })
}
