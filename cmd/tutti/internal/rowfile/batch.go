package rowfile

import (
	"context"
	"iter"

	"golang.org/x/sync/semaphore"
)

// byteLimit bounds the bytes of the records that wait for a batch. A larger record takes all of it.
type byteLimit struct {
	bytes *semaphore.Weighted
	size  int
}

func newByteLimit(size int) byteLimit {
	return byteLimit{bytes: semaphore.NewWeighted(int64(size)), size: size}
}

func (l byteLimit) acquire(ctx context.Context, size int) bool {
	return l.bytes.Acquire(ctx, int64(min(size, l.size))) == nil
}

func (l byteLimit) release(size int) { l.bytes.Release(int64(min(size, l.size))) }

// recordQueue holds the records that are read and not yet in a batch. It is bounded in count and in bytes.
type recordQueue struct {
	records chan record
	limit   byteLimit
}

func newRecordQueue() recordQueue {
	return recordQueue{records: make(chan record, batchRecords), limit: newByteLimit(batchBytes)}
}

// push waits for room, and returns false if ctx ends first.
func (q recordQueue) push(ctx context.Context, r record) bool {
	if !q.limit.acquire(ctx, r.size) {
		return false
	}
	select {
	case q.records <- r:
		return true
	case <-ctx.Done():
		return false
	}
}

// pop waits for a record, and returns false if the queue is closed or ctx ends.
func (q recordQueue) pop(ctx context.Context) (record, bool) {
	select {
	case r, ok := <-q.records:
		q.limit.release(r.size)
		return r, ok
	case <-ctx.Done():
		return record{}, false
	}
}

// batches groups the records that have arrived, and never waits for more: a line that comes alone down a pipe is
// answered at once. A record that needs its own request is a batch by itself.
func (q recordQueue) batches(ctx context.Context) iter.Seq[[]record] {
	return func(yield func([]record) bool) {
		var batch []record
		size := 0
		flush := func() bool {
			full := batch
			batch = nil
			size = 0
			return len(full) == 0 || yield(full)
		}
		for {
			r, ok := q.pop(ctx)
			if !ok {
				break
			}
			startsBatch := r.needsOwnRequest() || size+r.size > batchBytes
			if startsBatch && !flush() {
				return
			}
			batch = append(batch, r)
			size += r.size
			endsBatch := r.needsOwnRequest() || len(batch) == batchRecords || len(q.records) == 0
			if endsBatch && !flush() {
				return
			}
		}
		if ctx.Err() == nil {
			flush()
		}
	}
}
