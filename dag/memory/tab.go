package memory

import (
	"context"
	"errors"
)

// Tab is the memory of one part of a request, such as one call of a step. What is on a tab is on its parent too.
//
// A tab is the context of its work, so that whatever the work calls can charge to it. It is safe for concurrent use.
type Tab struct {
	context.Context
	account *Account
	parent  *Tab // nil for the account's own tabs

	// The account's mu guards the rest.
	sums
	// divisible says that the tab may be charged only its share. overShare says that a charge was refused for that.
	divisible, overShare bool
	// settled says that the work has ended, so that later charges are ignored.
	settled bool
}

// sums are three views of the same memory, of which the largest counts.
type sums struct {
	charged  int // by Charge, and by the tab's children
	recorded int // by Record
	expected int // by Expect
	// guessedBelow is the part of charged that the children only expect.
	guessedBelow int
}

func (s sums) known() int { return max(s.charged, s.recorded) }

func (s sums) size() int { return max(s.known(), s.expected) }

// guessed returns the part of the size that is only expected.
func (s sums) guessed() int { return s.size() - max(s.charged-s.guessedBelow, s.recorded) }

type tabKey struct{}

// Value implements context.Context.
func (t *Tab) Value(key any) any {
	if _, ok := key.(tabKey); ok {
		return t
	}
	return t.Context.Value(key)
}

// From returns the innermost tab of a context, or nil.
func From(ctx context.Context) *Tab {
	if t, ok := ctx.(*Tab); ok {
		return t
	}
	t, _ := ctx.Value(tabKey{}).(*Tab)
	return t
}

// Open starts a tab under another, as a child of ctx.
func (t *Tab) Open(ctx context.Context, parent *Tab) {
	*t = Tab{Context: ctx, account: parent.account, parent: parent}
}

// Detach returns a context for work that may outlive the request that ctx belongs to, as when others wait for it too.
// Its memory counts as that request's until release is called.
func Detach(ctx context.Context) (_ context.Context, release func()) {
	from := From(ctx)
	if from == nil {
		return ctx, func() {}
	}
	a := from.account
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.detached == nil {
		a.detached = &Tab{account: a}
	}
	t := &Tab{Context: ctx, account: a, parent: a.detached}
	return t, t.Close
}

// Unused reports whether nothing but negligible amounts has ever been on the tab's account, as is true of most requests.
func (t *Tab) Unused() bool { return !t.account.used.Load() }

// Held returns the bytes that were charged to the tab ahead of their allocation, or that its children hold.
func (t *Tab) Held() int {
	if t.Unused() {
		return 0
	}
	t.account.mu.Lock()
	defer t.account.mu.Unlock()
	return t.charged
}

// Recorded returns the bytes that Record was told of.
func (t *Tab) Recorded() int {
	t.account.mu.Lock()
	defer t.account.mu.Unlock()
	return t.recorded
}

// Settle ends the work of a tab and of all those under it. Of their memory, only so many bytes are still in use.
// A tab may be settled again. It never waits, and can fail only if the bytes are more than the tab had.
func (t *Tab) Settle(bytes int) error {
	if bytes < Negligible && t.Unused() {
		return nil
	}
	t.account.used.Store(true)
	return t.settle(bytes)
}

func (t *Tab) settle(bytes int) error {
	a := t.account
	a.mu.Lock()
	t.set(sums{recorded: bytes})
	t.settled = true
	more := a.rebill()
	a.mu.Unlock()

	if more < 0 {
		a.budget.adjust(a, more)
	}
	if more <= 0 {
		return nil
	}
	err := a.budget.acquire(t, a, more, after)
	if err != nil {
		a.budget.adjust(a, more) // the memory exists until the request has failed
	}
	return err
}

// Close gives back all that is on a tab.
func (t *Tab) Close() { _ = t.settle(0) }

// change adds to the tab's sums, if the shares and the budget allow it. A nil tab takes any change.
func (t *Tab) change(ctx context.Context, by sums, when timing) error {
	if t == nil || by == (sums{}) {
		return nil
	}
	a := t.account
	a.used.Store(true)
	a.mu.Lock()
	t.add(by)
	more := a.rebill()
	overShare := by.size() > 0 && when != after && t.markOverShare()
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
	t.add(sums{charged: -by.charged, recorded: -by.recorded, expected: -by.expected})
	fell := -a.rebill()
	a.mu.Unlock()
	if fell != notGiven { // other tabs have changed meanwhile
		a.budget.adjust(a, notGiven-fell)
	}
}

// add changes the sums of a tab whose work has not ended.
func (t *Tab) add(by sums) {
	if !t.settled {
		t.set(sums{t.charged + by.charged, t.recorded + by.recorded, t.expected + by.expected, t.guessedBelow + by.guessedBelow})
	}
}

// set replaces the sums of a tab, and tells its parent.
func (t *Tab) set(to sums) {
	by := sums{charged: to.size() - t.size(), guessedBelow: to.guessed() - t.guessed()}
	t.sums = to
	if t.parent != nil && by != (sums{}) {
		t.parent.add(by)
	}
}

// ErrOverShare is the error of a charge that would take a divisible tab past its share.
var ErrOverShare = errors.New("the rows that run together need more than their share of memory")

// maxShare bounds a share where memory is plentiful.
const maxShare = 256 << 20

// Share returns the bytes that one part of a request should keep within, if it can be made smaller.
func (t *Tab) Share() int { return int(min(t.account.budget.perRequest.Load()/4, maxShare)) }

// SetDivisible says that the work of a new tab could be done again in smaller parts. A charge that would take the tab
// past its Share is then refused with ErrOverShare.
func (t *Tab) SetDivisible() { t.divisible = true }

// OverShare reports whether a charge was refused for the share of this tab.
func (t *Tab) OverShare() bool {
	if !t.divisible {
		return false
	}
	t.account.mu.Lock()
	defer t.account.mu.Unlock()
	return t.overShare
}

// markOverShare marks the outermost tab that is past its share, and reports whether there is one.
func (t *Tab) markOverShare() bool {
	var over *Tab
	for share := t.Share(); t != nil; t = t.parent {
		if t.divisible && t.size() > share {
			over = t
		}
	}
	if over != nil {
		over.overShare = true
	}
	return over != nil
}
