package message

import (
	"context"
	"sync"

	"github.com/tutti-gateway/tutti/gateway"
)

const (
	// MaxQueueBytes is the total size of the requests at which a Queue is full.
	MaxQueueBytes = 64 << 20
	// maxWindow is as many messages as the batcher chooses from.
	maxWindow = 512
)

// Window returns how many messages each of some queues should work on at once. Together, the queues leave half of the
// service's requests to other callers.
func Window(limits gateway.Limits, queues int) int {
	return max(1, min(maxWindow, limits.Requests/2/queues))
}

// Queue works on many messages at once, so that they share calls of models, and delivers the results in the order in
// which the messages were added. Only one goroutine at a time may add to a queue.
type Queue[T any] struct {
	deliver  func([]T)
	capacity int
	// running is a semaphore, with a token for each job that is being worked on.
	running chan struct{}
	// freed is signalled when jobs have left the queue.
	freed   chan struct{}
	workers sync.WaitGroup

	mu         sync.Mutex
	jobs       []*job[T] // a job stays here until it has been delivered
	bytes      int
	delivering bool
}

type job[T any] struct {
	size   int
	done   bool
	result T
}

// NewQueue returns a queue that holds capacity messages, and works on window of them at once. Each call of deliver gets
// all the results that are next in order, and no two calls overlap.
func NewQueue[T any](window, capacity int, deliver func([]T)) *Queue[T] {
	return &Queue[T]{
		deliver:  deliver,
		capacity: capacity,
		running:  make(chan struct{}, window),
		freed:    make(chan struct{}, 1),
	}
}

// Room returns how many more messages fit.
func (q *Queue[T]) Room() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes >= MaxQueueBytes {
		return 0
	}
	return max(0, q.capacity-len(q.jobs))
}

// Bytes returns the size of the messages that have not been delivered.
func (q *Queue[T]) Bytes() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.bytes
}

// AwaitRoom waits until a message fits, and returns how many do. It returns 0 if ctx has ended.
func (q *Queue[T]) AwaitRoom(ctx context.Context) int {
	for ctx.Err() == nil {
		if room := q.Room(); room > 0 {
			return room
		}
		select {
		case <-q.freed:
		case <-ctx.Done():
		}
	}
	return 0
}

// Add starts the work on a message of some size. Add never waits, so its caller must check for room.
func (q *Queue[T]) Add(size int, work func() T) {
	j := &job[T]{size: size}
	q.mu.Lock()
	q.jobs = append(q.jobs, j)
	q.bytes += size
	q.mu.Unlock()

	q.workers.Go(func() {
		q.running <- struct{}{}
		result := work()
		<-q.running
		q.finish(j, result)
	})
}

// finish records a job's result, and delivers the results that are next in order. If another goroutine is delivering,
// that one picks them up when its call returns.
func (q *Queue[T]) finish(j *job[T], result T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	j.result = result
	j.done = true

	for !q.delivering && len(q.jobs) > 0 && q.jobs[0].done {
		results, size := q.readyResults()
		q.delivering = true
		q.mu.Unlock()
		q.deliver(results)
		q.mu.Lock()
		q.delivering = false
		q.removeFirst(len(results), size)
	}
}

// readyResults returns the results of the finished jobs at the front, and those jobs' size. The caller holds mu.
func (q *Queue[T]) readyResults() (results []T, size int) {
	for _, j := range q.jobs {
		if !j.done {
			break
		}
		results = append(results, j.result)
		size += j.size
	}
	return results, size
}

// removeFirst drops some jobs from the front, and wakes AwaitRoom. The caller holds mu.
func (q *Queue[T]) removeFirst(count, size int) {
	clear(q.jobs[:count])
	q.jobs = q.jobs[count:]
	q.bytes -= size
	select {
	case q.freed <- struct{}{}:
	default:
	}
}

// Wait returns when every result has been delivered. Nothing may be added meanwhile.
func (q *Queue[T]) Wait() { q.workers.Wait() }
