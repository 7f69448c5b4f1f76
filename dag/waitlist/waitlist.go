// Package waitlist is the bounded list in which work waits for a model.
//
// The list decides who is refused and who is next, so that a priority and a full queue mean the same everywhere. What runs
// together is for its users to decide: package batch merges rows into tensors, generate lets rows join between two
// tokens, and a worker process takes whole requests.
//
// Requests of one priority and of like size wait in one lane, in their order of arrival. The lanes share the model by
// work, as dag/internal/fair describes, so a short request passes any number of long ones and none starves.
package waitlist

import (
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/internal/fair"
)

// Arrival is what decides an entry's lane: its request's Priority, and its Size.
type Arrival = fair.Arrival

// Entry is something that waits. It tells its Arrival, and the Work that it costs.
type Entry = fair.Entry

// List holds entries until they are due. It has no lock: its owner guards it with the one that also guards whatever the
// entries wait for.
type List[T Entry] struct {
	fair.Queue[T]
	// Limit is the number of waiting entries at which Admit refuses.
	Limit int
	// Unit names the entries in Admit's error, in the plural.
	Unit string
	// CountsAllSizes makes larger requests count against a smaller one too, as Triton's max_queue_size does.
	CountsAllSizes bool
}

// Admit returns an error with the code Overloaded if the list has no room for a newcomer. A caller that is
// dag.Caller.Admitted is never refused. Add does not check the limit.
//
// The entries of larger requests do not count, so that bulk work cannot fill the list against a short request. Those of a
// lower priority count only towards twice the limit.
func (l *List[T]) Admit(arrival Arrival, admitted bool) error {
	if admitted || l.Len() < l.Limit {
		return nil
	}
	counts := func(_, class int) bool { return l.CountsAllSizes || class <= fair.Class(arrival.Size) }
	isAhead := func(priority, class int) bool { return priority >= arrival.Priority && counts(priority, class) }
	if l.Count(isAhead) >= l.Limit || l.Count(counts)/2 >= l.Limit {
		return errFull(l.Len(), l.Unit)
	}
	return nil
}

func errFull(waiting int, unit string) error {
	return dag.Errorf(dag.Overloaded, "its queue is full, with %d %s waiting: try again later", waiting, unit)
}

// Expired returns the error of an entry that was withdrawn because it had waited for as long as it may.
func Expired(limit time.Duration) error {
	return dag.Errorf(dag.Unavailable, "the request waited in the queue for longer than the limit of %s", limit)
}
