package gateway

import (
	"strings"

	"github.com/tutti-gateway/tutti/dag"
)

// Priority says whose rows go first in a queue, and whose requests are refused first under load.
type Priority = int

// The priorities.
const (
	Low Priority = iota - 1
	Normal
	High
)

// bulkRows is the number of rows above which a request that names no priority gets Low.
const bulkRows = 64

// parsePriorityHeader reads the Priority header of RFC 9218, in which the urgency 3 is the default and less is more
// urgent. explicit is false if the header names no urgency.
func parsePriorityHeader(header string) (priority Priority, explicit bool) {
	for member := range strings.SplitSeq(header, ",") {
		switch strings.TrimSpace(member) {
		case "u=0", "u=1", "u=2":
			priority = High
		case "u=3":
			priority = Normal
		case "u=4", "u=5", "u=6", "u=7":
			priority = Low
		default:
			continue
		}
		explicit = true
	}
	return priority, explicit
}

// Prioritize sets the priority of a request whose body names one, as far as the caller's grant allows.
func (l Lease) Prioritize(priority Priority) { l.setPriority(priority, true) }

func (a *admission) setPriority(priority Priority, explicit bool) {
	if highest := a.grant.Priority; highest != nil {
		priority = min(priority, *highest)
	}
	a.priority = priority
	a.explicitPriority = explicit
}

// applyPriority puts the priority in a request for its steps to read, and caps any level that the request names.
func (a *admission) applyPriority(req *dag.Request) {
	req.Caller.Priority = a.priority
	if !a.explicitPriority && len(req.Rows) > bulkRows {
		req.Caller.Priority = Low
	}
	req.Caller.PriorityLevel = a.grant.capLevel(req.Caller.PriorityLevel)
	a.grant.capLevelParameter(req.Parameters)
}

// levelParameter names a priority level, which is how a remote Triton server counts: 1 is High, 2 is Normal, more is
// lower, and 0 is none.
const levelParameter = "priority"

// capLevel returns a level that is no more urgent than the caller's highest priority.
func (g Grant) capLevel(level uint64) uint64 {
	if level == 0 || g.Priority == nil {
		return level
	}
	mostUrgent := max(High+1-*g.Priority, 1)
	return max(level, uint64(mostUrgent))
}

// capLevelParameter applies capLevel to a level among the parameters, where a remote server would read it too.
func (g Grant) capLevelParameter(parameters map[string]any) {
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
