package message

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/otel/metric"
	"golang.org/x/time/rate"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/instrument"
)

const (
	firstPause, longestPause = 100 * time.Millisecond, 5 * time.Second
	// doubtfulTries is how often a message may meet a failure that could be its own fault or the server's.
	doubtfulTries = 3
)

// Persist answers a message from a broker, whose sender cannot be told to try again. So it waits out what is the
// server's fault, and an answer's error is the message's own. It reports false if it gave up with no answer, because
// ctx ended, or stop did while it waited. Once a step with pure: false may have run, the message is not tried again.
func (d *Desk) Persist(ctx, stop context.Context, in Message, priority gateway.Priority) (_ Message, settled bool) {
	caller := gateway.OverBroker(d.door, func(name string) string {
		if name == "Priority" && priority == gateway.Low {
			return "u=5"
		}
		return in.Headers.Get(name)
	})
	answer := d.traced(ctx, in, func(ctx context.Context) (last attempt) {
		ctx, hadEffects := dag.WatchEffects(ctx)
		for tries, doubts := 0, 0; ; tries++ {
			last = d.tryInTurn(ctx, caller, in.Payload, doubts == doubtfulTries-1)
			if ctx.Err() != nil {
				return attempt{err: ctx.Err()}
			}
			code := dag.CodeOf(last.err)
			switch {
			case last.err == nil || hadEffects():
				settled = true
			case last.ensemble == "" || code == dag.Overloaded || code == dag.Unavailable:
				d.warn("messages wait for their ensemble", "error", code.String(), "step", dag.StepOf(last.err))
			case code == dag.Internal || code == dag.Timeout || code == dag.Canceled:
				doubts++
				settled = doubts == doubtfulTries
			default:
				settled = true
			}
			if settled {
				return last
			}
			retries.Add(ctx, 1, d.series, metric.WithAttributes(instrument.Error.String(code.String())))
			if !Pause(stop, tries) {
				return attempt{err: stop.Err()}
			}
		}
	})
	return answer, settled
}

// tryInTurn can run a message alone, so that it neither waits behind its neighbours nor crashes with them.
func (d *Desk) tryInTurn(ctx context.Context, caller gateway.Caller, in Payload, alone bool) attempt {
	if alone {
		d.turn.Lock()
		defer d.turn.Unlock()
	} else {
		d.turn.RLock()
		defer d.turn.RUnlock()
	}
	if err := ctx.Err(); err != nil {
		return attempt{err: err}
	}
	defer d.underWay.Add(-1)
	return d.try(ctx, caller, in, int(d.underWay.Add(1)))
}

// Pause waits, the longer the more tries have failed before the last one, and reports whether ctx still runs.
func Pause(ctx context.Context, tries int) bool {
	longest := min(firstPause<<min(tries, 10), longestPause)
	select {
	case <-time.After(longest - rand.N(longest/2)):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// NewWarner returns a function that logs at most one warning in ten seconds, with some fields.
func NewWarner(fields ...any) func(words string, args ...any) {
	sometimes := &rate.Sometimes{Interval: 10 * time.Second}
	return func(words string, args ...any) {
		sometimes.Do(func() { slog.With(fields...).Warn(words, args...) })
	}
}
