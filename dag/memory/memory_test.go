package memory_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag/memory"
)

const mib = 1 << 20

// newBudget has a room of 450 MiB. One request may hold 337 MiB, and is small up to 7 MiB.
func newBudget() *memory.Budget { return memory.NewBudget(1000 * mib) }

func holding(t *testing.T, budget *memory.Budget, bytes int) *memory.Account {
	t.Helper()
	account := budget.NewAccount(t.Context())
	if err := memory.Charge(account, bytes); err != nil {
		t.Fatal(err)
	}
	return account
}

// later starts a charge, and returns once that has been settled or waits.
func later(ctx context.Context, bytes int) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- memory.Charge(ctx, bytes) }()
	synctest.Wait()
	return outcome
}

func expectUsed(t *testing.T, budget *memory.Budget, wantMiB int) {
	t.Helper()
	if got := (budget.Usage().Used + mib/2) / mib; got != wantMiB {
		t.Errorf("%d MiB are charged, want %d", got, wantMiB)
	}
}

func TestWhatCouldNeverFitIsRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := newBudget()
		account := holding(t, budget, 300*mib)
		start := time.Now()
		for name, err := range map[string]error{
			"a charge":        memory.Charge(account, 40*mib),
			"a record":        memory.Record(account, 340*mib),
			"an announcement": budget.NewAccount(t.Context()).Announce(340 * mib),
			"an outlook":      memory.CouldHold(account, 340*mib),
		} {
			if !errors.Is(err, memory.ErrTooLarge) || !strings.Contains(err.Error(), "338 MiB under a --max-memory of 1000 MiB") {
				t.Errorf("%s: %v", name, err)
			}
		}
		expectUsed(t, budget, 300)
		var call memory.Tab
		call.Open(account, &account.Tab)
		if err := memory.Expect(&call, 1<<50); err != nil || time.Since(start) > 0 {
			t.Errorf("an estimate got %v after %s", err, time.Since(start))
		}
		expectUsed(t, budget, 337)
		var sibling memory.Tab
		sibling.Open(account, &account.Tab)
		if err := memory.Charge(&sibling, 30*mib); err != nil {
			t.Errorf("a charge beside that estimate: %v", err)
		}
		account.Close()
		expectUsed(t, budget, 0)
	})
}

func TestLargeChargesWaitInOrderAndSmallOnesPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := newBudget()
		first := holding(t, budget, 200*mib)
		second := later(budget.NewAccount(t.Context()), 200*mib)
		third := later(budget.NewAccount(t.Context()), 20*mib) // which would fit
		small := later(budget.NewAccount(t.Context()), 5*mib)
		if len(second)+len(third) > 0 || <-small != nil {
			t.Fatal("the wrong charges were granted")
		}
		first.Close()
		if err := errors.Join(<-second, <-third); err != nil {
			t.Error(err)
		}
		expectUsed(t, budget, 225)
	})
}

func TestAWaitEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := newBudget()
		first := holding(t, budget, 300*mib)
		limited, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for name, c := range map[string]struct {
			charge func() error
			want   error
			after  time.Duration
		}{
			"work":   {func() error { return memory.Charge(budget.NewAccount(t.Context()), 100*mib) }, memory.ErrFull, memory.MaxWait},
			"a body": {func() error { return budget.NewAccount(t.Context()).Receive(100 * mib) }, memory.ErrFull, memory.MaxBodyWait},
			"a deadline": {
				func() error { return memory.Charge(budget.NewAccount(limited), 100*mib) }, context.DeadlineExceeded, time.Second,
			},
			"what exists": {func() error { return memory.Record(budget.NewAccount(t.Context()), 100*mib) }, memory.ErrFull, 0},
		} {
			go func() {
				start := time.Now()
				if err := c.charge(); !errors.Is(err, c.want) || time.Since(start) != c.after {
					t.Errorf("%s: got %v after %s", name, err, time.Since(start))
				}
			}()
		}
		patient := budget.NewAccount(t.Context())
		patient.Patient = true
		outcome := later(patient, 100*mib)
		time.Sleep(time.Hour)
		expectUsed(t, budget, 300)
		first.Close()
		if err := <-outcome; err != nil {
			t.Errorf("a patient one: %v", err)
		}
	})
}

func TestOfTwoThatWaitForEachOtherTheOlderGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := newBudget()
		older := holding(t, budget, 150*mib)
		younger := holding(t, budget, 150*mib)
		start := time.Now()
		youngerGot := later(younger, 100*mib)
		olderGot := later(older, 100*mib)
		if err := <-youngerGot; !errors.Is(err, memory.ErrFull) {
			t.Errorf("the younger got %v", err)
		}
		younger.Close()
		if err := <-olderGot; err != nil || time.Since(start) > 0 {
			t.Errorf("the older got %v after %s", err, time.Since(start))
		}
	})
}

func TestTabsCountEachByteOnce(t *testing.T) {
	budget := newBudget()
	account := budget.NewAccount(t.Context())
	var call, inner memory.Tab
	call.Open(account, &account.Tab)
	inner.Open(&call, &call)
	shared, release := memory.Detach(&inner)
	for _, step := range []struct {
		do   func() error
		want int
	}{
		{func() error { return memory.Expect(&call, 10*mib) }, 10},
		{func() error { return memory.Charge(context.WithoutCancel(&inner), 6*mib) }, 10},
		{func() error { return memory.Record(&inner, 6*mib) }, 10},
		{func() error { return memory.Charge(&inner, 6*mib) }, 12},
		{func() error { return memory.Borrow(&inner, 50*mib, func() (int, error) { return mib, nil }) }, 13},
		{func() error { return memory.Charge(shared, 20*mib) }, 33},
		{func() error { return call.Settle(2 * mib) }, 22},
		{func() error { return memory.Charge(&inner, 6*mib) }, 22}, // its call has ended
		{func() error { return account.Settle(0) }, 20},
		{func() error { return memory.Charge(shared, 20*mib) }, 40},
	} {
		if err := step.do(); err != nil {
			t.Fatal(err)
		}
		expectUsed(t, budget, step.want)
	}
	release()
	if used := budget.Usage().Used; used != 0 {
		t.Errorf("%d bytes are left", used)
	}
}

// Requests of all sizes grow in random steps, on several tabs at once.
func TestUnderOverloadTheRoomHoldsAndEverySizeGetsThrough(t *testing.T) {
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			budget := newBudget()
			var callers sync.WaitGroup
			var answered [3]atomic.Int64
			for caller := range uint64(100) {
				class := min(caller%8, 2)
				callers.Go(func() { answered[class].Add(askTenTimes(t, budget, rand.New(rand.NewPCG(seed, caller)), class)) })
			}
			callers.Wait()
			usage := budget.Usage()
			if usage.Used != 0 || usage.Waiting != 0 || usage.Peak > usage.Room || answered[1].Load() == 0 || answered[2].Load() == 0 {
				t.Errorf("seed %d: %+v, with %d and %d answered", seed, usage, answered[1].Load(), answered[2].Load())
			}
		})
	}
}

// askTenTimes returns how many requests were answered. Those of class 0 are small, and must all be.
func askTenTimes(t *testing.T, budget *memory.Budget, random *rand.Rand, class uint64) (answered int64) {
	for range 10 {
		err := grow(budget.NewAccount(t.Context()), random, []int{mib / 8, 8 * mib, 40 * mib}[class])
		if err == nil {
			answered++
		} else if class == 0 || !errors.Is(err, memory.ErrFull) {
			t.Errorf("a request of class %d got %v", class, err)
		}
	}
	return answered
}

func grow(account *memory.Account, random *rand.Rand, step int) error {
	defer account.Close()
	var branches sync.WaitGroup
	var errs [2]error
	for i := range errs {
		sizes := []int{random.IntN(step), random.IntN(step), random.IntN(step), random.IntN(step)}
		branches.Go(func() {
			var tab memory.Tab
			tab.Open(account, &account.Tab)
			for _, size := range sizes {
				if errs[i] == nil {
					errs[i] = memory.Charge(&tab, size)
					time.Sleep(time.Millisecond)
				}
			}
		})
	}
	branches.Wait()
	return errors.Join(errs[:]...)
}

func TestModelsTakeRoomFromRequests(t *testing.T) {
	budget := memory.NewBudget(64 << 30)
	budget.Measure()
	before := budget.Usage()
	if before.AtRest < mib || before.AtRest > budget.Resident()+64*mib {
		t.Fatalf("the process holds %d bytes at rest, and has %d resident", before.AtRest, budget.Resident())
	}
	release := budget.Reserve(budget.Spare())
	if room := budget.Usage().Room; budget.Spare() != 0 || int64(room) != budget.Limit()/12 {
		t.Errorf("with no more to spare, requests have %d bytes", room)
	}
	release()
	if room := budget.Usage().Room; room < before.Room-64*mib {
		t.Errorf("requests have %d bytes, and had %d", room, before.Room)
	}
}

func TestGovernSetsGosLimitAndReturnsGarbage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unset := debug.SetMemoryLimit(-1)
		budget := memory.NewBudget(4 << 30)
		ctx, stop := context.WithCancel(t.Context())
		go budget.Govern(ctx)
		synctest.Wait()
		if limit := debug.SetMemoryLimit(-1); limit > budget.Limit()*9/10 || limit < budget.Limit()/2 {
			t.Errorf("Go's limit is %d", limit)
		}

		// One large request, and many small ones that stall for so long that the process is idle meanwhile.
		for _, requests := range []int{1, 20} {
			before := goResident()
			holdMemory(t, budget, requests, 200*mib/requests)
			time.Sleep(10 * time.Second)
			if after := goResident(); after > before+100*mib {
				t.Errorf("after %d requests, %d bytes are resident, and %d were before", requests, after, before)
			}
		}

		stop()
		synctest.Wait()
		if limit := debug.SetMemoryLimit(-1); limit != unset {
			t.Errorf("Go's limit stays at %d", limit)
		}
	})
}

// goResident leaves out the race detector's memory, which is never given back.
func goResident() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Sys - stats.HeapReleased
}

func holdMemory(t *testing.T, budget *memory.Budget, requests, bytes int) {
	for range requests {
		defer holding(t, budget, bytes).Close()
		defer runtime.KeepAlive(strings.Repeat("x", bytes))
	}
	time.Sleep(time.Minute)
}

func TestAnEstimateRisesAtOnceAndFallsSlowly(t *testing.T) {
	var e memory.Estimator
	e.Assume(1e9)
	if got := e.Guess(2, 100); got > 17*mib {
		t.Errorf("an assumption gives %d bytes", got)
	}
	for _, step := range []struct{ made, least, most int }{{1000, 1000, 1000}, {9000, 9000, 9000}, {1000, 8000, 8999}} {
		e.Learn(2, 100, step.made)
		if got := e.Guess(2, 100); got < step.least || got > step.most {
			t.Errorf("after %d bytes, it guesses %d", step.made, got)
		}
	}
}
