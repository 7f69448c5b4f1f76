package gateway

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestATimeoutEndsAsAStandardOneDoes(t *testing.T) {
	errLeft := errors.New("the caller left")
	type ending func(own *timeoutContext, cancelParent context.CancelCauseFunc)
	for name, c := range map[string]struct {
		end        ending
		err, cause error
	}{
		"at its deadline": {
			func(*timeoutContext, context.CancelCauseFunc) { time.Sleep(time.Second) }, context.DeadlineExceeded, context.DeadlineExceeded,
		},
		"with its parent": {func(_ *timeoutContext, cancel context.CancelCauseFunc) { cancel(errLeft) }, context.Canceled, errLeft},
		"when cancelled":  {func(own *timeoutContext, _ context.CancelCauseFunc) { own.cancel() }, context.Canceled, context.Canceled},
	} {
		for _, throughChild := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				parent, cancelParent := context.WithCancelCause(t.Context())
				defer cancelParent(nil)
				own := withTimeout(parent, time.Second)
				defer own.cancel()
				watched := context.Context(own)
				if throughChild {
					child, cancel := context.WithCancel(own)
					defer cancel()
					watched = child
				}
				if deadline, _ := watched.Deadline(); watched.Err() != nil || time.Until(deadline) != time.Second {
					t.Errorf("%s: it begins with %v and the deadline %s", name, watched.Err(), deadline)
				}

				c.end(own, cancelParent)
				synctest.Wait()
				if !errors.Is(watched.Err(), c.err) || !errors.Is(context.Cause(watched), c.cause) {
					t.Errorf("%s: got %v, caused by %v", name, watched.Err(), context.Cause(watched))
				}
				<-watched.Done()
			})
		}
	}
}

func TestATimeoutThatNothingWaitsForStartsNoTimer(t *testing.T) {
	type key struct{}
	own := withTimeout(context.WithValue(t.Context(), key{}, "kept"), time.Hour)
	if own.Err() != nil || own.Value(key{}) != "kept" {
		t.Errorf("got %v and the value %v", own.Err(), own.Value(key{}))
	}
	own.cancel()
	if own.standard != nil {
		t.Error("it made a standard context")
	}
}
