// Package waitlist is the bounded list in which work waits for a model.
//
// The list decides who is refused and who is next, so that a priority and a full queue mean the same everywhere. What runs
// together is for its users to decide: package batch merges rows into tensors, generate lets rows join between two
// tokens, and a worker process takes whole requests.
package waitlist

import (
	"slices"
	"sort"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

// HeadStart is the time of waiting that one level of priority is worth.
const HeadStart = 5 * time.Second

// Arrival is what decides an entry's place in a List.
type Arrival struct {
	Time time.Time
	// Priority is the request's dag.Caller.Priority.
	Priority int
}

// Before reports whether a goes ahead of other. A higher priority counts as having come earlier, so a lower one is
// delayed and never starved.
func (a Arrival) Before(other Arrival) bool {
	return a.Time.Sub(other.Time) < time.Duration(a.Priority-other.Priority)*HeadStart
}

// Entry is something that waits. Its Arrival must not change while it is in a List.
type Entry interface {
	Arrival() Arrival
}

// List holds entries in the order in which they are due. It has no lock: its owner guards it with the one that also
// guards whatever the entries wait for.
type List[T Entry] struct {
	// Limit is the number of waiting entries at which Admit refuses.
	Limit int
	// Unit names the entries in Admit's error, in the plural.
	Unit string
	// Strict puts a higher priority first however long the others have waited, so a lower one may starve.
	Strict bool

	entries []T
}

// Len returns the number of entries.
func (l *List[T]) Len() int { return len(l.entries) }

// Entries returns the entries in order. The slice is the list's own: it is for reading, until the list next changes.
func (l *List[T]) Entries() []T { return l.entries }

// Admit returns an error with the code Overloaded if the list has no room for a newcomer. A caller that is
// dag.Caller.Admitted is never refused.
//
// Only the entries ahead of the newcomer count against the limit, so that those of a lower priority cannot fill the
// list against it. At twice the limit, everyone is refused.
func (l *List[T]) Admit(arrival Arrival, admitted bool) error {
	if admitted || l.Len() < l.Limit {
		return nil
	}
	if l.position(arrival) >= l.Limit || l.Len()/2 >= l.Limit {
		return errFull(l.Len(), l.Unit)
	}
	return nil
}

// Add puts an entry in its place, behind any that are due at the same time. It does not check the limit.
func (l *List[T]) Add(entry T) { l.Reserve(entry.Arrival(), 1)[0] = entry }

// Reserve is Add for several entries that arrived together. It returns their places, which the caller must fill
// before it uses the list again.
func (l *List[T]) Reserve(arrival Arrival, count int) []T {
	at := l.position(arrival)
	l.entries = slices.Grow(l.entries, count)[:l.Len()+count]
	copy(l.entries[at+count:], l.entries[at:])
	return l.entries[at : at+count]
}

// Remove withdraws the entries that match, and returns how many there were. match sees each entry once.
func (l *List[T]) Remove(match func(T) bool) int {
	before := l.Len()
	l.entries = slices.DeleteFunc(l.entries, match)
	return before - l.Len()
}

// RemoveAt takes out the entry at an index, and returns it. Its cost grows with the index, and not with the list.
func (l *List[T]) RemoveAt(index int) T {
	entry := l.entries[index]
	copy(l.entries[1:], l.entries[:index])
	l.dropFront(1)
	return entry
}

// RemoveAmongFirst is Remove for the first count entries only. The rest of a long list does not move.
func (l *List[T]) RemoveAmongFirst(count int, match func(T) bool) {
	front := l.entries[:count]
	for _, entry := range slices.Backward(front) {
		if !match(entry) {
			count--
			front[count] = entry
		}
	}
	l.dropFront(count)
}

func (l *List[T]) dropFront(count int) {
	clear(l.entries[:count])
	l.entries = l.entries[count:]
}

// position returns the number of entries that go ahead of a newcomer.
func (l *List[T]) position(arrival Arrival) int {
	return sort.Search(l.Len(), func(i int) bool {
		other := l.entries[i].Arrival()
		if l.Strict && arrival.Priority != other.Priority {
			return arrival.Priority > other.Priority
		}
		return arrival.Before(other)
	})
}

func errFull(waiting int, unit string) error {
	return dag.Errorf(dag.Overloaded, "its queue is full, with %d %s waiting: try again later", waiting, unit)
}

// Expired returns the error of an entry that was withdrawn because it had waited for as long as it may.
func Expired(limit time.Duration) error {
	return dag.Errorf(dag.Unavailable, "the request waited in the queue for longer than the limit of %s", limit)
}
