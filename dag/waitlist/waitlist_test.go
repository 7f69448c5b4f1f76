package waitlist_test

import (
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/waitlist"
)

type entry struct {
	name             string
	second, priority int
}

func (e entry) Arrival() waitlist.Arrival {
	return waitlist.Arrival{Time: time.Unix(int64(e.second), 0), Priority: e.priority}
}

func expectOrder(t *testing.T, list *waitlist.List[entry], want string) {
	t.Helper()
	got := ""
	for _, e := range list.Entries() {
		got += e.name
	}
	if got != want {
		t.Errorf("the order is %s, want %s", got, want)
	}
}

func TestAPriorityIsAHeadStartUnlessTheListIsStrict(t *testing.T) {
	for strict, want := range map[bool]string{false: "adbce", true: "dbcae"} {
		list := &waitlist.List[entry]{Strict: strict}
		for _, e := range []entry{{"a", 0, -1}, {"b", 8, 0}, {"c", 8, 0}, {"e", 9, -1}, {"d", 11, 1}} {
			list.Add(e)
		}
		expectOrder(t, list, want)
	}
}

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

func TestRemovingKeepsTheOrderOfTheRest(t *testing.T) {
	list := &waitlist.List[entry]{}
	places := list.Reserve(entry{}.Arrival(), 6)
	for i, name := range "abcbdb" {
		places[i] = entry{name: string(name)}
	}
	isB := func(e entry) bool { return e.name == "b" }
	list.RemoveAmongFirst(3, isB)
	expectOrder(t, list, "acbdb")
	if got := list.RemoveAt(3); got.name != "d" {
		t.Errorf("removed %v", got)
	}
	if count := list.Remove(isB); count != 2 {
		t.Errorf("removed %d entries", count)
	}
	expectOrder(t, list, "ac")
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
