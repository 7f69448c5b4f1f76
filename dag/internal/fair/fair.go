// Package fair orders waiting work so that a short request is not held up by long ones, and none starves.
//
// It is weighted fair queueing among lanes. Requests of one priority and of like size share a lane, in which they keep
// their order of arrival. The lanes share the server by the work that they have had done. A lane that was idle has had
// none, so its first entry is due at once. Since lanes are few, that holds however many callers wait in the others.
package fair

import (
	"iter"
	"math"
	"math/bits"
	"slices"
	"time"
)

// Classes is the number of sizes that Class tells apart.
const Classes = 8

// Class sorts the sizes of requests: below 4, below 16, below 64, and so on.
func Class(size int) int { return min(Classes-1, bits.Len(uint(max(0, size)/4)*2)/2) }

// Arrival is what decides an entry's lane.
type Arrival struct {
	// Time is for the queue's owner, which may measure the wait.
	Time time.Time
	// Priority is the request's dag.Caller.Priority.
	Priority int
	// Size is the work of the entry's whole request, in units of which a short request has fewer than 4.
	Size int
}

// Entry is something that waits. What its methods return must not change while it is in a Queue.
type Entry interface {
	comparable
	Arrival() Arrival
	// Work is what the entry costs to serve, in a unit that all entries of its queue share.
	Work() int
}

// Clock is the virtual time: the weighted work that a lane which never stood idle has had done.
type Clock struct{ now float64 }

// Queue holds entries until they are due. The zero value is ready for use. It has no lock: its owner guards it with the
// one that also guards whatever the entries wait for.
type Queue[T Entry] struct {
	// Strict puts a higher priority first however long the others have waited, and pays no heed to sizes.
	Strict bool
	// Clock, if not nil, is shared with the other queues of one server, so that their Due times can be compared.
	Clock *Clock
	// Price, if not 0, converts the entries' Work to the unit of a shared Clock. It may change at any time.
	Price float64

	ownClock Clock
	lanes    []lane[T] // the highest priority first, and then the smallest class
	length   int
}

type lane[T Entry] struct {
	priority, class int
	weight          float64
	start           float64 // the virtual time up to which the lane has been served
	entries         []T
}

// weightOf returns a lane's share of a busy server: four times as much for each level of priority, and twice as much
// for the shortest requests.
func weightOf(priority, class int) float64 {
	weight := math.Pow(4, float64(min(max(priority, -8), 8)))
	if class == 0 {
		weight *= 2
	}
	return weight
}

// Len returns the number of entries.
func (q *Queue[T]) Len() int { return q.length }

// Count returns the number of entries whose lanes match.
func (q *Queue[T]) Count(match func(priority, class int) bool) (count int) {
	for i := range q.lanes {
		if l := &q.lanes[i]; match(l.priority, l.class) {
			count += len(l.entries)
		}
	}
	return count
}

// Add puts an entry at the end of its lane.
func (q *Queue[T]) Add(entry T) {
	l := q.open(entry.Arrival())
	l.entries = append(l.entries, entry)
	q.length++
}

// PutBack returns an entry that was taken and could not be served to the front of its lane.
func (q *Queue[T]) PutBack(entry T) {
	l := q.open(entry.Arrival())
	l.entries = slices.Insert(l.entries, 0, entry)
	q.length++
}

// First returns the entry that is due first, and its virtual time. The queue must not be empty.
func (q *Queue[T]) First() (entry T, due float64) {
	var best *lane[T]
	for i := range q.lanes {
		l := &q.lanes[i]
		if len(l.entries) == 0 {
			continue
		}
		if finish := l.start + q.cost(l, l.entries[0].Work()); best == nil || finish < due && !q.Strict {
			best = l
			due = finish
		}
	}
	return best.entries[0], due
}

// MostUrgent returns the first entry of the smallest requests of the highest priority. The queue must not be empty.
func (q *Queue[T]) MostUrgent() T {
	at := slices.IndexFunc(q.lanes, func(l lane[T]) bool { return len(l.entries) > 0 })
	return q.lanes[at].entries[0]
}

// All yields the entries in the order in which they would be due if they were taken singly. The queue must not change
// until the loop has ended.
func (q *Queue[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		rest := Queue[T]{Strict: q.Strict, Price: q.Price, lanes: append(make([]lane[T], 0, 2*Classes), q.lanes...)}
		for range q.length {
			entry, due := rest.First()
			if !yield(entry) {
				return
			}
			l := rest.find(entry.Arrival())
			l.start = due
			l.entries = l.entries[1:]
		}
	}
}

// Take removes entries that are served together, and charges their lanes. The first is the one whose turn it was.
// Its cost grows with the entries' places in their lanes, and not with the queue.
func (q *Queue[T]) Take(entries ...T) {
	clock := q.clock()
	clock.now = max(clock.now, q.find(entries[0].Arrival()).start)
	total := 0
	for _, entry := range entries {
		total += entry.Work()
	}
	for _, entry := range entries {
		l := q.find(entry.Arrival())
		at := slices.Index(l.entries, entry)
		copy(l.entries[1:], l.entries[:at])
		clear(l.entries[:1])
		l.entries = l.entries[1:]
		q.length--
		// A lane is never more than one batch in debt, however many of its entries have ridden along with others'.
		l.start = min(l.start+q.cost(l, entry.Work()), clock.now+q.cost(l, total))
	}
	// Nor does it save up credit while its own queue is held back, as by a model's limit on instances.
	for _, entry := range entries {
		l := q.find(entry.Arrival())
		l.start = max(l.start, clock.now)
	}
}

// Charge adds work to a lane's account, for a server that learns the cost of an entry only by serving it.
func (q *Queue[T]) Charge(arrival Arrival, work int) {
	if l := q.find(arrival); l != nil {
		l.start += q.cost(l, work)
	}
}

// Remove withdraws the entries that match, and returns how many there were. match sees each entry once.
func (q *Queue[T]) Remove(match func(T) bool) (count int) {
	for i := range q.lanes {
		l := &q.lanes[i]
		before := len(l.entries)
		l.entries = slices.DeleteFunc(l.entries, match)
		count += before - len(l.entries)
	}
	q.length -= count
	return count
}

func (q *Queue[T]) clock() *Clock {
	if q.Clock != nil {
		return q.Clock
	}
	return &q.ownClock
}

// cost returns the virtual time that some work takes a lane.
func (q *Queue[T]) cost(l *lane[T], work int) float64 {
	if q.Price == 0 {
		return float64(work) / l.weight
	}
	return float64(work) * q.Price / l.weight
}

func (q *Queue[T]) classOf(arrival Arrival) int {
	if q.Strict {
		return 0
	}
	return Class(arrival.Size)
}

// find returns the lane of an arrival, or nil.
func (q *Queue[T]) find(arrival Arrival) *lane[T] {
	class := q.classOf(arrival)
	for i := range q.lanes {
		if l := &q.lanes[i]; l.priority == arrival.Priority && l.class == class {
			return l
		}
	}
	return nil
}

// open returns the lane of an arrival, ready for an entry. A lane gets no credit for the time that it stood idle.
func (q *Queue[T]) open(arrival Arrival) *lane[T] {
	l := q.find(arrival)
	if l != nil && len(l.entries) > 0 {
		return l
	}
	// The lanes of a queue that is held back fall behind a shared clock. A newcomer starts level with them.
	now := q.clock().now
	for i := range q.lanes {
		if len(q.lanes[i].entries) > 0 {
			now = min(now, q.lanes[i].start)
		}
	}
	if l == nil {
		l = q.addLane(arrival.Priority, q.classOf(arrival))
	}
	l.start = max(l.start, now)
	return l
}

// addLane also forgets the idle lanes if there are many, since a model may have any number of priorities.
func (q *Queue[T]) addLane(priority, class int) *lane[T] {
	if len(q.lanes) >= 2*Classes {
		q.lanes = slices.DeleteFunc(q.lanes, func(l lane[T]) bool { return len(l.entries) == 0 })
	}
	at := slices.IndexFunc(q.lanes, func(l lane[T]) bool { return l.priority < priority || l.priority == priority && l.class > class })
	if at < 0 {
		at = len(q.lanes)
	}
	q.lanes = slices.Insert(q.lanes, at, lane[T]{priority: priority, class: class, weight: weightOf(priority, class)})
	return &q.lanes[at]
}
