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

// hasEffects reports whether the config says pure: false of the step. One that is impure by its kind may only sample.
func (n *node) hasEffects() bool { return n.Pure != nil && !*n.Pure }

// noteEffects tells WatchEffects of a call of the step, which gave rows or err.
func (n *node) noteEffects(ctx context.Context, rows []Row, err error) {
	if !n.hasEffects() {
		return
	}
	if effects, ok := ctx.Value(effectsKey{}).(*atomic.Bool); ok && mayHaveRun(rows, err) {
		effects.Store(true)
	}
}

func mayHaveRun(rows []Row, err error) bool {
	if err == nil {
		return slices.ContainsFunc(rows, func(row Row) bool { return !turnedAway(row.Err) })
	}
	_, oneOfMany := errors.AsType[*RowError](err)
	return oneOfMany || !turnedAway(err)
}

// turnedAway reports whether an error is a refusal to start. That of an inner step says nothing of the steps before it.
func turnedAway(err error) bool {
	code := CodeOf(err)
	return (code == Unavailable || code == Overloaded) && StepOf(err) == ""
}
