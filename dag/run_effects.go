package dag

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
)

type effectsKey struct{}

// WatchEffects is for callers that try a request again. ran reports whether a step with pure: false may have run under
// the returned context. Another try would then repeat that step's side effects.
func WatchEffects(ctx context.Context) (_ context.Context, ran func() bool) {
	effects := new(atomic.Bool)
	return context.WithValue(ctx, effectsKey{}, effects), effects.Load
}

// hasEffects reports whether the config says pure: false of the step. A step that is impure only by its kind is
// taken to have no side effects, since it may merely sample.
func (n *node) hasEffects() bool { return n.Pure != nil && !*n.Pure }

// recordEffects tells WatchEffects of a call of the step, which gave rows or err.
func (n *node) recordEffects(ctx context.Context, rows []Row, err error) {
	if !n.hasEffects() {
		return
	}
	if effects, ok := ctx.Value(effectsKey{}).(*atomic.Bool); ok && mayHaveRun(rows, err) {
		effects.Store(true)
	}
}

// mayHaveRun reports whether a call that gave rows or err may have started on any row.
func mayHaveRun(rows []Row, err error) bool {
	if err == nil {
		return slices.ContainsFunc(rows, func(row Row) bool { return !isRefusal(row.Err) })
	}
	_, oneOfMany := errors.AsType[*RowError](err)
	return oneOfMany || !isRefusal(err)
}

// isRefusal reports whether an error is a refusal to start. A refusal by a step of a nested ensemble does not
// count, since the steps before that one have run.
func isRefusal(err error) bool {
	code := CodeOf(err)
	return (code == Unavailable || code == Overloaded) && StepOf(err) == ""
}
