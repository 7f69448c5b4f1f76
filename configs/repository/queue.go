package repository

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// queue keeps the queue policy of an ONNX model. Rows wait here once each instance could fill a batch.
// A nil queue lets all pass.
type queue struct {
	room    *semaphore.Weighted
	waiting atomic.Int64
	limit   int64
	timeout time.Duration
	yields  bool // a request may ask for a shorter timeout
}

func (m *Model) newQueue() *queue {
	policy := m.Config.GetDynamicBatching().GetDefaultQueuePolicy()
	q := &queue{limit: int64(policy.GetMaxQueueSize()), yields: policy.GetAllowTimeoutOverride()}
	if policy.GetTimeoutAction() == pb.ModelQueuePolicy_REJECT {
		q.timeout = time.Duration(min(policy.GetDefaultTimeoutMicroseconds(), math.MaxInt64/1000)) * time.Microsecond
	}
	if m.Config.GetBackend() != onnxBackend || q.limit == 0 && q.timeout == 0 {
		return nil
	}
	count, _ := m.instances()
	q.room = semaphore.NewWeighted(int64(count) * int64(max(1, m.maxBatch())))
	return q
}

func (q *queue) enter(ctx context.Context, rows int, asked time.Duration) error {
	if q == nil || q.room.TryAcquire(int64(rows)) {
		return nil
	}
	defer q.waiting.Add(-1)
	if q.waiting.Add(1) > q.limit && q.limit > 0 {
		return dag.Errorf(dag.Overloaded, "its queue is full, with %d requests waiting: try again later", q.limit)
	}
	limited := ctx
	timeout := q.timeout
	if q.yields && asked > 0 {
		timeout = min(timeout, asked)
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	err := q.room.Acquire(limited, int64(rows))
	if err != nil && ctx.Err() == nil {
		return dag.Errorf(dag.Unavailable, "the request waited in the queue for longer than the limit of %s", timeout)
	}
	return err
}

func (q *queue) leave(rows int) {
	if q != nil {
		q.room.Release(int64(rows))
	}
}
