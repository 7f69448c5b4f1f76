package gateway

import (
	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/dag"
)

// load is what all the requests under way hold together, apart from memory. Limits bounds each of the three numbers.
//
// A request takes its slot as it is admitted, its bytes as its body arrives, and its rows as it starts to run.
// None of them waits for room: a request that does not fit is refused at once.
type load struct {
	requests, rows, bytes int
	// byCaller has the requests of each caller that has a name and some under way.
	byCaller map[string]int
}

// limitAt returns how much of a limit may be in use before a request of some priority is refused.
// The last quarter is kept for the priorities above Low.
func limitAt(priority Priority, limit int) int {
	if priority <= Low {
		return limit - limit/4
	}
	return limit
}

// shareFactor is how many slots one ensemble or one caller may hold for each that it leaves free.
const shareFactor = 7

// exceedsShare reports whether a party that holds some slots may not have another, which would leave so many free.
//
// The share shrinks as others fill the rest. So one party gets 7 of 8 slots, two get 14 of 15 together, and a party that
// has none finds one free.
func exceedsShare(held, free int) bool { return held > 0 && held >= shareFactor*free }

// RequestsOfOne returns the most requests that one ensemble or one caller may have under way, if there are no others.
func (l Limits) RequestsOfOne() int {
	return max(l.Requests-(l.Requests+shareFactor)/(shareFactor+1), 1)
}

// acquireSlot counts the request as under way, and keeps the current config open for it.
func (a *admission) acquireSlot() error {
	s := a.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		return ErrNotReady
	}
	if s.load.requests >= limitAt(a.priority, s.limits.Requests) {
		return overloaded(s.limits.Requests, "requests")
	}
	if name := a.grant.Name; name != "" {
		if held := s.load.byCaller[name]; exceedsShare(held, s.limits.Requests-s.load.requests-1) {
			return overShare("this caller", held, s.limits.Requests)
		}
		s.load.byCaller[name]++
	}
	s.load.requests++
	a.crowded = 2*s.load.requests > s.limits.Requests
	a.generation = s.current
	a.generation.leases.Add(1)
	return nil
}

// releaseSlot undoes acquireSlot, and gives back the request's bytes.
func (a *admission) releaseSlot() {
	s := a.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if name := a.grant.Name; name != "" {
		s.load.byCaller[name]--
		if s.load.byCaller[name] == 0 {
			delete(s.load.byCaller, name)
		}
	}
	s.load.requests--
	s.load.bytes -= a.reservedBytes
	a.generation.leases.Done()
}

// acquireBytes adds bytes of a body to the load, if Limits.ActiveBytes is set and leaves room.
// A request that is alone gets them whatever the limit, since trying again would not help it.
func (a *admission) acquireBytes(bytes int) error {
	s := a.service
	if s.limits.ActiveBytes == 0 || a.caller == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := a.checkBytesLocked(bytes, a.priority); err != nil {
		return err
	}
	s.load.bytes += bytes
	a.reservedBytes += bytes
	return nil
}

func (a *admission) checkBytesLocked(more int, priority Priority) error {
	s := a.service
	othersHaveBytes := s.load.bytes > a.reservedBytes
	if othersHaveBytes && s.load.bytes+more > limitAt(priority, s.limits.ActiveBytes) {
		return overloaded(s.limits.ActiveBytes, "bytes")
	}
	return nil
}

// acquireRows adds rows for an ensemble to the load, if there is room. The program's own requests are never refused.
func (a *admission) acquireRows(ensemble *recorder, rows int, priority Priority) error {
	s := a.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if a.caller != nil {
		if err := a.checkRowsLocked(ensemble, rows, priority); err != nil {
			return err
		}
	}
	s.load.rows += rows
	ensemble.running++
	return nil
}

// checkRowsLocked refuses rows that would take the load past a limit. The service's mu must be held.
//
// The number of rows may have lowered the request's priority since it was admitted, so every limit is checked again.
func (a *admission) checkRowsLocked(ensemble *recorder, rows int, priority Priority) error {
	used := &a.service.load
	limits := &a.service.limits
	if err := a.checkShareLocked(ensemble); err != nil {
		return err
	}
	switch {
	case used.requests > limitAt(priority, limits.Requests):
		return overloaded(limits.Requests, "requests")
	case used.rows > 0 && used.rows+rows > limitAt(priority, limits.ActiveRows):
		return overloaded(limits.ActiveRows, "rows")
	case priority <= Low:
		return a.checkBytesLocked(0, priority)
	}
	return nil
}

// checkShare refuses a request whose ensemble has its share of the slots. acquireRows checks that again, but a refusal
// costs less before the body is read.
func (a *admission) checkShare(ensemble *recorder) error {
	if !a.crowded {
		return nil
	}
	a.service.mu.Lock()
	defer a.service.mu.Unlock()
	return a.checkShareLocked(ensemble)
}

func (a *admission) checkShareLocked(ensemble *recorder) error {
	s := a.service
	if exceedsShare(ensemble.running, s.limits.Requests-s.load.requests) && a.generation.hasSeveralModels() {
		return overShare("this ensemble or model", ensemble.running, s.limits.Requests)
	}
	return nil
}

// hasSeveralModels reports whether callers have more than one ensemble or model to choose from.
func (g *generation) hasSeveralModels() bool {
	return len(g.recorders) > 1 || remote.FleetOf(g.config.Set) != nil
}

// releaseRows undoes acquireRows.
func (a *admission) releaseRows(ensemble *recorder, rows int) {
	s := a.service
	s.mu.Lock()
	defer s.mu.Unlock()
	s.load.rows -= rows
	ensemble.running--
}

func overloaded(limit int, unit string) error {
	return dag.Errorf(dag.Overloaded, "the server is at its limit of %d %s at once: try again later", limit, unit)
}

func overShare(party string, held, limit int) error {
	return dag.Errorf(dag.Overloaded,
		"%s has %d requests under way, and the rest of the server's limit of %d is kept for others: try again later", party, held, limit)
}
