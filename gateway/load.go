package gateway

import (
	"strings"

	"github.com/tutti-gateway/tutti/dag"
)

// Priority is that of a request. It says whose rows go first, and who is refused first.
type Priority = int

// The priorities.
const (
	Low Priority = iota - 1
	Normal
	High
)

// bulkRows is the size above which a request that names no priority has the low one.
const bulkRows = 64

// load is what the requests under way hold.
type load struct{ requests, rows, bytes int }

// share returns how much of a bound the requests may fill before one of a priority is refused. What is left is for
// those above it.
func share(bound, priority int) int {
	if priority <= Low {
		return bound - bound/4
	}
	return bound
}

// urgency reads the Priority header of RFC 9218, in which 3 is the default and less is more urgent.
func urgency(header string) (priority int, named bool) {
	for member := range strings.SplitSeq(header, ",") {
		switch strings.TrimSpace(member) {
		case "u=0", "u=1", "u=2":
			priority = High
			named = true
		case "u=3":
			priority = Normal
			named = true
		case "u=4", "u=5", "u=6", "u=7":
			priority = Low
			named = true
		}
	}
	return priority, named
}

// Prioritize sets the priority of a request whose body names one, as far as the caller's grant allows.
func (l Lease) Prioritize(priority Priority) { l.prioritize(priority, true) }

func (t *ticket) prioritize(priority Priority, named bool) {
	t.priority = priority
	t.named = named
	if t.grant.Priority != nil {
		t.priority = min(priority, *t.grant.Priority)
	}
}

// levelParameter is Triton's name for the priority of a request, on its own scale.
const levelParameter = "priority"

// capLevel holds one of Triton's levels to the caller's highest priority. 1 is high, 2 is normal, and 0 is none.
func (g Grant) capLevel(level uint64) uint64 {
	if level == 0 || g.Priority == nil {
		return level
	}
	return max(level, uint64(max(High+1-*g.Priority, 1)))
}

// capLevelIn is capLevel for a level among parameters, which a remote server reads as well.
func (g Grant) capLevelIn(parameters map[string]any) {
	if g.Priority == nil {
		return
	}
	switch level := parameters[levelParameter].(type) {
	case int64:
		if level > 0 {
			parameters[levelParameter] = int64(g.capLevel(uint64(level)))
		}
	case uint64:
		parameters[levelParameter] = g.capLevel(level)
	case float64:
		if level > 0 {
			parameters[levelParameter] = max(level, float64(g.capLevel(1)))
		}
	}
}

func (t *ticket) enter() error {
	if t.caller != nil {
		t.prioritize(urgency(t.caller.Header("Priority")))
	}
	s := t.service
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.current == nil:
		return ErrNotReady
	case s.load.requests >= share(s.limits.Requests, t.priority):
		return overloaded(s.limits.Requests, "requests")
	}
	s.load.requests++
	t.of = s.current
	t.of.leases.Add(1)
	return nil
}

func overloaded(limit int, what string) error {
	return dag.Errorf(dag.Overloaded, "the server is at its limit of %d %s at once: try again later", limit, what)
}

// take counts rows and bytes as under way. A request that is alone gets them whatever the bounds, since trying
// again would not help it. Its rows may show it to be of a low priority, so they are held to every bound.
func (t *ticket) take(rows, bytes, priority int) error {
	s := t.service
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case t.caller == nil:
	case rows > 0 && s.load.requests > share(s.limits.Requests, priority):
		return overloaded(s.limits.Requests, "requests")
	case rows > 0 && s.load.rows > 0 && s.load.rows+rows > share(s.limits.ActiveRows, priority):
		return overloaded(s.limits.ActiveRows, "rows")
	case (bytes > 0 || rows > 0 && priority <= Low) && s.load.bytes > t.bytes && s.load.bytes+bytes > share(s.limits.ActiveBytes, priority):
		return overloaded(s.limits.ActiveBytes, "bytes")
	}
	s.load.rows, s.load.bytes, t.bytes = s.load.rows+rows, s.load.bytes+bytes, t.bytes+bytes
	return nil
}

// Reserve counts bytes of a request as they arrive, until the lease is released. It refuses them if the server
// holds too many already.
func (l Lease) Reserve(bytes int) error {
	err := l.take(0, bytes, l.priority)
	if err != nil {
		countRefusal(l.caller, err)
	}
	return err
}

// Release ends the lease. It must be called once.
func (l Lease) Release() {
	s := l.service
	s.mu.Lock()
	defer s.mu.Unlock()
	s.load.requests--
	s.load.bytes -= l.bytes
	l.of.leases.Done()
}
