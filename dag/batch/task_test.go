package batch_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/dag/waitlist"
)

func TestTasksShareTheSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := batch.NewPool(2)
		finish := make(chan struct{})
		started := make(chan bool, 4)
		ended := make(chan error, 4)
		do := func(ctx context.Context) {
			go func() {
				ended <- pool.Do(ctx, waitlist.Arrival{}, func(_ context.Context, wide bool) error {
					started <- wide
					<-finish
					return nil
				})
			}()
			synctest.Wait()
		}
		ctx, leave := context.WithCancel(t.Context())
		do(ctx)
		do(t.Context())
		do(ctx)
		if len(started) != 2 || !<-started || <-started || !pool.Contended() {
			t.Error("two slots should run a wide task, a narrow one and no third")
		}
		leave()
		synctest.Wait()
		if len(ended) != 1 || !errors.Is(<-ended, context.Canceled) {
			t.Error("the task that waits should end with its caller, and the one that runs only with its work")
		}
		close(finish)
		synctest.Wait()
		if len(ended) != 2 || len(started) != 0 {
			t.Errorf("%d more tasks ended, and %d started", len(ended), len(started))
		}
	})
}

func TestATaskWaitsForTheRunningBatchAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := batch.NewPool(1)
		e := newEcho(t, pool, batch.Options{MaxRows: 1})
		start := time.Now()
		running := e.ask(t.Context(), 0, row(1, 100))
		earlier := e.ask(t.Context(), 0, row(2, 100))
		time.Sleep(time.Millisecond)
		ended := make(chan error, 1)
		go func() {
			ended <- pool.Do(t.Context(), waitlist.Arrival{}, func(context.Context, bool) error {
				if waited := time.Since(start); waited != time.Second {
					t.Errorf("the task began after %s, and not after the batch that was running", waited)
				}
				panic("the slot must be freed all the same")
			})
		}()
		time.Sleep(time.Millisecond)
		succeed(t, running, earlier, e.ask(t.Context(), 0, row(3, 100)))
		dagtest.ExpectError(t, <-ended, "panicked")
	})
}

func TestATaskThatLeavesAsItsSlotComesGivesTheSlotBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := batch.NewPool(1)
		for range 200 { // which of the two the waiting task sees first is left to chance
			ctx, leave := context.WithCancel(t.Context())
			err := pool.Do(t.Context(), waitlist.Arrival{}, func(_ context.Context, wide bool) error {
				if !wide {
					t.Error("an idle pool did not run a task wide")
				}
				go func() { _ = pool.Do(ctx, waitlist.Arrival{}, func(context.Context, bool) error { return nil }) }()
				synctest.Wait()
				leave()
				return nil
			})
			if err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}
	})
}
