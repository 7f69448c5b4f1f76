// Package rediscache keeps the cache's entries in Redis, and stays away from one that does not answer in time.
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
	// maxCall bounds the keys of one call, so that a huge request neither holds Redis up nor runs out of time.
	maxCall = 1024
	// maxCallBytes ends a batch of writes, and maxQueued bounds those that wait.
	maxCallBytes = 4 << 20
	maxQueued    = 64 << 20
	// patience is added to the timeout of a call that no request waits for.
	patience = time.Second
)

var rows = instrument.Counter("tutti.cache.redis.rows", "{row}", "The rows that were to be read from Redis or written to it, by outcome.")

func count(ctx context.Context, outcome string, n int) {
	if n > 0 {
		rows.Add(ctx, int64(n), metric.WithAttributes(instrument.Outcome.String(outcome)))
	}
}

// Store is the entries in one Redis. None of its calls fails: what cannot be read is missing, and what cannot be
// written is dropped.
type Store struct {
	client       redis.UniversalClient
	timeout, ttl time.Duration
	health       health
	cleared      func()
	mark         string // of the last Clear; the watcher's own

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

// Start looks at Redis once, and from then on each second. It calls cleared when someone has called Clear.
// The store owns the client.
func Start(client redis.UniversalClient, timeout, ttl time.Duration, cleared func()) *Store {
	s := &Store{client: client, timeout: timeout, ttl: ttl, cleared: cleared, wake: make(chan struct{}, 1), written: make(chan struct{})}
	s.closing, s.close = context.WithCancel(context.Background())
	if err := s.look(); err != nil {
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
	case <-time.After(2 * patience):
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
		part, err := s.getInTime(ctx, keys[done:min(done+maxCall, len(keys))])
		if err != nil {
			state = "failed"
			break
		}
		for _, value := range part {
			values[done] = value
			done = done + 1
			if value != "" {
				found++
			}
		}
	}
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(attribute.String("tutti.cache.redis", state))
	}
	count(ctx, "found", found)
	count(ctx, "absent", done-found)
	count(ctx, "unread", len(keys)-done)
	return values
}

// getInTime leaves a caller with a deadline most of its time to compute in.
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
			s.health.failed(readScore, err)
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
	if _, spread := s.client.(*redis.ClusterClient); !spread {
		answers, err := s.client.MGet(ctx, keys...).Result()
		for i := range min(len(answers), len(keys)) {
			values[i], _ = answers[i].(string)
		}
		return values, err
	}
	pipe := s.client.Pipeline()
	gets := make([]*redis.StringCmd, len(keys))
	for i, key := range keys {
		gets[i] = pipe.Get(ctx, key)
	}
	_, _ = pipe.Exec(ctx) // each command has its own error
	for i, get := range gets {
		values[i] = get.Val()
		if !missing(get.Err()) {
			return nil, get.Err()
		}
	}
	return values, nil
}

// missing reports whether an error of GET says at most that the key has no string.
func missing(err error) bool {
	return err == nil || errors.Is(err, redis.Nil) || redis.HasErrorPrefix(err, "WRONGTYPE")
}

// Damaged counts a value that was found and is no entry.
func (*Store) Damaged(ctx context.Context) { count(ctx, "damaged", 1) }

// Put queues a write. The value must not change afterwards.
func (s *Store) Put(key string, value []byte) {
	w := write{key, value}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.health.away.Load() || s.queued+w.size() > maxQueued {
		count(s.closing, "dropped", 1)
		return
	}
	s.queue = append(s.queue, w)
	s.queued = s.queued + w.size()
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Store) writeAll() {
	defer close(s.written)
	for last := false; !last; {
		select {
		case <-s.wake:
		case <-s.closing.Done():
			last = true
		}
		for batch := s.take(); len(batch) > 0; batch = s.take() {
			written := s.write(batch)
			count(s.closing, "written", written)
			count(s.closing, "dropped", len(batch)-written)
		}
	}
}

func (s *Store) take() (batch []write) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for size := 0; len(s.queue) > 0 && len(batch) < maxCall && size < maxCallBytes; s.queue = s.queue[1:] {
		w := s.queue[0]
		batch = append(batch, w)
		size = size + w.size()
		s.queued = s.queued - w.size()
		s.queue[0] = write{}
	}
	return batch
}

func (s *Store) write(batch []write) (written int) {
	if s.health.away.Load() {
		return 0
	}
	ctx, cancel := context.WithTimeout(context.Background(), s.timeout+patience)
	defer cancel()
	pipe := s.client.Pipeline()
	for _, w := range batch {
		pipe.Set(ctx, w.key, w.value, s.ttl)
	}
	sets, err := pipe.Exec(ctx)
	if _, refused := errors.AsType[redis.Error](err); refused { // a full or read-only Redis is still worth reading
		s.health.refused(err)
	} else if err != nil {
		s.health.failed(readScore, err)
	}
	for _, set := range sets {
		if set.Err() == nil {
			written++
		}
	}
	return written
}
