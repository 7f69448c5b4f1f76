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
	// A call that works takes 1 off the score. So three failures in a row trip it, and so does one in ten for
	// long, as when one node of a cluster hangs.
	readScore, lookScore, tripScore = 10, 20, 30

	lookEvery = time.Second
	// The least time away doubles up to maxAway while Redis keeps failing again within calm.
	maxAway = 16 * time.Second
	calm    = time.Minute
)

// health decides whether requests go to Redis. Only the watcher tries one that they stay away from.
type health struct {
	away atomic.Bool

	mu            sync.Mutex
	score         int
	left, refusal time.Time // when it last tripped, and when a refusal was last logged
	least         time.Duration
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
	h.least = min(2*h.least, maxAway)
	if time.Since(h.left) > calm {
		h.least = lookEvery
	}
	h.left = time.Now()
	slog.Warn("the cache goes on without Redis until it answers again", "cause", words(err))
}

func (h *health) looked() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.score = max(0, h.score-1)
	if h.away.Load() && time.Since(h.left) >= h.least {
		h.score = 0
		h.away.Store(false)
		slog.Info("the cache uses Redis again")
	}
}

func (h *health) refused(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.refusal) > calm {
		h.refusal = time.Now()
		slog.Warn("Redis refuses the cache's new entries", "cause", words(err))
	}
}

// words explains an error, without the arguments that a server quotes of a command that it does not know.
func words(err error) string {
	text, _, _ := strings.Cut(err.Error(), ", with args")
	if redis.HasErrorPrefix(err, "MOVED") || redis.HasErrorPrefix(err, "CROSSSLOT") {
		text += " (it is a cluster, so start its URL with redis+cluster:// or rediss+cluster://)"
	}
	return text
}

func (s *Store) watch() {
	for {
		select {
		case <-s.closing.Done():
			return
		case <-time.After(lookEvery):
		}
		start := time.Now()
		err := s.look()
		err = cmp.Or(err, late(time.Since(start), s.timeout))
		if err == nil {
			s.health.looked()
		} else if s.closing.Err() == nil {
			s.health.failed(lookScore, err)
		}
	}
}

func late(took, timeout time.Duration) error {
	if took > timeout {
		return fmt.Errorf("it took %s to answer, and the cache's timeout is %s", took.Round(time.Microsecond), timeout)
	}
	return nil
}

// Ping returns the time of a read on an open connection, which must be within the timeout.
func Ping(ctx context.Context, client redis.UniversalClient, timeout time.Duration) (took time.Duration, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 2*(timeout+patience))
	defer cancel()
	for range 2 {
		start := time.Now()
		if err := client.Get(ctx, markKey).Err(); !missing(err) {
			return 0, errors.New(words(err))
		}
		took = time.Since(start)
	}
	return took, late(took, timeout)
}

// look reads the mark that Clear leaves. To be returned to, a cluster must answer on all its masters.
func (s *Store) look() error {
	ctx, cancel := context.WithTimeout(s.closing, s.timeout+patience)
	defer cancel()
	mark, err := s.client.Get(ctx, markKey).Result()
	if !missing(err) {
		return err
	}
	if mark != "" && mark != s.mark {
		s.mark = mark
		s.cleared()
	}
	if cluster, ok := s.client.(*redis.ClusterClient); ok && s.health.away.Load() {
		return cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error { return node.Ping(ctx).Err() })
	}
	return nil
}
