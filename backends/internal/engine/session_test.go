package engine_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/tutti-gateway/tutti/backends/internal/engine"
)

func TestTurnsShareTheCores(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := engine.NewRuntime(2, nil)
		finish := make(chan struct{})
		started := make(chan bool, 4)
		ended := make(chan error, 4)
		take := func(ctx context.Context) {
			go func() {
				ended <- rt.Turn(ctx, func(_ context.Context, wide bool) error {
					started <- wide
					<-finish
					return nil
				})
			}()
			synctest.Wait()
		}
		ctx, leave := context.WithCancel(t.Context())
		take(ctx)
		take(t.Context())
		take(ctx)
		if len(started) != 2 || !<-started || <-started {
			t.Error("two cores should run a wide turn, a narrow one and no third")
		}
		leave()
		synctest.Wait()
		if len(ended) != 1 || !errors.Is(<-ended, context.Canceled) {
			t.Error("the turn that waits should end with its caller, and the one that runs only with its work")
		}
		close(finish)
		synctest.Wait()
		if len(ended) != 2 || len(started) != 0 {
			t.Errorf("%d more turns ended, and %d started", len(ended), len(started))
		}
	})
}
