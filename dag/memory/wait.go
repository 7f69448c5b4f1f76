package memory

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// This file decides which charge is granted, which waits and which is refused.

const (
	// MaxWait is how long a charge waits for room before it is refused.
	MaxWait = 10 * time.Second
	// MaxBodyWait is that for the body of a request, on which no work has been spent yet.
	MaxBodyWait = 2 * time.Second
)

// waiter is a charge that waits.
type waiter struct {
	account *Account
	bytes   int
	outcome chan error // gets one value, as the waiter leaves the list
}

// timing says how a charge relates to the allocation that it stands for.
type timing uint8

const (
	// before is for memory that is yet to be allocated, so the charge can wait.
	before timing = iota
	// arriving is like before, for a body on its way in.
	arriving
	// guessed is like before, for a size that is an estimate. It is no ground for calling a request too large.
	guessed
	// after is for memory that exists. Waiting would only keep it longer.
	after
)

// acquire adds bytes to what an account holds.
func (b *Budget) acquire(ctx context.Context, a *Account, bytes int, when timing) error {
	w, err := b.grantOrEnlist(a, bytes, when)
	if w == nil {
		return err
	}

	var expired <-chan time.Time
	switch {
	case a.Patient:
	case when == arriving:
		expired = time.After(MaxBodyWait)
	default:
		expired = time.After(MaxWait)
	}
	select {
	case err := <-w.outcome:
		return err
	case <-expired:
	case <-ctx.Done():
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if slices.Contains(b.waiters, w) {
		b.dismiss(w, cmp.Or(ctx.Err(), b.errFull()))
		b.wake()
	}
	return <-w.outcome
}

// grantOrEnlist settles a charge at once if it can, and otherwise returns its place among the waiters.
func (b *Budget) grantOrEnlist(a *Account, bytes int, when timing) (*waiter, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if when != guessed && a.held+bytes > b.largeLimit() {
		return nil, b.errTooLarge()
	}
	b.classify(a, a.held+bytes)

	if when == after {
		if a.large && !a.Patient && b.usedByLarge+bytes > b.overdrawn() {
			return nil, b.errFull()
		}
		b.add(a, bytes)
		return nil, nil
	}
	if len(b.waiters) == 0 && b.fits(a, bytes) {
		b.add(a, bytes)
		return nil, nil
	}
	if a.large && !a.Patient && b.usedByLarge > b.overdrawn() && a.held > 0 {
		return nil, b.errFull()
	}

	w := &waiter{account: a, bytes: bytes, outcome: make(chan error, 1)}
	at, _ := slices.BinarySearchFunc(b.waiters, a.age+1, func(w *waiter, age uint64) int { return cmp.Compare(w.account.age, age) })
	b.waiters = slices.Insert(b.waiters, at, w)
	b.wake()
	if len(w.outcome) > 0 {
		return nil, <-w.outcome
	}
	return w, nil
}

// classify gives an account its age, and makes it large if it is to hold that many bytes.
func (b *Budget) classify(a *Account, bytes int) {
	if a.age == 0 {
		b.lastAge++
		a.age = b.lastAge
	}
	if !a.large && bytes > b.smallLimit() {
		a.large = true
		b.usedByLarge += a.held
		select {
		case b.stirred <- struct{}{}:
		default:
		}
	}
}

func (b *Budget) fits(a *Account, bytes int) bool {
	if !a.large {
		return b.used+bytes <= b.room
	}
	if b.usedByLarge == a.held { // it is the only large one, and its charge is within the limit for one
		return b.used+bytes <= b.room || b.used == a.held
	}
	return !b.nearLimit && b.used+bytes <= b.room && b.usedByLarge+bytes <= b.largeLimit()
}

func (b *Budget) add(a *Account, bytes int) {
	a.held += bytes
	b.used += bytes
	b.peak = max(b.peak, b.used)
	if a.large {
		b.usedByLarge += bytes
	}
}

// adjust changes what an account holds, with no check.
func (b *Budget) adjust(a *Account, bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(a, bytes)
	if a.large && bytes < 0 && a.held <= b.smallLimit()/2 { // its bulk is gone, so its last steps need not queue
		a.large = false
		b.usedByLarge -= a.held
	}
	b.wake()
}

// wake grants the charges that fit. Large ones go strictly by age, so that none starves.
func (b *Budget) wake() {
	if len(b.waiters) == 0 {
		return
	}
	largeWaits := false
	b.waiters = slices.DeleteFunc(b.waiters, func(w *waiter) bool {
		if w.account.large && largeWaits || !b.fits(w.account, w.bytes) {
			largeWaits = largeWaits || w.account.large
			return false
		}
		b.add(w.account, w.bytes)
		w.outcome <- nil
		return true
	})
	b.breakDeadlock()
}

// breakDeadlock sees that the oldest waiter will fit once the accounts that are not waiting have closed. Until it
// would, the other waiter that holds most is refused. If none can be, the oldest gets its bytes all the same.
func (b *Budget) breakDeadlock() {
	for len(b.waiters) > 0 {
		oldest := b.waiters[0]
		held, victim := b.heldByWaiters()
		allowed := b.room
		if oldest.account.large {
			allowed = b.largeLimit()
		}
		switch {
		case held+oldest.bytes <= allowed:
			return
		case victim != nil:
			b.dismiss(victim, b.errFull())
		case b.used > held: // others still run, and will make some room
			return
		default:
			b.add(oldest.account, oldest.bytes)
			b.dismiss(oldest, nil)
			return
		}
	}
}

// heldByWaiters returns what the waiting accounts hold, and the waiter to refuse first, if there is one.
func (b *Budget) heldByWaiters() (held int, victim *waiter) {
	for i, w := range b.waiters {
		a := w.account
		if i > 0 && a == b.waiters[i-1].account {
			continue
		}
		held += a.held
		if i > 0 && !a.Patient && a.held > 0 && (victim == nil || a.held >= victim.account.held) {
			victim = w
		}
	}
	return held, victim
}

func (b *Budget) dismiss(w *waiter, outcome error) {
	b.waiters = slices.DeleteFunc(b.waiters, func(other *waiter) bool { return other == w })
	w.outcome <- outcome
}
