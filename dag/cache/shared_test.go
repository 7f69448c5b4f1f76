package cache_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

// slow is a gateway whose model takes a second, on a clock that moves only when all goroutines wait.
type slow struct {
	*gateway
	running atomic.Int32
}

func withSlowModel(t *testing.T, test func(t *testing.T, g *slow)) {
	bothPlaces(t, func(t *testing.T, config string) {
		synctest.Test(t, func(t *testing.T) {
			g := &slow{gateway: open(t, &model{}, config)}
			g.during = func(ctx context.Context, _ *dag.Request) error {
				g.running.Add(1)
				defer g.running.Add(-1)
				select {
				case <-time.After(time.Second):
					return nil
				case <-ctx.Done():
					time.Sleep(time.Millisecond)
					return ctx.Err()
				}
			}
			test(t, g)
		})
	})
}

// start sends texts, and returns once they wait. Its result waits for the reply, and checks that it has some words
// or, if those are empty, that it is the plain one.
func (g *slow) start(ctx context.Context, texts string, adjust ...func(*dag.Request)) func(words string) {
	request, plain := exchange(texts)
	reply := make(chan string, 1)
	go func() { reply <- g.ask(ctx, request, adjust...) }()
	synctest.Wait()
	return func(words string) {
		g.t.Helper()
		if got := <-reply; words == "" && got != plain || !strings.Contains(got, words) {
			g.t.Errorf("%.50s got %.200s", texts, got)
		}
	}
}

func (g *slow) expectComputed(want string) {
	g.t.Helper()
	if got := g.computed(); got != want {
		g.t.Errorf("computed [%s], want [%s]", got, want)
	}
}

func TestRowsInFlightAreShared(t *testing.T) {
	withSlowModel(t, func(t *testing.T, g *slow) {
		first := g.start(t.Context(), "a b")
		second := g.start(t.Context(), "c b c")
		third := g.start(t.Context(), "c a")
		first("")
		second("")
		third("")
		g.expectComputed("a b c")
	})
}

func TestTheFirstCallerLeaves(t *testing.T) {
	withSlowModel(t, func(t *testing.T, g *slow) {
		ctx, cancel := context.WithTimeout(t.Context(), 900*time.Millisecond)
		defer cancel()
		var gone atomic.Bool
		began := time.Now()
		stepDone := func(string, time.Duration) {
			if gone.Load() {
				t.Error("a caller who has left is told of a step")
			}
		}
		first := g.start(dag.WithTrace(ctx, dag.Trace{StepDone: stepDone}), "a")
		second := g.start(t.Context(), "a")
		first("deadline exceeded")
		gone.Store(true)
		second("")
		g.expectComputed("a")
		if time.Since(began) != time.Second {
			t.Errorf("the second caller took %s", time.Since(began))
		}
	})
}

func TestTheLastCallerLeaves(t *testing.T) {
	withSlowModel(t, func(t *testing.T, g *slow) {
		ctx, cancel := context.WithCancel(t.Context())
		first := g.start(ctx, "a")
		second := g.start(ctx, "a")
		began := time.Now()
		cancel()
		synctest.Wait()
		late := g.start(t.Context(), "a") // while the shared call is being stopped
		first("canceled")
		second("canceled")
		if g.running.Load() != 1 || time.Since(began) != time.Millisecond {
			t.Errorf("after %s, %d calls run", time.Since(began), g.running.Load())
		}
		late("")
		g.expectComputed("a a")
	})
}

func TestAnothersBadRowHarmsNobody(t *testing.T) {
	withSlowModel(t, func(t *testing.T, g *slow) {
		first := g.start(t.Context(), "a a bad")
		second := g.start(t.Context(), "b a")
		first(`row 2: step "m": no good`)
		second("")
	})
}

func TestNobodyWaitsBehindBulkWork(t *testing.T) {
	withSlowModel(t, func(t *testing.T, g *slow) {
		low := g.start(t.Context(), "a", func(req *dag.Request) { req.Caller.Priority = -1 })
		usual := g.start(t.Context(), "a")
		low("")
		usual("")
		g.expectComputed("a a")
	})
}
