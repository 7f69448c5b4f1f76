package memory

import (
	"context"
	"errors"
)

// Tab is the memory of one part of a request, such as one call of a step. What is on a tab is on its parent too.
//
// A tab is safe for concurrent use. One that is nil or has no account takes any charge, and counts nothing.
type Tab struct {
	account *Account
	parent  *Tab
	ctx     context.Context // ends a wait

	// The account's mu guards the rest.
	sums
	// share, if not 0, bounds what may be charged ahead. overShare says that a charge was refused for that.
	share     int
	overShare bool
	// settled says that the work has ended, so that later charges are ignored.
	settled bool
}

// sums are three views of the same memory, of which the largest counts.
type sums struct {
	charged  int // by Charge, and by the tab's children
	recorded int // by Record
	expected int // by Expect
}

func (s sums) known() int { return max(s.charged, s.recorded) }

func (s sums) size() int { return max(s.known(), s.expected) }

// ErrOverShare is the error of a charge that would take a tab past its share.
var ErrOverShare = errors.New("the rows that run together need more than their share of memory")

// Open starts a tab under another, which may be nil. The context ends its waits.
func (t *Tab) Open(ctx context.Context, parent *Tab) {
	if parent.counts() {
		*t = Tab{account: parent.account, parent: parent, ctx: ctx}
	}
}

func (t *Tab) counts() bool { return t != nil && t.account != nil }

// Charge accounts for bytes that are about to be allocated. It waits up to MaxWait for room. Its error wraps
// ErrTooLarge or ErrFull, or is the context's or ErrOverShare, and the caller passes it on without allocating.
func (t *Tab) Charge(bytes int) error { return t.change(sums{charged: bytes}, before) }

// Refund takes back a charge, for memory that is no longer used.
func (t *Tab) Refund(bytes int) { _ = t.change(sums{charged: -bytes}, after) }

// Record accounts for bytes that have been allocated, whether or not they were charged. It never waits.
func (t *Tab) Record(bytes int) error { return t.change(sums{recorded: bytes}, after) }

// Expect holds room for about so many bytes more, which later charges and records use up. It waits as Charge does, but
// an estimate is never too large: it is cut to what the account may hold. Each call replaces the last.
func (t *Tab) Expect(bytes int) error {
	if !t.counts() {
		return nil
	}
	a := t.account
	most := int(a.budget.perRequest.Load())
	a.mu.Lock()
	others := a.size() - t.size()
	expected := min(t.known()+bytes, most-others)
	by := sums{expected: max(expected, 0) - t.expected}
	a.mu.Unlock()
	return t.change(by, guessed)
}

// Settle ends the work of a tab and of all those under it. Of their memory, only so many bytes are still in use.
// A tab may be settled again. It never waits, and can fail only if the bytes are more than the tab had.
func (t *Tab) Settle(bytes int) error {
	if !t.counts() {
		return nil
	}
	a := t.account
	a.mu.Lock()
	was := a.billed()
	t.parent.add(sums{charged: bytes - t.size()})
	t.sums = sums{recorded: bytes}
	t.settled = true
	more := a.billed() - was
	a.mu.Unlock()

	if more < 0 {
		a.budget.adjust(a, more)
	}
	if more <= 0 {
		return nil
	}
	err := a.budget.acquire(t.ctx, a, more, after)
	if err != nil {
		a.budget.adjust(a, more) // the memory exists until the request has failed
	}
	return err
}

// Close gives back all that is on a tab.
func (t *Tab) Close() { _ = t.Settle(0) }

// change adds to the tab's sums, if the shares and the budget allow it.
func (t *Tab) change(by sums, when timing) error {
	if !t.counts() || by == (sums{}) {
		return nil
	}
	a := t.account
	a.mu.Lock()
	was := a.billed()
	t.add(by)
	more := a.billed() - was
	grows := by.size() > 0
	overShare := grows && when != after && t.markOverShare()
	ctx := t.ctx
	a.mu.Unlock()

	var err error
	switch {
	case overShare:
		err = ErrOverShare
	case more > 0:
		err = a.budget.acquire(ctx, a, more, when)
	case more < 0:
		a.budget.adjust(a, more)
	}
	if err != nil {
		t.undo(by, more)
	}
	return err
}

// undo takes back a change for which the budget has not given the bytes.
func (t *Tab) undo(by sums, notGiven int) {
	a := t.account
	a.mu.Lock()
	was := a.billed()
	t.add(sums{charged: -by.charged, recorded: -by.recorded, expected: -by.expected})
	fell := was - a.billed()
	a.mu.Unlock()
	if fell != notGiven { // other tabs have changed meanwhile
		a.budget.adjust(a, notGiven-fell)
	}
}

// add changes a tab's sums, and passes the change of its size up to the account.
func (t *Tab) add(by sums) {
	for ; t != nil && !t.settled; t = t.parent {
		was := t.size()
		t.charged += by.charged
		t.recorded += by.recorded
		t.expected += by.expected
		by = sums{charged: t.size() - was}
	}
}

// markOverShare finds the innermost tab that is past its share, if any. A tab with a share answers for all below it.
func (t *Tab) markOverShare() bool {
	for ; t != nil && !t.settled; t = t.parent {
		if t.share > 0 && t.size() > t.share {
			t.overShare = true
			return true
		}
	}
	return false
}

// maxShare bounds a share where memory is plentiful.
const maxShare = 256 << 20

// Divisible says that the tab's work could be done again in smaller parts. A charge that takes it past a share of what
// a request may hold is then refused with ErrOverShare.
func (t *Tab) Divisible() {
	if t.counts() {
		t.share = int(min(t.account.budget.perRequest.Load()/4, maxShare))
	}
}

// OverShare reports whether a charge was refused for the share of this tab.
func (t *Tab) OverShare() bool {
	if !t.counts() {
		return false
	}
	t.account.mu.Lock()
	defer t.account.mu.Unlock()
	return t.overShare
}

// Charged returns the bytes that were charged to the tab ahead of their allocation, or to its children.
func (t *Tab) Charged() int {
	if !t.counts() {
		return 0
	}
	t.account.mu.Lock()
	defer t.account.mu.Unlock()
	return t.charged
}

// CouldHold returns the error that a charge would get if its request held so many bytes in all and were alone.
func (t *Tab) CouldHold(bytes int) error {
	if !t.counts() {
		return nil
	}
	b := t.account.budget
	if int64(bytes) <= b.perRequest.Load() {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.errTooLarge(bytes)
}

// Detach returns a new account with the tab's budget, for work that several requests share or that outlives this one.
// The result must be closed.
func (t *Tab) Detach(ctx context.Context) *Tab {
	if !t.counts() {
		return nil
	}
	a := t.account.budget.NewAccount(ctx)
	a.Patient = t.account.Patient
	return &a.Tab
}
