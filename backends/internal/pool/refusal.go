package pool

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// confirmedTolerance is how many refusals in a row are taken at their word, once callers are known to send bad rows.
	confirmedTolerance = 8
	// sharedErrorSpread is how far apart the errors of calls that a server has merged may arrive.
	sharedErrorSpread = 25 * time.Millisecond
)

// refusalRecord tells a model that refuses a call from a server on which the model is broken. Both give the same error.
type refusalRecord struct {
	inARow    atomic.Int64
	firstAt   atomic.Int64 // of those
	confirmed atomic.Bool  // another replica has refused a call that this one had

	mayBeSharedAt atomic.Int64 // when the latest error came that may be shared
}

// isShared reports whether a call that began at a time, and has just failed, did so together with another.
// If it has overlapped with others, it waits a moment for their errors.
func (r *refusalRecord) isShared(ctx context.Context, began int64, overlapped bool) bool {
	at := now()
	if r.mayBeSharedAt.Swap(at) > began {
		return true
	}
	return overlapped && sleep(ctx, sharedErrorSpread, nil) && r.mayBeSharedAt.Load() != at
}

func (r *refusalRecord) add(at int64) {
	if r.inARow.Add(1) == 1 {
		r.firstAt.Store(at)
	}
}

// confirm clears a replica of doubt, since another agrees with it.
func (r *refusalRecord) confirm() {
	r.confirmed.Store(true)
	r.inARow.Store(0)
}

// doubtsRefusal reports whether a refusal may be the server's fault, so that another should be asked. That is so if the
// model has never worked there, or if it keeps refusing calls there while it answers them elsewhere.
func doubtsRefusal[R Member, T any](call Call[R, T], outcome Outcome[R, T]) bool {
	r := outcome.Replica.base()
	tolerated := int64(1)
	if r.refusals.confirmed.Load() {
		tolerated = confirmedTolerance
	} else if r.answeredAt.Load() == 0 && !outcome.Failure.Raised {
		return true
	}
	answersMeanwhile := func(other R) bool { return other.base().answeredAt.Load() > r.refusals.firstAt.Load() }
	return r.refusals.inARow.Load() > tolerated && slices.ContainsFunc(call.Replicas(), answersMeanwhile)
}
