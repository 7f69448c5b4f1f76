package rowfile

import (
	"iter"
	"sync"
)

// A recordQueue gathers the records of the next batch, while the batches before it run.
//
// A batch is taken once it is full, or while the reader waits for input: a line that comes alone down a pipe is
// answered at once. Handing over each record by itself would take longer than a cheap model does.
type recordQueue struct {
	mu      sync.Mutex
	changed sync.Cond

	batch []record
	size  int // in bytes
	// isFull says that the batch takes no more records.
	isFull, readerWaits, isClosed bool
}

func newRecordQueue() *recordQueue {
	q := new(recordQueue)
	q.changed.L = &q.mu
	return q
}

// push waits for room, and returns false if the queue is closed first. A record that needs its own request is a batch by itself.
func (q *recordQueue) push(r record) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.batch) > 0 && (r.needsOwnRequest() || q.size+r.size > batchBytes) {
		q.markFull()
	}
	for q.isFull && !q.isClosed {
		q.changed.Wait()
	}
	if q.isClosed {
		return false
	}

	q.batch = append(q.batch, r)
	q.size += r.size
	if r.needsOwnRequest() || len(q.batch) == batchRecords {
		q.markFull()
	}
	return true
}

func (q *recordQueue) markFull() {
	q.isFull = true
	q.changed.Broadcast()
}

// setReaderWaits says whether the next record may be long in coming.
func (q *recordQueue) setReaderWaits(waits bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.readerWaits = waits
	if waits && len(q.batch) > 0 {
		q.changed.Broadcast()
	}
}

// close refuses further records. Those that the queue has make its last batch.
func (q *recordQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.isClosed = true
	q.changed.Broadcast()
}

// take waits for a batch, which is empty only at the end.
func (q *recordQueue) take() []record {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.isFull && !q.isClosed && (!q.readerWaits || len(q.batch) == 0) {
		q.changed.Wait()
	}
	batch := q.batch
	q.batch = make([]record, 0, len(batch))
	q.size = 0
	q.isFull = false
	q.changed.Broadcast()
	return batch
}

// batches returns the batches in order.
func (q *recordQueue) batches() iter.Seq[[]record] {
	return func(yield func([]record) bool) {
		for batch := q.take(); len(batch) > 0 && yield(batch); {
			batch = q.take()
		}
	}
}
