package memory

import "context"

// This file is what a step uses. Each function works on the tab of its context, and does nothing if there is none.

// Charge accounts for bytes that are about to be allocated. It waits up to MaxWait for room. Its error wraps
// ErrTooLarge or ErrFull, or is the context's or ErrOverShare, and the caller passes it on without allocating.
func Charge(ctx context.Context, bytes int) error {
	if bytes == 0 {
		return nil
	}
	return From(ctx).change(ctx, sums{charged: bytes}, before)
}

// ChargeNow is Charge for memory that has come unasked. It never waits.
func ChargeNow(ctx context.Context, bytes int) error {
	return From(ctx).change(ctx, sums{charged: bytes}, after)
}

// Refund takes back a charge, for memory that is no longer used.
func Refund(ctx context.Context, bytes int) { _ = From(ctx).change(ctx, sums{charged: -bytes}, after) }

// Borrow calls build with so many bytes charged. Of those, the ones that build says its result holds stay charged.
func Borrow(ctx context.Context, bytes int, build func() (kept int, err error)) error {
	if err := Charge(ctx, bytes); err != nil {
		return err
	}
	kept, err := build()
	Refund(ctx, bytes-min(kept, bytes))
	return err
}

// Record accounts for bytes that have been allocated, whether or not they were charged. It never waits.
func Record(ctx context.Context, bytes int) error {
	return From(ctx).change(ctx, sums{recorded: bytes}, after)
}

// Expect holds room for about so many bytes more, which later charges and records use up. It waits as Charge does, but
// an estimate is never too large: it is cut to what the request may hold, and gives way to real charges.
func Expect(ctx context.Context, bytes int) error {
	t := From(ctx)
	if t == nil {
		return nil
	}
	a := t.account
	most := int(a.budget.perRequest.Load())
	a.mu.Lock()
	raise := t.known() + min(bytes, most) - t.expected
	a.mu.Unlock()
	return t.change(ctx, sums{expected: max(raise, 0)}, guessed)
}

// CouldHold returns the error that a charge would get if its request held so many bytes in all and were alone.
func CouldHold(ctx context.Context, bytes int) error {
	t := From(ctx)
	if t == nil || int64(bytes) <= t.account.budget.perRequest.Load() {
		return nil
	}
	return t.account.budget.errTooLarge()
}
