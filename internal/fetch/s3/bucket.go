package s3

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/internal/fetch/download"
)

// triesBeforeFallback limits the tries at a key for which the cache has a listing to fall back on.
const triesBeforeFallback = 3

// A bucket is what one client knows of a bucket.
type bucket struct {
	*remote
	id string // stands for the endpoint and the name in the cache

	asking sync.Mutex // held for a whole lookup, so that a key gets one answer
	// hasMovedOn says that some answer differs from the cache's listing. It is guarded by asking.
	hasMovedOn bool

	polling sync.Mutex // guards poller
	poller  *remote    // nil before the first poll, and after one that failed

	mu       sync.Mutex
	listings map[string]listing // by key
	unwanted map[string]bool    // the keys of the folders that were given to Discard
	// away is why the bucket is no longer asked for listings, or nil.
	away *unreachableError
	// stale says that some listing is from the cache, and not from the bucket.
	stale bool
}

// known returns what the client has already learned of a key, or of a folder above it.
func (b *bucket) known(key string) (listing, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, above := range withParents(key) {
		if found, ok := b.listings[above]; ok {
			return found.narrow(key), true
		}
	}
	return listing{}, false
}

// learned returns the client's listings, in the order of their keys.
func (b *bucket) learned() (listings []listing) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(b.listings)) {
		listings = append(listings, b.listings[key])
	}
	return listings
}

// lookUp returns what the bucket has at a key or, if the bucket is away, what it had when a config last loaded.
func (c *Client) lookUp(ctx context.Context, b *bucket, key string) (listing, error) {
	b.asking.Lock()
	defer b.asking.Unlock()
	if found, ok := b.known(key); ok {
		return found, nil
	}

	stored, isStored := c.cache.storedListing(b.id, key)
	// A file of today beside one of last week could give wrong answers.
	hasFallback := isStored && !b.hasMovedOn
	var found listing
	err := b.outage()
	if err == nil {
		found, err = b.askPatiently(ctx, key, hasFallback)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	away, isAway := errors.AsType[*unreachableError](err)
	if isAway {
		b.away = away
	}
	if isAway && hasFallback {
		b.stale = true
		found = stored
	} else if err != nil {
		return listing{}, err
	}
	b.hasMovedOn = b.hasMovedOn || isStored && !slices.Equal(found.Objects, stored.Objects)
	b.listings[key] = found
	return found, nil
}

// outage returns why the bucket is away, or nil.
func (b *bucket) outage() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.away == nil {
		return nil
	}
	return b.away
}

// askPatiently asks for a key, and waits out a short outage. With a fallback it gives up sooner, so that an outage
// delays a start only a little.
func (b *bucket) askPatiently(ctx context.Context, key string, hasFallback bool) (found listing, _ error) {
	start := time.Now()
	var tries int
	err := b.http.Retry(ctx, func() (_ bool, err error) {
		found, err = b.ask(ctx, key)
		tries++
		if hasFallback && (tries == triesBeforeFallback || time.Since(start) >= silence.Duration) {
			err = markUnreachable(err) // which is not retried
		}
		return false, err
	})
	return found, markUnreachable(err)
}

// markUnreachable turns an outage into ErrUnreachable.
func markUnreachable(err error) error {
	if download.IsOutage(err) {
		return &unreachableError{err.Error()}
	}
	return err
}

// contradicts reports whether the client knows that a version of an object is gone from the bucket, or is not wanted.
func (b *bucket) contradicts(o object) bool {
	if o.marksFolder() {
		return false
	}
	if now, ok := b.known(o.Key); ok && !slices.Contains(now.Objects, o) {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(withParents(o.Key), func(key string) bool { return b.unwanted[key] })
}
