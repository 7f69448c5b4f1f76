package decode

import "math/bits"

// This file holds the key-value cache to the budget of memory. A row stays in the queue until the cache can grow for it.

// cacheBytes returns the most that the cache takes for some rows. It is a rectangle, whose sides double as they grow, so
// one long row costs as much in every slot.
func (s *Scheduler) cacheBytes(rows []*row) int {
	var prompt, answer, prompts int
	for _, r := range rows {
		prompt = max(prompt, len(r.Prompt))
		answer = max(answer, r.MaxTokens)
		prompts += len(r.Prompt) // each row holds its own until it joins the batch
	}
	slots := min(doubled(len(rows)), s.maxActive)
	return (slots*(doubled(prompt)+doubled(answer)) + prompts) * s.tokenBytes
}

// doubled returns the least power of two that is at least n, or 0 for 0.
func doubled(n int) int {
	if n == 0 {
		return 0
	}
	return 1 << bits.Len(uint(n-1))
}

// growCache reports whether the cache has room for one more row. A row that would be alone always has. The lock is held.
func (s *Scheduler) growCache(next *row) bool {
	return s.cache.Grow(next.call.ctx, s.cacheBytes(append(s.active, next)), len(s.active) == 0)
}
