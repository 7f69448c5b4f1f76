package repository

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

func TestQueuePolicy(t *testing.T) {
	config, _, _ := parse("", []byte(`backend: "onnxruntime" max_batch_size: 2 dynamic_batching {
		default_queue_policy { max_queue_size: 1 default_timeout_microseconds: 3600000000 allow_timeout_override: true } }`))
	q := (&Model{Config: config}).newQueue()
	if err := q.enter(t.Context(), 2, &dag.Caller{}); err != nil {
		t.Fatal(err)
	}
	if err := q.enter(t.Context(), 1, &dag.Caller{QueueTimeout: time.Millisecond}); dag.CodeOf(err) != dag.Unavailable {
		t.Errorf("a request that waited too long got %v", err)
	}
	waited := make(chan error)
	go func() { waited <- q.enter(t.Context(), 1, &dag.Caller{}) }()
	for q.length() == 0 {
		runtime.Gosched()
	}
	if err := q.enter(t.Context(), 1, &dag.Caller{}); dag.CodeOf(err) != dag.Overloaded {
		t.Errorf("a request at a full queue got %v", err)
	}
	q.leave(2)
	if err := <-waited; err != nil {
		t.Error(err)
	}
}

func (q *queue) length() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiting.Len()
}

func TestARequestThatGivesUpMakesWayForTheNext(t *testing.T) {
	config, _, _ := parse("", []byte(`backend: "onnxruntime" max_batch_size: 2 dynamic_batching {
		default_queue_policy { max_queue_size: 2 } }`))
	q := (&Model{Config: config}).newQueue()
	if err := q.enter(t.Context(), 1, &dag.Caller{}); err != nil {
		t.Fatal(err)
	}
	wait := func(ctx context.Context, rows, place int) chan error {
		done := make(chan error, 1)
		go func() { done <- q.enter(ctx, rows, &dag.Caller{}) }()
		for q.length() < place {
			if len(done) > 0 {
				t.Fatalf("request %d did not wait", place)
			}
			runtime.Gosched()
		}
		return done
	}
	ctx, cancel := context.WithCancel(t.Context())
	large := wait(ctx, 2, 1)
	small := wait(t.Context(), 1, 2) // it would fit, but must not overtake
	cancel()
	if err := <-large; !errors.Is(err, context.Canceled) {
		t.Errorf("the request that gave up got %v", err)
	}
	if err := <-small; err != nil {
		t.Error(err)
	}
	q.leave(1)
	q.leave(1)
	if q.freeRows != 2 {
		t.Errorf("an empty queue has room for %d rows", q.freeRows)
	}
}

func TestAHigherPriorityEntersFirst(t *testing.T) {
	config, _, _ := parse("", []byte(`backend: "onnxruntime" max_batch_size: 1 dynamic_batching {
		default_queue_policy { max_queue_size: 2 } }`))
	q := (&Model{Config: config}).newQueue()
	if err := q.enter(t.Context(), 1, &dag.Caller{}); err != nil {
		t.Fatal(err)
	}
	entered := make(chan int, 2)
	for i, priority := range []int{0, 100} {
		go func() {
			if err := q.enter(t.Context(), 1, &dag.Caller{Priority: priority}); err != nil {
				t.Error(err)
			}
			entered <- priority
		}()
		for q.length() <= i {
			runtime.Gosched()
		}
	}
	for _, want := range []int{100, 0} {
		q.leave(1)
		if got := <-entered; got != want {
			t.Errorf("priority %d entered, want %d", got, want)
		}
	}
}

func TestWhomAFullQueueTakes(t *testing.T) {
	config, _, _ := parse("", []byte(`backend: "onnxruntime" max_batch_size: 1 dynamic_batching {
		default_queue_policy { max_queue_size: 2 } }`))
	q := (&Model{Config: config}).newQueue()
	if err := q.enter(t.Context(), 1, &dag.Caller{}); err != nil {
		t.Fatal(err)
	}
	for i, c := range []struct {
		caller  dag.Caller
		refused bool
	}{
		{caller: dag.Caller{}},
		{caller: dag.Caller{}},
		{caller: dag.Caller{}, refused: true},
		{caller: dag.Caller{Priority: -1}, refused: true},
		{caller: dag.Caller{Priority: 1}},
		{caller: dag.Caller{Priority: 1}},
		{caller: dag.Caller{Priority: 1}, refused: true},
		{caller: dag.Caller{Priority: 2}, refused: true}, // twice the limit are waiting
		{caller: dag.Caller{Admitted: true}},
	} {
		_, err := q.enterOrEnqueue(1, &c.caller)
		if refused := err != nil; refused != c.refused {
			t.Errorf("request %d got %v", i, err)
		}
	}
}
