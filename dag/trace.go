package dag

import (
	"context"
	"time"
)

// Trace is a caller's observers of one run. It travels on the context, as an httptrace.ClientTrace does.
// Either function may be nil. They may be called from several goroutines, but never after Run has returned.
type Trace struct {
	// StepDone is told how long each call of a step took.
	StepDone func(step string, took time.Duration)
	// StepOutput is shown what each call of a step returned. It must not change or keep the rows.
	StepOutput func(step string, outputs []Port, rows []Row)
}

type traceKey struct{}

// WithTrace returns a context whose runs report to trace, in place of any earlier one.
// Work that outlives its caller, or that serves other callers too, must replace the trace that it inherits, since
// context.WithoutCancel keeps it.
func WithTrace(ctx context.Context, trace Trace) context.Context {
	return context.WithValue(ctx, traceKey{}, &trace)
}

// TraceOf returns the trace of a context, which is zero if it has none.
func TraceOf(ctx context.Context) Trace {
	if trace, ok := ctx.Value(traceKey{}).(*Trace); ok {
		return *trace
	}
	return Trace{}
}

// withStepPrefix returns a context whose trace, if it has one, hears each step's name with a prefix.
func withStepPrefix(ctx context.Context, prefix string) context.Context {
	outer := TraceOf(ctx)
	if outer.StepDone == nil && outer.StepOutput == nil {
		return ctx
	}
	var inner Trace
	if outer.StepDone != nil {
		inner.StepDone = func(step string, took time.Duration) { outer.StepDone(prefix+step, took) }
	}
	if outer.StepOutput != nil {
		inner.StepOutput = func(step string, outputs []Port, rows []Row) { outer.StepOutput(prefix+step, outputs, rows) }
	}
	return WithTrace(ctx, inner)
}
