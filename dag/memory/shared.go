package memory

import "context"

// Shared is memory that many requests use together, such as the key-value cache of a batch. Its zero value holds none.
// It is not safe for concurrent use.
type Shared struct{ account Account }

// Grow sets the bytes that are held, if that leaves the small requests their room, and reports whether it did.
// With force it always does. It never waits. The context is that of a request that needs the bytes, and gives the budget.
func (s *Shared) Grow(ctx context.Context, bytes int, force bool) bool {
	a := &s.account
	if from := From(ctx); from != nil && a.held == 0 {
		a.budget = from.account.budget
	}
	b := a.budget
	if b == nil {
		return true
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	more := bytes - a.held
	if more <= 0 {
		return true
	}
	b.classify(a, bytes)
	if !force && a.large && (bytes > b.largeLimit() || b.usedByLarge+more > b.overdrawn()) {
		return false
	}
	b.add(a, more)
	return true
}

// Shrink lowers the bytes that are held.
func (s *Shared) Shrink(bytes int) {
	if a := &s.account; bytes < a.held {
		a.budget.adjust(a, bytes-a.held)
	}
}
