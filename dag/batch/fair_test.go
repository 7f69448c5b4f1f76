package batch_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/dag/turn"
)

var onCores = batch.Options{MaxTokens: 384, MaxPadding: 1, MaxQueue: 256, Spread: true}

func TestAShortRequestWaitsForOneBatchOfAnyBulk(t *testing.T) {
	for name, load := range map[string]struct{ callers, rows, tokens int }{
		"one document":    {1, 2000, 256},
		"several batches": {4, 64, 256},
		"many long rows":  {200, 1, 256},
		"many short rows": {1, 20000, 4},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pool := batch.NewPool(1)
				busy := newEcho(t, pool, onCores)
				ctx, leave := context.WithCancel(t.Context())
				defer leave()
				for range load.callers {
					busy.ask(ctx, 0, slices.Repeat([]dag.Row{row(1, load.tokens)}, load.rows)...)
				}
				for _, model := range []*echo{busy, newEcho(t, pool, onCores), busy} {
					time.Sleep(20*time.Second + time.Millisecond) // bulk that has waited long gains nothing by it
					if got := <-model.ask(t.Context(), 0, row(2, 8)); got.err != nil || got.took > 2*time.Second {
						t.Errorf("the short request got %v after %s, where a batch takes a second", got.err, got.took)
					}
				}
				busy.mu.Lock()
				defer busy.mu.Unlock()
				if !slices.Contains(busy.calls, "[1 8]") {
					t.Error("the short request waited for bulk rows to be computed along with it")
				}
			})
		})
	}
}

func TestBulkAdvancesBesideEndlessShortRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEcho(t, batch.NewPool(1), onCores)
		bulk := e.ask(t.Context(), 0, slices.Repeat([]dag.Row{row(1, 384)}, 10)...)
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		for range 100 {
			go func() {
				for ctx.Err() == nil {
					_, _ = e.Run(ctx, &dag.Request{Rows: []dag.Row{row(2, 8)}, Outputs: []bool{true, false}})
				}
			}()
		}
		if got := <-bulk; got.err != nil || got.took > 35*time.Second {
			t.Errorf("ten batches of bulk took %s, and should get every third turn: %v", got.took, got.err)
		}
	})
}

func TestModelsShareTheCoresByTimeAndNotByTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := batch.NewPool(1)
		ctx, leave := context.WithTimeout(t.Context(), 100*time.Second)
		defer leave()
		var models []*echo
		var callers []<-chan outcome
		for _, tokens := range []int{20, 2000} { // either model takes a second for a row
			e := newEcho(t, pool, batch.Options{MaxRows: 1})
			models = append(models, e)
			callers = append(callers, e.ask(ctx, 0, slices.Repeat([]dag.Row{row(1, tokens)}, 200)...))
		}
		for i, e := range models {
			<-callers[i]
			_ = e.Close()
			if len(e.calls) < 45 {
				t.Errorf("model %d had %d of 100 seconds", i, len(e.calls))
			}
		}
	})
}

func TestALoneRowIsNotSpreadOverCoresThatStepsInGoAreUsing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for !turn.Shared.Busy() {
			heavy := turn.Shared.Begin(t.Context(), 0)
			t.Cleanup(heavy.End)
			if err := heavy.Expect(time.Second); err != nil {
				t.Fatal(err)
			}
		}
		e := newEcho(t, batch.NewPool(2), onCores)
		succeed(t, e.ask(t.Context(), 0, row(1, 4)))
		e.expect(t, "[1 4]")
	})
}
