// Package cache answers rows that a pure step or ensemble has answered before.
//
// A row is looked for in memory, then in Redis, then among the rows that other callers have under way. Only then is
// it computed. A key stands for its answer for ever, so a reload invalidates nothing. The exception is a step that
// drifts, such as a remote model: its hits are computed again now and then, and its entries dropped if they differ.
//
// Start reading at step.Run. A request goes through lookup.go, and its misses through shared.go and compute.go.
// drift.go and recheck.go are about steps that drift, key.go and format.go about what is stored.
package cache

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/redis/go-redis/v9"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/cache/rediscache"
	"github.com/tutti-gateway/tutti/internal/redisconn"
)

// New returns the top-level key cache, with its defaults.
// Were it inlined, each importer would compile all of otter's generic code again, which takes seconds.
//
//go:noinline
func New() dag.Cache {
	return &section{TTL: time.Hour, MaxBytes: 128 << 20, Timeout: 100 * time.Millisecond}
}

// section is the top-level key cache, and the memory and the Redis that all cached steps of a config share.
type section struct {
	Redis    string        `key:"redis" doc:"The URL of a Redis that gateways share. Left out or empty, each has only its own memory."`
	TTL      time.Duration `key:"ttl" doc:"How long an answer is kept, from when it was computed."`
	Salt     string        `key:"salt" doc:"Part of every key. A new one makes all earlier entries misses."`
	MaxBytes int           `key:"max_bytes" min:"0" doc:"The memory for entries in each gateway. At 0, only Redis has them."`
	Timeout  time.Duration `key:"timeout" doc:"How long a request waits for Redis before it computes its rows."`
	Recheck  time.Duration `key:"recheck" doc:"How often hits of a remote or Python model are computed again, to see whether it has changed. The default is its pool's refresh, or 5s."`

	mu     sync.Mutex
	drifts map[key]*drift // by a step's seed, so that a reload forgets no change

	started sync.Once
	client  redis.UniversalClient
	memory  *otter.Cache[key, *entry] // nil if max_bytes is 0
	store   *rediscache.Store         // nil if there is no Redis
}

func (s *section) Check(ctx context.Context, files dag.Files) (err error) {
	if s.TTL < time.Millisecond {
		return dag.KeyErrorf("ttl", "%s is less than the least allowed, 1ms", s.TTL)
	}
	if s.Redis != "" {
		s.client, err = redisconn.Open(s.Redis, func(name string) (string, error) { return files.Path(ctx, name) })
		if err != nil {
			return dag.KeyErrorf("redis", "%w", err)
		}
	}
	return nil
}

// Client returns a checked section's Redis client, or nil if the section names no Redis.
func (s *section) Client() redis.UniversalClient { return s.client }

// Ping says how a checked section's Redis answers.
func (s *section) Ping(ctx context.Context) (string, error) {
	if s.client == nil {
		return "in process only", nil
	}
	took, err := rediscache.Ping(ctx, s.client, s.Timeout)
	if err != nil {
		return "", fmt.Errorf("asking Redis: %w", err)
	}
	return fmt.Sprintf("Redis answers in %.1f ms", took.Seconds()*1000), nil
}

// Open leaves all the work to the first Wrap, since most configs cache nothing.
func (*section) Open(context.Context) error { return nil }

func (s *section) start() {
	s.drifts = map[key]*drift{}
	forget := func() {}
	if s.MaxBytes > 0 {
		s.memory = otter.Must(&otter.Options[key, *entry]{
			MaximumWeight: uint64(s.MaxBytes),
			Weigher:       func(_ key, e *entry) uint32 { return e.weight.Load() },
			ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[key, *entry]) time.Duration {
				return max(1, s.timeLeft(e.Value))
			}),
		})
		forget = s.memory.InvalidateAll
	}
	if s.client != nil {
		s.store = rediscache.Start(s.client, s.Timeout, s.TTL, forget)
	}
}

// timeLeft returns how long an entry may still be used.
func (s *section) timeLeft(e *entry) time.Duration { return s.TTL - max(0, time.Since(e.written)) }

func (s *section) Close() error {
	if s.memory != nil {
		s.memory.StopAllGoroutines()
	}
	switch {
	case s.store != nil:
		return s.store.Close()
	case s.client != nil:
		return s.client.Close()
	}
	return nil
}

func (s *section) Wrap(c dag.Cacheable) dag.Step {
	s.started.Do(s.start)
	prefix := rediscache.Prefix(c.Metrics.Ensemble, c.Metrics.Step)
	common := append([]byte(magic), c.Fingerprint[:]...)
	common = appendText(common, s.Salt)
	common = appendText(common, prefix)
	seed := sha256.Sum256(common)
	return &step{
		Cacheable: c,
		section:   s,
		prefix:    prefix,
		seed:      seed,
		drift:     s.driftOf(seed, c.Caching.Recheck),
		underWay:  map[key]sharedRow{},
	}
}

// driftOf returns what is known of changes in the step with a seed, or nil for a step that does not drift.
func (s *section) driftOf(seed key, period time.Duration) *drift {
	if period == 0 {
		return nil
	}
	period = cmp.Or(s.Recheck, period)
	s.mu.Lock()
	defer s.mu.Unlock()
	if d := s.drifts[seed]; d == nil || d.period != period {
		s.drifts[seed] = &drift{period: period, models: map[string]*evidence{}, pausedUntil: map[string]time.Time{}}
	}
	return s.drifts[seed]
}
