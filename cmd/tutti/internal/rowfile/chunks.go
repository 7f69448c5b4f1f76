package rowfile

import (
	"context"
	"iter"

	"golang.org/x/sync/semaphore"
)

// budget bounds the bytes of the records that wait for a chunk. A larger record takes all of it.
type budget struct {
	bytes *semaphore.Weighted
	size  int
}

func newBudget(size int) budget { return budget{semaphore.NewWeighted(int64(size)), size} }

func (b budget) take(ctx context.Context, size int) bool {
	return b.bytes.Acquire(ctx, int64(min(size, b.size))) == nil
}

func (b budget) give(size int) { b.bytes.Release(int64(min(size, b.size))) }

func send(ctx context.Context, records chan<- record, r record) bool {
	select {
	case records <- r:
		return true
	case <-ctx.Done():
		return false
	}
}

// chunks groups the records that are there, and never waits for more: a line that comes alone down a pipe is
// answered at once. A record with a query of its own kind is a chunk by itself.
func chunks(ctx context.Context, records <-chan record, room budget) iter.Seq[[]record] {
	return func(yield func([]record) bool) {
		var chunk []record
		size := 0
		flush := func() bool {
			full := chunk
			chunk = nil
			size = 0
			return len(full) == 0 || yield(full)
		}
		for {
			select {
			case <-ctx.Done():
				return
			case r, ok := <-records:
				if !ok {
					flush()
					return
				}
				room.give(r.size)
				if (r.alone() || size+r.size > chunkBytes) && !flush() {
					return
				}
				chunk = append(chunk, r)
				size = size + r.size
				if (r.alone() || len(chunk) == chunkRows || len(records) == 0) && !flush() {
					return
				}
			}
		}
	}
}
