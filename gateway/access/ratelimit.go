package access

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/maypok86/otter/v2"
	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/tutti-gateway/tutti/internal/redisconn"
)

const (
	// maxBuckets bounds the callers whose rates are remembered, since each subject of a token is one.
	maxBuckets   = 100_000
	redisTimeout = 250 * time.Millisecond
	// redisBackoff is how long Redis is left alone after it has failed.
	redisBackoff = 2 * time.Second
)

// rateLimit is one caller's limit, and the key of its token bucket.
type rateLimit struct {
	caller    string
	perSecond float64
	burst     int
}

// localLimiter keeps the token buckets of this process.
type localLimiter struct {
	// buckets is an otter.Cache. With that as its type, each importer would compile all of otter's generic code again.
	buckets interface {
		ComputeIfAbsent(rateLimit, func() (*rate.Limiter, bool)) (*rate.Limiter, bool)
	}
}

func newLocalLimiter() *localLimiter {
	return &localLimiter{buckets: otter.Must(&otter.Options[rateLimit, *rate.Limiter]{MaximumSize: maxBuckets})}
}

// spend counts a request, and returns 0 or how long the caller must wait.
func (l *localLimiter) spend(limit rateLimit) time.Duration {
	bucket, _ := l.buckets.ComputeIfAbsent(limit, func() (_ *rate.Limiter, cancel bool) {
		return rate.NewLimiter(rate.Limit(limit.perSecond), limit.burst), false
	})
	now := time.Now()
	if bucket.AllowN(now, 1) {
		return 0
	}
	seconds := (1 - bucket.TokensAt(now)) / limit.perSecond
	return max(time.Millisecond, time.Duration(seconds*float64(time.Second)))
}

// redisLimiter keeps the token buckets that all gateways on one Redis share.
type redisLimiter struct {
	url     string
	client  redis.UniversalClient
	limiter *redis_rate.Limiter
	// retryAt is when Redis may be tried again, or nil while it works.
	retryAt atomic.Pointer[time.Time]
}

// openRedisLimiter returns nil for an empty url, and the old limiter if that has the same url.
func openRedisLimiter(url, dir string, old *redisLimiter) (*redisLimiter, error) {
	if url == "" {
		return nil, nil
	}
	if old != nil && old.url == url {
		return old, nil
	}
	client, err := redisconn.Open(url, func(name string) (string, error) { return resolvePath(dir, name), nil })
	if err != nil {
		return nil, err
	}
	return &redisLimiter{url: url, client: client, limiter: redis_rate.NewLimiter(prefixedClient{client})}, nil
}

// spend counts a request, and returns 0 or how long the caller must wait. While Redis is down, every request passes.
func (l *redisLimiter) spend(limit rateLimit) time.Duration {
	retryAt := l.retryAt.Load()
	wasDown := retryAt != nil
	if wasDown && !l.claimRetry(retryAt) {
		return 0
	}

	ctx, cancel := context.WithTimeout(context.Background(), redisTimeout)
	defer cancel()
	// The key has the limit in it, since Redis keeps a debt as a time, which means nothing under another rate.
	key := fmt.Sprintf("%s:%g:%d", limit.caller, limit.perSecond, limit.burst)
	period := time.Duration(float64(time.Second) / limit.perSecond)
	result, err := l.limiter.Allow(ctx, key, redis_rate.Limit{Rate: 1, Period: period, Burst: limit.burst})
	if err != nil {
		if l.retryAt.Swap(nextRetry()) == nil {
			slog.Warn("Redis does not answer, so this gateway keeps the rate limits by itself", "cause", err)
		}
		return 0
	}

	if wasDown {
		l.retryAt.Store(nil)
		slog.Info("rate limits are shared through Redis again")
	}
	if result.Allowed > 0 {
		return 0
	}
	return max(time.Millisecond, result.RetryAfter)
}

// claimRetry is true for one request once retryAt has passed. That request tries Redis again, and the others do not wait.
func (l *redisLimiter) claimRetry(retryAt *time.Time) bool {
	return !time.Now().Before(*retryAt) && l.retryAt.CompareAndSwap(retryAt, nextRetry())
}

func nextRetry() *time.Time { return new(time.Now().Add(redisBackoff)) }

// keyPrefix goes before the "rate:" with which the library starts each key, so that one ACL covers these keys
// and the cache's.
const keyPrefix = "tutti:"

// prefixedClient is a client whose scripts get their keys under keyPrefix.
type prefixedClient struct{ redis.UniversalClient }

func (p prefixedClient) Eval(ctx context.Context, script string, keys []string, args ...any) *redis.Cmd {
	return p.UniversalClient.Eval(ctx, script, withPrefix(keys), args...)
}

func (p prefixedClient) EvalSha(ctx context.Context, digest string, keys []string, args ...any) *redis.Cmd {
	return p.UniversalClient.EvalSha(ctx, digest, withPrefix(keys), args...)
}

func withPrefix(keys []string) []string {
	full := make([]string, len(keys))
	for i, key := range keys {
		full[i] = keyPrefix + key
	}
	return full
}
