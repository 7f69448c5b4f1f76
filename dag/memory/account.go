package memory

import (
	"context"
	"sync"
	"sync/atomic"
)

// freeBytes is what an account holds before it turns to its budget, so that most requests never take the budget's lock.
// It is about what a connection costs, and the bound on requests covers both.
const freeBytes = 32 << 10

// Negligible is the size under which an answer or a body need not be counted, if its request has nothing else.
const Negligible = 4 << 10

// Account is the memory of one request. Its Tab is the parent of all the request's others.
// An account must be opened and closed, and is not to be copied.
type Account struct {
	Tab
	// Patient says that the account's charges wait for as long as it takes, and are never refused for want of room.
	// It is for a job that bounds its own requests.
	Patient bool

	budget *Budget
	// used says that something has been charged. Until then, its tabs have nothing to settle.
	used atomic.Bool
	// mu guards the account's tabs.
	mu sync.Mutex
	// detached is the parent of the tabs from Detach, which outlive the account's own. It is nil until there is one.
	detached *Tab
	// billed is what the tabs have asked of the budget.
	billed int

	// The budget's mu guards the rest.
	held  int
	age   uint64 // the order of its first charge, or 0
	large bool
}

// Open starts an account with a budget.
func (a *Account) Open(ctx context.Context, budget *Budget) {
	a.budget = budget
	a.Tab = Tab{Context: ctx, account: a}
}

// NewAccount returns an open account.
func (b *Budget) NewAccount(ctx context.Context) *Account {
	a := new(Account)
	a.Open(ctx, b)
	return a
}

// NewPatientAccount returns an open account that is Patient.
func (b *Budget) NewPatientAccount(ctx context.Context) *Account {
	a := b.NewAccount(ctx)
	a.Patient = true
	return a
}

// Announce says that the request will come to hold at least so many bytes, as the header of a body does. Nothing is
// charged, since the bytes may never come. But the request is refused if they could not fit, and queues as a large one.
func (a *Account) Announce(bytes int) error {
	if bytes <= freeBytes {
		return nil
	}
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes > b.largeLimit() {
		return b.errTooLarge()
	}
	b.classify(a, bytes)
	return nil
}

// Receive is Charge for a part of the request's body. It waits only up to MaxBodyWait.
func (a *Account) Receive(bytes int) error {
	return a.change(a.Context, sums{charged: bytes}, arriving)
}

// rebill works out what the account should hold of its budget, and returns how much that has risen. The caller holds mu.
// Estimates count only as far as a request may hold them, so they give way to what is really charged.
func (a *Account) rebill() (more int) {
	size := a.size()
	certain := size - a.guessed()
	if a.detached != nil {
		size += a.detached.size()
		certain += a.detached.size() - a.detached.guessed()
	}
	most := int(a.budget.perRequest.Load())
	billed := max(max(certain, min(size, most))-freeBytes, 0)
	more = billed - a.billed
	a.billed = billed
	return more
}
