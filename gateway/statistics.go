package gateway

import (
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
)

// Statistics are the totals of one ensemble since the service started, over all doors.
// A request that a door refuses before it runs is not counted.
type Statistics struct {
	Succeeded, Failed Total
	// Rows counts those of the requests that succeeded.
	Rows uint64
	// Last is when the latest request began, or zero.
	Last time.Time
}

// Total is a number of requests and the time that they took together.
type Total struct {
	Count uint64
	Took  time.Duration
}

// Statistics returns those of an ensemble.
func (s *Service) Statistics(ensemble string) Statistics {
	s.mu.Lock()
	t := s.tallies[ensemble]
	s.mu.Unlock()
	if t == nil {
		return Statistics{}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.Statistics
}

// tally has a lock and not atomics, since callers divide one total by another.
type tally struct {
	mu sync.Mutex
	Statistics
}

// talliesOf returns a tally for each plan, which goes on from that of an earlier plan of its name. s.mu is held.
func (s *Service) talliesOf(config *configs.Config) map[*dag.Plan]*tally {
	tallies := map[*dag.Plan]*tally{}
	for _, plan := range config.Plans() {
		if s.tallies[plan.Name()] == nil {
			s.tallies[plan.Name()] = new(tally)
		}
		tallies[plan] = s.tallies[plan.Name()]
	}
	return tallies
}

func (t *tally) add(start time.Time, rows int, err error) {
	took := time.Since(start)
	t.mu.Lock()
	defer t.mu.Unlock()
	total := &t.Failed
	if err == nil {
		total = &t.Succeeded
		t.Rows += uint64(rows)
	}
	total.Count++
	total.Took += took
	if start.After(t.Last) {
		t.Last = start
	}
}
