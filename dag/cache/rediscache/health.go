package rediscache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// Failures add to a score, and a call that works takes 1 off. So three failures in a row trip it, and so does one
	// in ten for long, as when one node of a cluster hangs.
	callFailureScore  = 10
	probeFailureScore = 20
	tripScore         = 30

	probeInterval = time.Second
	// The least time away doubles up to maxAway while Redis keeps failing again within calmPeriod.
	maxAway    = 16 * time.Second
	calmPeriod = time.Minute
)

// health is the circuit breaker that decides whether requests go to Redis. While they stay away, only the watcher's
// probes do.
type health struct {
	away atomic.Bool

	mu              sync.Mutex
	score           int
	trippedAt       time.Time
	minAway         time.Duration
	refusalLoggedAt time.Time
}

func (h *health) worked() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.score = max(0, h.score-1)
}

func (h *health) failed(score int, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.score = min(h.score+score, tripScore)
	if h.score < tripScore || h.away.Swap(true) {
		return
	}
	h.minAway = min(2*h.minAway, maxAway)
	if time.Since(h.trippedAt) > calmPeriod {
		h.minAway = probeInterval
	}
	h.trippedAt = time.Now()
	slog.Warn("the cache goes on without Redis until it answers again", "cause", explain(err))
}

func (h *health) probeWorked() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.score = max(0, h.score-1)
	if h.away.Load() && time.Since(h.trippedAt) >= h.minAway {
		h.score = 0
		h.away.Store(false)
		slog.Info("the cache uses Redis again")
	}
}

func (h *health) refused(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.refusalLoggedAt) > calmPeriod {
		h.refusalLoggedAt = time.Now()
		slog.Warn("Redis refuses the cache's new entries", "cause", explain(err))
	}
}

// explain returns an error's text, without the arguments that a server quotes of a command that it does not know.
func explain(err error) string {
	text, _, _ := strings.Cut(err.Error(), ", with args")
	if redis.HasErrorPrefix(err, "MOVED") || redis.HasErrorPrefix(err, "CROSSSLOT") {
		text += " (it is a cluster, so start its URL with redis+cluster:// or rediss+cluster://)"
	}
	return text
}

// watch probes Redis until the store closes.
func (s *Store) watch() {
	for {
		select {
		case <-s.closing.Done():
			return
		case <-time.After(probeInterval):
		}
		start := time.Now()
		err := s.probe()
		err = cmp.Or(err, checkLatency(time.Since(start), s.timeout))
		if err == nil {
			s.health.probeWorked()
		} else if s.closing.Err() == nil {
			s.health.failed(probeFailureScore, err)
		}
	}
}

func checkLatency(took, timeout time.Duration) error {
	if took > timeout {
		return fmt.Errorf("it took %s to answer, and the cache's timeout is %s", took.Round(time.Microsecond), timeout)
	}
	return nil
}

// Ping returns the time of a read on an open connection, which must be within the timeout.
func Ping(ctx context.Context, client redis.UniversalClient, timeout time.Duration) (took time.Duration, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 2*(timeout+backgroundGrace))
	defer cancel()
	for range 2 {
		start := time.Now()
		if err := client.Get(ctx, clearedKey).Err(); !isOKOrAbsent(err) {
			return 0, errors.New(explain(err))
		}
		took = time.Since(start)
	}
	return took, checkLatency(took, timeout)
}

// probe reads the value that Clear leaves. Before requests go back to a cluster, it must answer on all its masters.
func (s *Store) probe() error {
	ctx, cancel := context.WithTimeout(s.closing, s.timeout+backgroundGrace)
	defer cancel()
	mark, err := s.client.Get(ctx, clearedKey).Result()
	if !isOKOrAbsent(err) {
		return err
	}
	if mark != "" && mark != s.lastClear {
		s.lastClear = mark
		s.onClear()
	}
	if cluster, ok := s.client.(*redis.ClusterClient); ok && s.health.away.Load() {
		return cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error { return node.Ping(ctx).Err() })
	}
	return nil
}
