package rediscache

import (
	"context"
	"strconv"
	"time"
)

// changedRoot starts the keys that say when a cached step's answers were last seen to change. They outlive the entries
// from before that, and are no entries themselves.
const changedRoot = "tutti:cache-changed:"

// SetChanged tells the other gateways, and this one after a restart, that a step's entries from before a time are stale.
func (s *Store) SetChanged(step string, at time.Time) {
	s.Put(changedRoot+step, strconv.AppendInt(nil, at.UnixMilli(), 10))
}

// Changed returns what SetChanged was last given, or the zero time.
func (s *Store) Changed(ctx context.Context, step string) time.Time {
	if s.health.away.Load() {
		return time.Time{}
	}
	values, err := s.getInTime(ctx, []string{changedRoot + step})
	if err != nil {
		return time.Time{}
	}
	millis, err := strconv.ParseInt(values[0], 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.UnixMilli(min(millis, time.Now().UnixMilli())) // another's clock may be ahead
}
