package turn_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag/turn"
)

func busy() int { return 100 }

// work stands for computing, in the test's fake time. It checks its turn after each step, and returns how long it took.
func work(ctx context.Context, cores *turn.Cores, priority, steps int, step time.Duration) (time.Duration, error) {
	start := time.Now()
	t := cores.Begin(ctx, priority)
	defer t.End()
	err := t.Expect(time.Duration(steps) * step)
	for i := 0; i < steps && err == nil; i++ {
		time.Sleep(step)
		err = t.Check()
	}
	return time.Since(start), err
}

// flood keeps callers at work until the function that it returns is called.
func flood(ctx context.Context, cores *turn.Cores, callers, priority, steps int, step time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			for ctx.Err() == nil {
				_, _ = work(ctx, cores, priority, steps, step)
			}
		})
	}
	synctest.Wait()
	return func() {
		cancel()
		group.Wait()
	}
}

func TestHeavyWorkRunsOnePerCoreAlsoIfItWasNotExpected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cores := turn.NewCores(2, busy)
		var running atomic.Int32
		var group sync.WaitGroup
		for range 20 {
			group.Go(func() {
				own := cores.Begin(t.Context(), 0)
				defer own.End()
				_ = own.Check()
				time.Sleep(time.Second) // which puts it among the largest requests
				for range 10 {
					if err := own.Check(); err != nil || running.Add(1) > 2 {
						t.Errorf("%d run on two cores: %v", running.Load(), err)
					}
					time.Sleep(time.Millisecond)
					running.Add(-1)
				}
			})
		}
		group.Wait()
	})
}

func TestShortOrUrgentWorkDoesNotWaitForWorkThatCannotBeInterrupted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cores := turn.NewCores(2, busy)
		defer flood(t.Context(), cores, 64, 0, 1, 300*time.Millisecond)()
		for range 20 {
			for _, c := range []struct{ priority, steps int }{{0, 0}, {0, 10}, {1, 300}} {
				took, err := work(t.Context(), cores, c.priority, c.steps, time.Millisecond)
				if err != nil || took > time.Duration(c.steps)*time.Millisecond {
					t.Fatalf("%+v took %s: %v", c, took, err)
				}
			}
		}
	})
}

func TestLowWorkAdvancesBesideEndlessUrgentWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cores := turn.NewCores(2, busy)
		defer flood(t.Context(), cores, 16, 0, 3, time.Millisecond)()
		if took, err := work(t.Context(), cores, -1, 100, time.Millisecond); err != nil || took > time.Second {
			t.Errorf("100 ms of work took %s: %v", took, err)
		}
	})
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cores := turn.NewCores(1, busy)
		stop := flood(t.Context(), cores, 1, 0, 1, 500*time.Millisecond)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		took, err := work(ctx, cores, 0, 1, 500*time.Millisecond)
		if !errors.Is(err, context.DeadlineExceeded) || took != 10*time.Millisecond {
			t.Errorf("got %v after %s", err, took)
		}
		stop()
		if took, _ := work(t.Context(), cores, 0, 1, 500*time.Millisecond); took != 500*time.Millisecond {
			t.Errorf("the core was not given back: the next took %s", took)
		}
	})
}

func TestHoldersThatOnlyWaitDoNotKeepOthersOut(t *testing.T) {
	for goroutines, limit := range map[int]time.Duration{0: 50 * time.Millisecond, 100: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			cores := turn.NewCores(1, func() int { return goroutines })
			start := time.Now()
			var started, ended sync.WaitGroup
			started.Add(50)
			for range 50 {
				ended.Go(func() {
					own := cores.Begin(t.Context(), 0)
					defer own.End()
					_ = own.Expect(time.Second)
					started.Done()
					started.Wait()
				})
			}
			ended.Wait()
			if took := time.Since(start); took > limit {
				t.Errorf("with %d busy goroutines, it took %s to let all in", goroutines, took)
			}
		})
	}
}

func TestASortGivesUpWithItsTurn(t *testing.T) {
	const count = 100_000
	ctx, leave := context.WithCancel(t.Context())
	own := turn.NewCores(1, busy).Begin(ctx, 0)
	defer own.End()
	compared := 0
	compare := func(a, b int) int {
		compared++
		return a - b
	}
	random := rand.New(rand.NewPCG(1, 2))
	list := random.Perm(count)
	if err := turn.Sort(&own, list, compare); err != nil || !slices.IsSorted(list) {
		t.Errorf("the list is not sorted: %v", err)
	}
	leave()
	compared = 0
	if err := turn.Sort(&own, random.Perm(count), compare); !errors.Is(err, context.Canceled) || compared > count {
		t.Errorf("got %v after %d comparisons", err, compared)
	}
}
