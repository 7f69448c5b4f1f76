package waitlist_test

import (
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/waitlist"
)

type entry struct{ priority, size int }

func (e entry) Arrival() waitlist.Arrival {
	return waitlist.Arrival{Priority: e.priority, Size: e.size}
}

func (e entry) Work() int { return 1 }

func TestLowPrioritiesCannotFillTheListAgainstHigherOnes(t *testing.T) {
	list := &waitlist.List[entry]{Limit: 2, Unit: "rows"}
	for i, c := range []struct {
		priority          int
		admitted, refused bool
	}{
		{priority: 0},
		{priority: 0},
		{priority: 0, refused: true},
		{priority: 1},
		{priority: 0, admitted: true},
		{priority: 2, refused: true}, // at twice the limit
	} {
		newcomer := entry{priority: c.priority}
		err := list.Admit(newcomer.Arrival(), c.admitted)
		if c.refused != (dag.CodeOf(err) == dag.Overloaded) {
			t.Errorf("newcomer %d got %v", i, err)
		}
		if err == nil {
			list.Add(newcomer)
		}
	}
}

func TestLargeRequestsCannotFillTheListAgainstSmallOnes(t *testing.T) {
	for _, countsAll := range []bool{false, true} {
		list := &waitlist.List[entry]{Limit: 2, CountsAllSizes: countsAll}
		large := entry{size: 100}
		for range 100 {
			list.Add(large)
		}
		if list.Admit(large.Arrival(), false) == nil {
			t.Error("another large request was admitted")
		}
		admitted := 0
		for list.Admit(entry{}.Arrival(), false) == nil {
			list.Add(entry{})
			admitted++
		}
		if want := map[bool]int{false: 2}[countsAll]; admitted != want {
			t.Errorf("%d small requests were admitted, want %d", admitted, want)
		}
	}
}

func TestACounterRefusesAtItsLimit(t *testing.T) {
	var counter waitlist.Counter
	if counter.Enter(3, 2, false) != nil || counter.Enter(1, 2, true) != nil {
		t.Error("the first request, or an admitted one, was refused")
	}
	if err := counter.Enter(1, 2, false); err == nil || err.Error() != "its queue is full, with 4 rows waiting: try again later" {
		t.Errorf("got %v", err)
	}
	counter.Leave(3)
	if err := counter.Enter(1, 2, false); err != nil {
		t.Errorf("got %v after rows had left", err)
	}
}

func TestACounterDoesNotHoldALargeRequestAgainstASmallOne(t *testing.T) {
	var counter waitlist.Counter
	if counter.Enter(100, 2, false) != nil || counter.Enter(1, 2, false) != nil || counter.Enter(100, 2, false) == nil {
		t.Error("want a small request admitted beside a large one, and a second large one refused")
	}
	counter.LeaveSome(99, 100)
	counter.Leave(1)
	if err := counter.Enter(100, 2, false); err != nil {
		t.Errorf("got %v after rows had left", err)
	}
}
