package gateway

import "github.com/tutti-gateway/tutti/dag"

// load is what all the requests under way hold together. Limits bounds each of the three.
//
// A request takes its slot as it is admitted, its bytes as its body arrives, and its rows as it starts to run.
// None of them waits for room: a request that does not fit is refused at once.
type load struct{ requests, rows, bytes int }

// limitAt returns how much of a limit may be in use before a request of some priority is refused.
// The last quarter is kept for the priorities above Low.
func limitAt(priority Priority, limit int) int {
	if priority <= Low {
		return limit - limit/4
	}
	return limit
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
	s.load.requests++
	a.generation = s.current
	a.generation.leases.Add(1)
	return nil
}

// releaseSlot undoes acquireSlot, and gives back the request's bytes.
func (a *admission) releaseSlot() {
	s := a.service
	s.mu.Lock()
	defer s.mu.Unlock()
	s.load.requests--
	s.load.bytes -= a.reservedBytes
	a.generation.leases.Done()
}

// Reserve counts bytes of a request as they arrive, until the lease is released. It refuses them if the server
// holds too many already.
func (l Lease) Reserve(bytes int) error {
	err := l.acquire(0, bytes, l.priority)
	if err != nil {
		countRefusal(l.caller, err)
	}
	return err
}

// acquire adds rows and bytes to the load, if there is room. The program's own requests are never refused.
func (a *admission) acquire(rows, bytes int, priority Priority) error {
	s := a.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if a.caller != nil {
		if err := a.checkRoomLocked(rows, bytes, priority); err != nil {
			return err
		}
	}
	s.load.rows += rows
	s.load.bytes += bytes
	a.reservedBytes += bytes
	return nil
}

// checkRoomLocked refuses rows or bytes that would take the load past a limit. The service's mu must be held.
//
// A request that is alone gets them whatever the limits, since trying again would not help it. The number of rows may
// have lowered the request's priority since it was admitted, so with rows every limit is checked again.
func (a *admission) checkRoomLocked(rows, bytes int, priority Priority) error {
	used := &a.service.load
	limits := &a.service.limits
	hasRows := rows > 0

	if hasRows && used.requests > limitAt(priority, limits.Requests) {
		return overloaded(limits.Requests, "requests")
	}

	othersHaveRows := used.rows > 0
	if hasRows && othersHaveRows && used.rows+rows > limitAt(priority, limits.ActiveRows) {
		return overloaded(limits.ActiveRows, "rows")
	}

	mayHaveBeenLowered := hasRows && priority <= Low
	checksBytes := bytes > 0 || mayHaveBeenLowered
	othersHaveBytes := used.bytes > a.reservedBytes
	if checksBytes && othersHaveBytes && used.bytes+bytes > limitAt(priority, limits.ActiveBytes) {
		return overloaded(limits.ActiveBytes, "bytes")
	}
	return nil
}

// releaseRows gives back rows that acquire counted.
func (a *admission) releaseRows(rows int) {
	s := a.service
	s.mu.Lock()
	defer s.mu.Unlock()
	s.load.rows -= rows
}

func overloaded(limit int, unit string) error {
	return dag.Errorf(dag.Overloaded, "the server is at its limit of %d %s at once: try again later", limit, unit)
}
