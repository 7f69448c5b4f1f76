package message

import (
	"context"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/retry"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/instrument"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 5 * time.Second
	// maxAmbiguousFailures is how often a message may meet a failure that could be its own fault or the server's.
	maxAmbiguousFailures = 3
)

// AnswerWithRetry answers a message from a broker, whose sender cannot be told to try again. Failures that are the
// server's fault are waited out, so an error in the answer is the message's own. Once a step with pure: false may have
// run, or a model has refused the message, it is not tried again.
//
// finished is false if there is no answer, because ctx ended, or because stop ended during a wait between attempts.
func (h *Handler) AnswerWithRetry(ctx, stop context.Context, in Message, priority gateway.Priority) (answer Message, finished bool) {
	caller := gateway.OverBroker(h.door, func(name string) string {
		if name == "Priority" && priority == gateway.Low {
			return "u=5"
		}
		return in.Headers.Get(name)
	})
	answer = h.answerInSpan(ctx, in, func(ctx context.Context) (last result) {
		last, finished = h.retry(ctx, stop, caller, in.Payload)
		return last
	})
	return answer, finished
}

// retry makes attempts until one succeeds or fails for good, and returns the result of that one.
func (h *Handler) retry(ctx, stop context.Context, caller gateway.Caller, in Payload) (_ result, finished bool) {
	ctx, hadEffects := dag.WatchEffects(ctx)
	ambiguousFailures := 0
	for tries := 0; ; tries++ {
		lastChance := ambiguousFailures == maxAmbiguousFailures-1
		res := h.attempt(ctx, caller, in, lastChance)
		if ctx.Err() != nil {
			return result{err: ctx.Err()}, false
		}
		if res.err == nil || hadEffects() {
			return res, true
		}

		code := dag.CodeOf(res.err)
		serverFault := res.ensemble == "" || code == dag.Overloaded || code == dag.Unavailable
		ambiguous := code == dag.Internal || code == dag.Timeout || code == dag.Canceled
		switch {
		case serverFault:
			h.warn("messages wait for their ensemble", "error", code.String(), "step", dag.StepOf(res.err))
		case ambiguous && !lastChance && !retry.IsRefusal(res.err):
			ambiguousFailures++
		default:
			return res, true
		}

		retryCount.Add(ctx, 1, h.routeLabels, metric.WithAttributes(instrument.Error.String(code.String())))
		if !Backoff(stop, tries) {
			return result{err: stop.Err()}, false
		}
	}
}

// attempt runs a message once. A message that runs alone neither waits behind its neighbours nor crashes with them.
func (h *Handler) attempt(ctx context.Context, caller gateway.Caller, in Payload, alone bool) result {
	if alone {
		h.isolation.Lock()
		defer h.isolation.Unlock()
	} else {
		h.isolation.RLock()
		defer h.isolation.RUnlock()
	}
	if err := ctx.Err(); err != nil {
		return result{err: err}
	}

	inFlight := h.inFlight.Add(1)
	defer h.inFlight.Add(-1)
	return h.admitAndRun(ctx, caller, in, int(inFlight))
}

// admitAndRun runs a payload under a lease of its own.
func (h *Handler) admitAndRun(ctx context.Context, caller gateway.Caller, in Payload, inFlight int) (res result) {
	defer dag.Recover(&res.err)
	lease, err := h.service.Admit(caller, h.Ensemble)
	if err != nil {
		return result{err: err}
	}
	defer lease.Release()

	res.ensemble = lease.Plan.Name()
	res.err = web.CheckSize(int64(len(in.Body)), lease.Limits())
	if res.err != nil {
		return res
	}
	res.err = lease.Arrived(len(in.Body))
	if res.err != nil {
		return res
	}
	res.answer, res.err = h.run(ctx, lease, in, inFlight)
	return res
}

// Backoff waits after a failure, for a time that doubles with each earlier failure and has some jitter.
// It returns early, and reports false, if ctx ends.
func Backoff(ctx context.Context, earlierFailures int) bool {
	longest := min(firstBackoff<<min(earlierFailures, 10), maxBackoff)
	select {
	case <-time.After(longest - rand.N(longest/2)):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
