package repository

import (
	"runtime"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

func TestQueuePolicy(t *testing.T) {
	config, _, _ := parse("", []byte(`backend: "onnxruntime" max_batch_size: 2 dynamic_batching {
		default_queue_policy { max_queue_size: 1 default_timeout_microseconds: 3600000000 allow_timeout_override: true } }`))
	q := (&Model{Config: config}).newQueue()
	if err := q.enter(t.Context(), 2, 0); err != nil {
		t.Fatal(err)
	}
	if err := q.enter(t.Context(), 1, time.Millisecond); dag.CodeOf(err) != dag.Unavailable {
		t.Errorf("a request that waited too long got %v", err)
	}
	waited := make(chan error)
	go func() { waited <- q.enter(t.Context(), 1, 0) }()
	for q.waiting.Load() == 0 {
		runtime.Gosched()
	}
	if err := q.enter(t.Context(), 1, 0); dag.CodeOf(err) != dag.Overloaded {
		t.Errorf("a request at a full queue got %v", err)
	}
	q.leave(2)
	if err := <-waited; err != nil {
		t.Error(err)
	}
}
