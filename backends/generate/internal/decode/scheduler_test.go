package decode

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/dag/waitlist"
)

// counter is a model that answers each token with the next number, and takes a step only when it is let.
// The prompts below make it fail.
type counter struct {
	let  chan struct{}
	rows int
}

func (*counter) TokenBytes() int            { return 0 }
func (*counter) Arithmetic() dag.Arithmetic { return dag.Arithmetic{} }

const badPrompt, badStep, panics, notFinite = 90, 91, 92, 93

func (c *counter) Start(_ context.Context, prompt []int32, _ bool) (int32, State, error) {
	if prompt[0] == badPrompt {
		return 0, nil, errors.New("bad prompt")
	}
	return prompt[0], nil, nil
}

func (c *counter) NewBatch() Batch { c.rows = 0; return c }
func (c *counter) Free()           {}
func (c *counter) Close() error    { return nil }
func (c *counter) Add(State)       { c.rows++ }
func (c *counter) Remove(int)      { c.rows-- }

func (c *counter) Step(_ context.Context, tokens []int32, _ bool) (logits [][]float32, _ error) {
	<-c.let
	for _, token := range tokens {
		row := make([]float32, 100)
		row[token+1] = 1
		switch {
		case token == badStep || len(tokens) != c.rows:
			return nil, errors.New("bad step")
		case token == panics:
			panic("a bug")
		case token == notFinite:
			row[0] = 1 / row[0]
		}
		logits = append(logits, row)
	}
	return logits, nil
}

// line gives every core at once, or else one after a wait.
type line struct {
	wait      time.Duration
	contended bool
	turns     atomic.Int32
}

func (l *line) Do(ctx context.Context, _ waitlist.Arrival, work func(context.Context, bool) error) error {
	l.turns.Add(1)
	time.Sleep(l.wait)
	return work(ctx, l.wait == 0)
}

func (l *line) Contended() bool { return l.contended }

type rig struct {
	*testing.T
	*Scheduler
	model  *counter
	line   line
	calls  []*Call
	budget *memory.Budget
}

func run(t *testing.T, limits Limits, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, model: &counter{let: make(chan struct{})}, budget: memory.NewBudget(1000 << 20)}
		r.Scheduler = NewScheduler(r.model, &r.line, limits)
		test(r)
		for _, c := range r.calls {
			c.Close()
		}
		close(r.model.let)
		r.Wait()
		if len(r.active) != 0 || r.waiting.Len() != 0 || r.decoding {
			t.Errorf("%d rows are still active and %d waiting", len(r.active), r.waiting.Len())
		}
	})
}

// try asks for answers that each count on from one of the starts.
func (r *rig) try(req dag.Request, length int32, starts ...int32) (*Call, error) {
	var jobs []Job
	for _, start := range starts {
		jobs = append(jobs, Job{Prompt: []int32{start}, MaxTokens: int(length), Ends: func(id int32) (string, error) {
			return map[bool]string{true: "length"}[id == start+length], nil
		}})
	}
	c, err := r.Submit(r.budget.NewAccount(r.Context()), &req, jobs)
	if err == nil {
		r.calls = append(r.calls, c)
	}
	synctest.Wait()
	return c, err
}

func (r *rig) ask(length int32, starts ...int32) *Call {
	c, err := r.try(dag.Request{}, length, starts...)
	if err != nil {
		r.Fatal(err)
	}
	return c
}

func (r *rig) steps(n int) {
	for range n {
		r.model.let <- struct{}{}
		synctest.Wait()
	}
}

func progress(c *Call) []Progress {
	all := make([]Progress, len(c.rows))
	c.Progress(all)
	return all
}

func (r *rig) expect(c *Call, ended bool, ids ...int32) {
	r.Helper()
	if p := progress(c)[0]; p.Ended() != ended || !slices.Equal(p.IDs, ids) {
		r.Errorf("got %+v, want %v and ended %v", p, ids, ended)
	}
}

func TestRowsJoinAndLeaveBetweenTokens(t *testing.T) {
	run(t, Limits{MaxActive: 4, MaxQueue: 4}, func(r *rig) {
		first := r.ask(4, 0)
		long := r.ask(50, 10) // whose progress nobody reads
		short := r.ask(2, 70)
		r.steps(3)
		r.expect(short, true, 71, 72)
		r.steps(2)
		r.expect(first, true, 1, 2, 3, 4)
		r.expect(long, false, 11, 12, 13, 14)
	})
}

func TestACallerWhoLeavesStopsAtTheNextToken(t *testing.T) {
	run(t, Limits{MaxActive: 1, MaxQueue: 4}, func(r *rig) {
		running := r.ask(50, 0)
		waiting := r.ask(50, 10)
		next := r.ask(1, 20)
		r.steps(2)
		waiting.Close()
		running.Close()
		r.steps(2)
		r.expect(running, true, 1, 2, 3)
		r.expect(waiting, false)
		r.expect(next, true, 21)
	})
}

func TestALargeCallLeavesRoomForOthers(t *testing.T) {
	run(t, Limits{MaxActive: 4, MaxQueue: 99}, func(r *rig) {
		r.ask(50, make([]int32, 20)...)
		short := r.ask(1, 70)
		r.steps(2)
		r.expect(short, true, 71)
		if r.model.rows != 3 {
			r.Errorf("the large call has %d active rows of 4", r.model.rows)
		}
	})
}

func TestTheQueueIsBoundedAndHasPriorities(t *testing.T) {
	run(t, Limits{MaxActive: 1, MaxQueue: 2}, func(r *rig) {
		r.ask(1, 0, 0, 0)
		if _, err := r.try(dag.Request{}, 1, 0); dag.CodeOf(err) != dag.Overloaded {
			r.Errorf("a full queue gave %v", err)
		}
		urgent, err := r.try(dag.Request{Caller: dag.Caller{Admitted: true, Priority: 1}}, 1, 70)
		if err != nil {
			r.Fatal(err)
		}
		r.steps(2)
		r.expect(urgent, true, 71)
	})
}

func TestALowPriorityIsNotStarved(t *testing.T) {
	run(t, Limits{MaxActive: 1, MaxQueue: 9}, func(r *rig) {
		r.ask(1, 0)
		bulk, err := r.try(dag.Request{Caller: dag.Caller{Priority: -1}}, 1, 70)
		if err != nil {
			r.Fatal(err)
		}
		for range 6 { // normal calls are always waiting
			r.ask(1, 10)
			r.steps(1)
		}
		r.expect(bulk, true, 71)
	})
}

func TestAFaultEndsOnlyTheRowsThatItTouches(t *testing.T) {
	for prompt, sharedFault := range map[int32]bool{badPrompt: false, notFinite: false, badStep: true, panics: true} {
		run(t, Limits{MaxActive: 4, MaxQueue: 4}, func(r *rig) {
			beside := r.ask(2, 0)
			bad := r.ask(2, prompt)
			r.steps(2)
			if progress(bad)[0].Err == nil || (progress(beside)[0].Err != nil) != sharedFault {
				r.Errorf("prompt %d: got %+v beside %+v", prompt, progress(bad), progress(beside))
			}
			after := r.ask(1, 70)
			r.steps(1)
			r.expect(after, true, 71)
		})
	}
}

func TestACoreIsKeptForAsLongAsItWasWaitedForWhileOthersWait(t *testing.T) {
	for contended, want := range map[bool]int{true: 3, false: 30} {
		run(t, Limits{MaxActive: 1, MaxQueue: 1}, func(r *rig) {
			r.line.wait = 95 * time.Millisecond
			r.line.contended = contended
			c := r.ask(30, 0)
			for range 30 { // a step takes 10 ms once it has a core
				r.model.let <- struct{}{}
				time.Sleep(10 * time.Millisecond)
			}
			synctest.Wait()
			if int(r.line.turns.Load()) != 1+want || !progress(c)[0].Ended() {
				t.Errorf("the prompt and 30 tokens took %d turns, want 1 and %d", r.line.turns.Load(), want)
			}
		})
	}
}

// askAt asks for answers of two tokens at a priority.
func (r *rig) askAt(priority int, starts ...int32) *Call {
	r.Helper()
	c, err := r.try(dag.Request{Caller: dag.Caller{Priority: priority}}, 2, starts...)
	if err != nil {
		r.Fatal(err)
	}
	return c
}

// expectOrder runs calls of one row each, in a batch with one place, and checks that they end in the given order.
func (r *rig) expectOrder(calls ...*Call) {
	r.Helper()
	for ended := range calls {
		r.steps(2)
		for i, c := range calls {
			if progress(c)[0].Ended() != (i <= ended) {
				r.Fatalf("after %d answers, call %d has come to %+v", ended+1, i, progress(c)[0])
			}
		}
	}
}

func TestRowsStartByPriorityAndThenByArrival(t *testing.T) {
	run(t, Limits{MaxActive: 1, MaxQueue: 8}, func(r *rig) {
		running := r.askAt(-1, 0)
		low := r.askAt(-1, 0)
		normal := r.askAt(0, 0)
		high := r.askAt(1, 0)
		laterNormal := r.askAt(0, 0)
		laterHigh := r.askAt(1, 0)
		r.expectOrder(running, high, laterHigh, normal, laterNormal, low)
	})
}

func TestBulkCallsTogetherLeaveRoomForAShortOne(t *testing.T) {
	run(t, Limits{MaxActive: 8, MaxQueue: 30}, func(r *rig) {
		r.ask(50, make([]int32, 20)...)
		r.ask(50, make([]int32, 20)...)
		short := r.ask(1, 70) // although the queue is full
		r.steps(2)
		r.expect(short, true, 71)
	})
}

func TestAHighPriorityKeepsFreePlacesFromALowerOneWithFewerRows(t *testing.T) {
	run(t, Limits{MaxActive: 4, MaxQueue: 8}, func(r *rig) {
		first := r.askAt(0, 0, 0)
		r.ask(50, 0, 0)
		normal := r.askAt(0, 0)
		high := r.askAt(1, 0, 0)
		first.Close()
		r.steps(1)
		if high.active != 2 || normal.active != 0 {
			r.Errorf("of two free places, the high call got %d and the normal one %d", high.active, normal.active)
		}
	})
}

func TestAFullQueueTakesHigherPrioritiesAndTheRoomOfCallersWhoLeft(t *testing.T) {
	run(t, Limits{MaxActive: 1, MaxQueue: 2}, func(r *rig) {
		running := r.askAt(0, 0)
		leaving := r.askAt(-1, 0, 0)
		if _, err := r.try(dag.Request{Caller: dag.Caller{Priority: -1}}, 1, 0); dag.CodeOf(err) != dag.Overloaded {
			r.Errorf("a full queue gave %v", err)
		}
		normal := r.askAt(0, 0)
		leaving.Close()
		low := r.askAt(-1, 0)
		r.expectOrder(running, normal, low)
		r.expect(leaving, false)
	})
}

// One request may hold 337 MiB here, and a token takes one.
func TestARowWaitsUntilTheCacheCanGrowForIt(t *testing.T) {
	run(t, Limits{MaxActive: 16, MaxQueue: 16, TokenBytes: 1 << 20}, func(r *rig) {
		expectActive := func(rows, mebibytes int) {
			t.Helper()
			if used := r.budget.Usage().Used >> 20; len(r.active) != rows || used != mebibytes {
				t.Errorf("%d rows hold %d MiB, want %d and %d", len(r.active), used, rows, mebibytes)
			}
		}
		r.ask(2, 0, 1, 2, 3)
		expectActive(4, 4*(1+2)+4)
		long := r.ask(500, 0) // which is past the limit even alone
		expectActive(4, 4*(1+2)+4)
		r.steps(3)
		expectActive(1, 1+512+1)
		long.Close()
		r.steps(1)
		expectActive(0, 0)
	})
}
