package repository

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/waitlist"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// queue applies the default_queue_policy of an ONNX model. Requests wait here once the rows that have entered could
// fill a batch on each instance. A nil queue lets all requests pass.
type queue struct {
	timeout       time.Duration // 0 for none
	allowOverride bool          // a request may ask for a shorter timeout

	mu       sync.Mutex
	freeRows int
	waiting  waitlist.List[*queuedRequest]
}

// queuedRequest is a request that waits for room for its rows.
type queuedRequest struct {
	arrival waitlist.Arrival
	rows    int
	entered chan struct{} // closed once the rows are counted
}

// Arrival implements waitlist.Entry.
func (r *queuedRequest) Arrival() waitlist.Arrival { return r.arrival }

// Work implements waitlist.Entry.
func (r *queuedRequest) Work() int { return r.rows }

// newQueue returns the model's queue, or nil if its config sets no limit that is kept here.
func (m *Model) newQueue() *queue {
	policy := m.Config.GetDynamicBatching().GetDefaultQueuePolicy()
	limit := int(policy.GetMaxQueueSize())
	var timeout time.Duration
	if policy.GetTimeoutAction() == pb.ModelQueuePolicy_REJECT {
		timeout = time.Duration(min(policy.GetDefaultTimeoutMicroseconds(), math.MaxInt64/1000)) * time.Microsecond
	}
	unlimited := limit == 0 && timeout == 0
	if m.Config.GetBackend() != onnxBackend || unlimited {
		return nil
	}
	instances, _ := m.instances()
	return &queue{
		timeout:       timeout,
		allowOverride: policy.GetAllowTimeoutOverride(),
		freeRows:      instances * max(1, m.maxBatch()),
		waiting:       waitlist.List[*queuedRequest]{Limit: cmp.Or(limit, math.MaxInt), Unit: "requests", CountsAllSizes: true},
	}
}

// enter waits until there is room for a request's rows. Unless it fails, leave must follow.
func (q *queue) enter(ctx context.Context, rows int, caller *dag.Caller) error {
	if q == nil {
		return nil
	}
	request, err := q.enterOrEnqueue(rows, caller)
	if request == nil {
		return err
	}

	timeout := q.timeout
	if q.allowOverride && caller.QueueTimeout > 0 {
		timeout = min(timeout, caller.QueueTimeout)
	}
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	select {
	case <-request.entered:
		return nil
	case <-expired:
	case <-ctx.Done():
	}
	q.withdraw(request)
	return cmp.Or(ctx.Err(), waitlist.Expired(timeout))
}

// enterOrEnqueue returns the request's entry if it has to wait, and nil if it has entered or is refused.
func (q *queue) enterOrEnqueue(rows int, caller *dag.Caller) (*queuedRequest, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting.Len() == 0 && rows <= q.freeRows {
		q.freeRows -= rows
		return nil, nil
	}
	arrival := waitlist.Arrival{Time: time.Now(), Priority: caller.Priority, Size: rows}
	if err := q.waiting.Admit(arrival, caller.Admitted); err != nil {
		return nil, err
	}
	request := &queuedRequest{arrival: arrival, rows: rows, entered: make(chan struct{})}
	q.waiting.Add(request)
	q.wakeWaiting() // the request may have gone ahead of one that does not fit
	return request, nil
}

// withdraw takes out a request that waits no longer.
func (q *queue) withdraw(request *queuedRequest) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting.Remove(func(other *queuedRequest) bool { return other == request }) == 0 {
		q.freeRows += request.rows // the request entered just as it gave up
	}
	q.wakeWaiting()
}

// leave frees the room of rows that have entered.
func (q *queue) leave(rows int) {
	if q == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.freeRows += rows
	q.wakeWaiting()
}

// wakeWaiting lets requests enter from the front of the list while their rows fit. The caller holds mu.
func (q *queue) wakeWaiting() {
	for q.waiting.Len() > 0 {
		request, _ := q.waiting.First()
		if request.rows > q.freeRows {
			return
		}
		q.waiting.Take(request)
		q.freeRows -= request.rows
		close(request.entered)
	}
}
