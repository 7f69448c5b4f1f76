// Package rediscache keeps the cache's entries in Redis, and stays away from one that does not answer in time.
//
// Start reading at Store. health.go decides when to stay away, and keys.go has what the command line does to entries.
package rediscache

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/internal/instrument"
)

const (
	// maxCallKeys bounds the keys of one call, so that a huge request neither holds Redis up nor runs out of time.
	maxCallKeys = 1024
	// maxCallBytes ends a batch of writes, and maxQueued bounds those that wait.
	maxCallBytes   = 4 << 20
	maxQueuedBytes = 64 << 20
	// backgroundGrace is added to the timeout of a call that no request waits for.
	backgroundGrace = time.Second
)

var rowCounter = instrument.Counter("tutti.cache.redis.rows", "{row}",
	"The rows that were to be read from Redis or written to it, by outcome.")

func countRows(ctx context.Context, outcome string, n int) {
	if n > 0 {
		rowCounter.Add(ctx, int64(n), metric.WithAttributes(instrument.Outcome.String(outcome)))
	}
}

// Store is the entries in one Redis. None of its calls fails: what cannot be read is missing, and what cannot be
// written is dropped.
type Store struct {
	client       redis.UniversalClient
	timeout, ttl time.Duration
	health       health
	onClear      func()
	lastClear    string // the value of clearedKey; only the watcher uses it

	closing context.Context
	close   context.CancelFunc
	watcher sync.WaitGroup
	wake    chan struct{}
	written chan struct{} // closed when the writer has ended

	mu     sync.Mutex
	queue  []write
	queued int // bytes
}

type write struct {
	key   string
	value []byte
}

func (w write) size() int { return len(w.key) + len(w.value) }

// Start probes Redis once, and from then on each second. It calls onClear when someone has called Clear.
// The store owns the client.
func Start(client redis.UniversalClient, timeout, ttl time.Duration, onClear func()) *Store {
	s := &Store{
		client:  client,
		timeout: timeout,
		ttl:     ttl,
		onClear: onClear,
		wake:    make(chan struct{}, 1),
		written: make(chan struct{}),
	}
	s.closing, s.close = context.WithCancel(context.Background())
	if err := s.probe(); err != nil {
		s.health.failed(tripScore, err)
	}
	s.watcher.Go(s.watch)
	go s.writeAll()
	return s
}

// Close gives the writes that wait a moment to finish.
func (s *Store) Close() error {
	s.close()
	select {
	case <-s.written:
	case <-time.After(2 * backgroundGrace):
	}
	err := s.client.Close()
	<-s.written
	s.watcher.Wait()
	return err
}

// Get returns the value of each key, which is empty if there is none.
func (s *Store) Get(ctx context.Context, keys []string) []string {
	values := make([]string, len(keys))
	done := 0
	found := 0
	state := "answered"
	for done < len(keys) {
		if s.health.away.Load() {
			state = "away"
			break
		}
		part, err := s.getInTime(ctx, keys[done:min(done+maxCallKeys, len(keys))])
		if err != nil {
			state = "failed"
			break
		}
		for _, value := range part {
			values[done] = value
			done++
			if value != "" {
				found++
			}
		}
	}
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(attribute.String("tutti.cache.redis", state))
	}
	countRows(ctx, "found", found)
	countRows(ctx, "absent", done-found)
	countRows(ctx, "unread", len(keys)-done)
	return values
}

// getInTime is get within the timeout. It leaves a caller with a deadline most of its time to compute in.
func (s *Store) getInTime(ctx context.Context, keys []string) ([]string, error) {
	wait := s.timeout
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/4)
	}
	// The call has its full time all the same, so that a hasty caller says nothing about Redis.
	call, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.timeout)
	var values []string
	done := make(chan error, 1)
	go func() {
		defer cancel()
		var err error
		values, err = s.get(call, keys)
		if err != nil {
			s.health.failed(callFailureScore, err)
		} else {
			s.health.worked()
		}
		done <- err
	}()
	select {
	case err := <-done:
		return values, err
	case <-time.After(wait):
		return nil, context.DeadlineExceeded
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Store) get(ctx context.Context, keys []string) ([]string, error) {
	values := make([]string, len(keys))
	if _, isCluster := s.client.(*redis.ClusterClient); !isCluster {
		answers, err := s.client.MGet(ctx, keys...).Result()
		for i := range min(len(answers), len(keys)) {
			values[i], _ = answers[i].(string)
		}
		return values, err
	}

	// A cluster refuses an MGET of keys that lie on several nodes.
	pipe := s.client.Pipeline()
	gets := make([]*redis.StringCmd, len(keys))
	for i, key := range keys {
		gets[i] = pipe.Get(ctx, key)
	}
	_, _ = pipe.Exec(ctx) // each command has its own error
	for i, get := range gets {
		values[i] = get.Val()
		if !isOKOrAbsent(get.Err()) {
			return nil, get.Err()
		}
	}
	return values, nil
}

// isOKOrAbsent reports whether a GET worked, or failed only because the key has no string.
func isOKOrAbsent(err error) bool {
	return err == nil || errors.Is(err, redis.Nil) || redis.HasErrorPrefix(err, "WRONGTYPE")
}

// Damaged counts a value that was found and is no entry.
func (*Store) Damaged(ctx context.Context) { countRows(ctx, "damaged", 1) }

// Put queues a write. The value must not change afterwards.
func (s *Store) Put(key string, value []byte) {
	w := write{key: key, value: value}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.health.away.Load() || s.queued+w.size() > maxQueuedBytes {
		countRows(s.closing, "dropped", 1)
		return
	}
	s.queue = append(s.queue, w)
	s.queued += w.size()
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// writeAll sends the queued writes in batches, until the store closes.
func (s *Store) writeAll() {
	defer close(s.written)
	for last := false; !last; {
		select {
		case <-s.wake:
		case <-s.closing.Done():
			last = true
		}
		for batch := s.takeBatch(); len(batch) > 0; batch = s.takeBatch() {
			written := s.write(batch)
			countRows(s.closing, "written", written)
			countRows(s.closing, "dropped", len(batch)-written)
		}
	}
}

func (s *Store) takeBatch() (batch []write) {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := 0
	for len(s.queue) > 0 && len(batch) < maxCallKeys && size < maxCallBytes {
		batch = append(batch, s.queue[0])
		size += s.queue[0].size()
		s.queue[0] = write{}
		s.queue = s.queue[1:]
	}
	s.queued -= size
	return batch
}

func (s *Store) write(batch []write) (written int) {
	if s.health.away.Load() {
		return 0
	}
	ctx, cancel := context.WithTimeout(context.Background(), s.timeout+backgroundGrace)
	defer cancel()
	pipe := s.client.Pipeline()
	for _, w := range batch {
		pipe.Set(ctx, w.key, w.value, s.ttl)
	}
	sets, err := pipe.Exec(ctx)
	if _, refused := errors.AsType[redis.Error](err); refused { // a full or read-only Redis is still worth reading
		s.health.refused(err)
	} else if err != nil {
		s.health.failed(callFailureScore, err)
	}
	for _, set := range sets {
		if set.Err() == nil {
			written++
		}
	}
	return written
}
