package fair_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/dag/internal/fair"
)

type entry struct{ priority, size, work int }

func (e *entry) Arrival() fair.Arrival { return fair.Arrival{Priority: e.priority, Size: e.size} }

func (e *entry) Work() int { return e.work }

type queue = fair.Queue[*entry]

func add(q *queue, count int, like entry) {
	for range count {
		q.Add(new(like))
	}
}

func serve(q *queue) *entry {
	first, _ := q.First()
	q.Take(first)
	return first
}

func TestClassesGrowByFours(t *testing.T) {
	for size, want := range map[int]int{-1: 0, 3: 0, 4: 1, 15: 1, 16: 2, 63: 2, 64: 3, 1 << 40: fair.Classes - 1} {
		if got := fair.Class(size); got != want {
			t.Errorf("the size %d has the class %d, want %d", size, got, want)
		}
	}
}

func TestAShortRequestIsNextBesideAnyBulk(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		var q queue
		for range 300 {
			add(&q, 1+random.IntN(20), entry{priority: -random.IntN(2), size: 16 << random.IntN(10), work: 256})
		}
		for range 50 {
			for range 1 + random.IntN(20) {
				serve(&q)
			}
			short := &entry{work: 8}
			q.Add(short)
			if !slices.Contains([]*entry{serve(&q), serve(&q)}, short) {
				t.Fatal("a short request waited for more than one long row")
			}
		}
	}
}

func TestBusyLanesShareTheWorkByTheirWeights(t *testing.T) {
	lanes := []entry{{0, 1, 10}, {0, 100, 250}, {-1, 100, 100}, {1, 100, 30}}
	weights := []float64{2, 1, 0.25, 4}
	var q queue
	for _, like := range lanes {
		add(&q, 3, like)
	}
	done := map[entry]float64{}
	for range 20000 {
		served := serve(&q)
		done[*served] += float64(served.work)
		q.Add(served)
	}
	for i, like := range lanes {
		if share := done[like] / done[lanes[1]] / weights[i]; share < 0.98 || share > 1.02 {
			t.Errorf("lane %v got %.2f of its share", like, share)
		}
	}
}

func TestAStrictQueueGoesByPriorityAndArrival(t *testing.T) {
	q := queue{Strict: true}
	low := &entry{work: 1}
	high := []*entry{{1, 1000, 1000}, {1, 1, 1}, {1, 1000, 1000}}
	for _, e := range append([]*entry{low}, high...) {
		q.Add(e)
	}
	if got := slices.Collect(q.All()); !slices.Equal(got, append(high, low)) {
		t.Errorf("the order is %v", got)
	}
}

func TestAllForetellsTheOrderWhateverIsTakenOrWithdrawn(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var q queue
	for range 200 {
		for range 40 {
			add(&q, 1, entry{priority: random.IntN(9) - 4, size: 1 << random.IntN(12), work: 1 + random.IntN(100)})
		}
		all := slices.Collect(q.All())
		q.Take(all[0], all[7], all[30])
		q.PutBack(all[7])
		if count := q.Remove(func(e *entry) bool { return e == all[0] || e == all[1] }); count != 1 || q.Len() != 37 {
			t.Fatalf("%d entries were withdrawn, and %d are left", count, q.Len())
		}
		for place, want := range slices.Collect(q.All()) {
			if got := serve(&q); got != want {
				t.Fatalf("at place %d came %v, and All said %v", place, got, want)
			}
		}
	}
}

func TestAQueueThatWasHeldBackStaysFairWithinAndWithout(t *testing.T) {
	var clock fair.Clock
	held := queue{Clock: &clock}
	other := queue{Clock: &clock}
	bulk := entry{size: 100, work: 100}
	add(&held, 100, bulk)
	add(&other, 100, bulk)
	for range 50 {
		serve(&other)
	}
	short := &entry{work: 1}
	held.Add(short)
	if serve(&held) != short {
		t.Error("a short request waited behind bulk that had fallen behind the clock")
	}
	serve(&held)
	_, heldDue := held.First()
	_, otherDue := other.First()
	if heldDue < otherDue-100 {
		t.Errorf("the queue has saved up %v of credit", otherDue-heldDue)
	}
}
