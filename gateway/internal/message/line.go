package message

import (
	"context"
	"sync"

	"github.com/tutti-gateway/tutti/gateway"
)

// LineBytes is the size of the requests at which a line is full.
const LineBytes = 64 << 20

// Window returns how many messages each of some lines should work on at once. That is as many as the batcher chooses
// from, as long as it leaves half of the service's requests to other callers.
func Window(limits gateway.Limits, lines int) int { return max(1, min(512, limits.Requests/2/lines)) }

// Line works on many messages at once, so that they share calls of models, and delivers the results in order.
// One goroutine adds to it.
type Line[T any] struct {
	deliver func([]T)
	length  int
	slots   chan struct{}
	freed   chan struct{}
	working sync.WaitGroup

	mu         sync.Mutex
	jobs       []*job[T] // until they have been delivered
	bytes      int
	delivering bool
}

type job[T any] struct {
	size   int
	done   bool
	result T
}

// NewLine returns one that holds length messages, and works on window of them. deliver is given all the results that
// are due, one call at a time.
func NewLine[T any](window, length int, deliver func([]T)) *Line[T] {
	return &Line[T]{deliver: deliver, length: length, slots: make(chan struct{}, window), freed: make(chan struct{}, 1)}
}

// Room returns how many more messages fit.
func (l *Line[T]) Room() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes >= LineBytes {
		return 0
	}
	return max(0, l.length-len(l.jobs))
}

// AwaitRoom is Room once that is above 0. It returns 0 if ctx has ended.
func (l *Line[T]) AwaitRoom(ctx context.Context) int {
	for ctx.Err() == nil {
		if room := l.Room(); room > 0 {
			return room
		}
		select {
		case <-l.freed:
		case <-ctx.Done():
		}
	}
	return 0
}

// Add starts the work on a message of some size. It never waits, so its caller must see to room.
func (l *Line[T]) Add(size int, work func() T) {
	j := &job[T]{size: size}
	l.mu.Lock()
	l.jobs = append(l.jobs, j)
	l.bytes = l.bytes + size
	l.mu.Unlock()
	l.working.Go(func() {
		l.slots <- struct{}{}
		result := work()
		<-l.slots
		l.finish(j, result)
	})
}

// finish delivers what is due, unless another goroutine is doing so.
func (l *Line[T]) finish(j *job[T], result T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	j.result = result
	j.done = true
	for !l.delivering && len(l.jobs) > 0 && l.jobs[0].done {
		var due []T
		size := 0
		for _, next := range l.jobs {
			if !next.done {
				break
			}
			due = append(due, next.result)
			size = size + next.size
		}
		l.delivering = true
		l.mu.Unlock()
		l.deliver(due)
		l.mu.Lock()
		clear(l.jobs[:len(due)])
		l.jobs = l.jobs[len(due):]
		l.bytes = l.bytes - size
		l.delivering = false
		select {
		case l.freed <- struct{}{}:
		default:
		}
	}
}

// Wait returns when all has been delivered. Nothing may be added meanwhile.
func (l *Line[T]) Wait() { l.working.Wait() }
