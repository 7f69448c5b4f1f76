// Package retry keeps failures from multiplying.
//
// Each model has one Budget (budget.go) for every call that repeats another: a retry on another server, a hedge, and
// the Search (search.go) for the rows that made a batch fail. An error that is marked as a Refusal (refusal.go) is the
// model's own verdict, and no layer sends those same rows again.
package retry

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// callCost is the time in which a budget regains one call by itself.
	callCost = 50 * time.Millisecond
	// rowsPerCall is how many answered rows earn one call.
	rowsPerCall = 5
	// capacity is the calls that a full budget has.
	capacity = 128
	// searchCapacity is the part of those that searches may use, so that bad rows never keep good ones from a retry.
	searchCapacity = capacity / 2

	// slotsPerSearch is how many of a model's slots there are for each that searches may hold.
	slotsPerSearch = 4
	// searchPermits is the size of the semaphore of searches. Each takes a part that depends on the model's slots.
	searchPermits = 1 << 30
)

// Budget is the repeated calls that a model may get: 20 a second and one for every 5 rows that it answers, of which it
// saves up to 128. It is safe for concurrent use.
type Budget struct {
	origin time.Time
	// fullAt is when the budget will be full again, as the time since origin. Zero stands for any time in the past.
	fullAt   atomic.Int64
	searches *semaphore.Weighted
}

// NewBudget returns a full budget.
func NewBudget() *Budget {
	return &Budget{origin: time.Now(), searches: semaphore.NewWeighted(searchPermits)}
}

// Earn credits the budget for rows that the model has answered.
func (b *Budget) Earn(rows int) {
	for {
		fullAt := b.fullAt.Load()
		if fullAt == 0 {
			return
		}
		sooner := fullAt - int64(rows)*int64(callCost/rowsPerCall)
		if b.fullAt.CompareAndSwap(fullAt, max(0, sooner)) {
			return
		}
	}
}

// Take spends one call on a retry or a hedge, and reports whether the budget had one.
func (b *Budget) Take() bool { return b.take(capacity) }

// Await is Take that waits for the budget to have a call. It reports false if ctx ends first.
func (b *Budget) Await(ctx context.Context) bool { return b.await(ctx, capacity) }

// Charge accounts for a call that is made whatever the budget has left: one that parts a caller from others with whom
// its rows failed.
func (b *Budget) Charge() { b.take(searchCapacity) }

// take spends one call, unless more than limit would then be missing from the budget.
func (b *Budget) take(limit int64) bool {
	for {
		now := int64(time.Since(b.origin))
		fullAt := b.fullAt.Load()
		later := max(now, fullAt) + int64(callCost)
		if later-now > limit*int64(callCost) {
			return false
		}
		if b.fullAt.CompareAndSwap(fullAt, later) {
			return true
		}
	}
}

func (b *Budget) await(ctx context.Context, limit int64) bool {
	for ctx.Err() == nil {
		if b.take(limit) {
			return true
		}
		select {
		case <-time.After(callCost):
		case <-ctx.Done():
		}
	}
	return false
}

// inSearchSlot calls f once searches hold less than their share of a model's slots, which is at least one.
func (b *Budget) inSearchSlot(ctx context.Context, slots int, f func()) error {
	permits := int64(searchPermits / max(1, slots/slotsPerSearch))
	if err := b.searches.Acquire(ctx, permits); err != nil {
		return err
	}
	defer b.searches.Release(permits)
	f()
	return nil
}
