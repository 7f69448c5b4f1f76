package batch

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/internal/instrument"
)

// Report is what a remote Runner tells of its call, for the spans of the callers.
type Report struct {
	Attempts int
	// Server is the one that answered, or was asked last.
	Server string
	// Network is the part of the call's time that the server did not spend on it, if that is known.
	Network time.Duration
}

// usage adds up the calls that served one caller.
type usage struct {
	firstStart time.Time
	calls      int
	largest    int // the rows of the largest call
	took       time.Duration
	reported   Report
}

func (u *usage) add(rows int, took time.Duration, report Report) {
	u.calls++
	u.largest = max(u.largest, rows)
	u.took += took
	u.reported.Attempts += report.Attempts
	u.reported.Server = report.Server
	u.reported.Network += report.Network
}

// recordUsage records a caller's waiting and computing, once none of its rows is under way.
func (c *caller) recordUsage(ctx context.Context) {
	u := &c.usage
	c.metrics.RecordQueueWait(ctx, u.firstStart.Sub(c.arrival.Time))
	if !c.span.IsRecording() {
		return
	}
	c.span.SetAttributes(
		instrument.Millis("tutti.compute_ms", u.took-u.reported.Network),
		attribute.Int("tutti.batch.count", u.calls),
		attribute.Int("tutti.batch.size", u.largest),
	)
	if u.reported.Attempts > 0 {
		c.span.SetAttributes(
			attribute.Int("tutti.attempts", u.reported.Attempts),
			attribute.String("tutti.server", u.reported.Server),
			instrument.Millis("tutti.network_ms", u.reported.Network),
		)
	}
}

// startSpan gives a batch the trace of its callers. One that serves several gets a span of its own, under the first
// that is recorded and linked with each. If none is, their decision not to sample is passed on all the same.
func startSpan(ctx context.Context, callers []*caller, rows int) (_ context.Context, end func()) {
	var parent trace.Span
	var links []trace.Link
	for _, c := range callers {
		if c.span.IsRecording() {
			links = append(links, trace.Link{SpanContext: c.span.SpanContext()})
			if len(links) == 1 {
				parent = c.span
			}
		} else if parent == nil && c.span.SpanContext().IsValid() {
			parent = c.span
		}
	}
	if parent != nil {
		ctx = trace.ContextWithSpan(ctx, parent)
	}
	if len(links) == 0 || len(callers) == 1 {
		return ctx, func() {}
	}
	ctx, span := instrument.Start(ctx, "batch", trace.WithLinks(links...),
		trace.WithAttributes(attribute.Int("tutti.batch.size", rows), attribute.Int("tutti.batch.requests", len(callers))))
	for _, c := range callers {
		c.span.AddLink(trace.Link{SpanContext: span.SpanContext()})
	}
	return ctx, func() { span.End() }
}
