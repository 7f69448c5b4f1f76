// Package instrument makes tutti's metrics and spans, on the providers that the program gives to OpenTelemetry.
package instrument

import (
	"context"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

const scope = "github.com/tutti-gateway/tutti"

// The attributes that several packages set.
const (
	Ensemble attribute.Key = "tutti.ensemble"
	Step     attribute.Key = "tutti.step"
	Door     attribute.Key = "tutti.door"
	Outcome  attribute.Key = "tutti.outcome"
	Error    attribute.Key = "error.type"
)

// Meter returns tutti's meter. Instruments may be made before a provider has been set, and record once one is.
func Meter() metric.Meter { return otel.Meter(scope) }

// Tracer returns tutti's tracer, with which a door starts the span of a request.
func Tracer() trace.Tracer { return otel.Tracer(scope) }

// must panics if an instrument could not be made, which happens only for a name that is not valid.
func must[T any](instrument T, err error) T {
	if err != nil {
		panic(err)
	}
	return instrument
}

// Counter returns a sum that only grows.
func Counter(name, unit, description string) metric.Int64Counter {
	return must(Meter().Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description)))
}

// Gauge returns a value that holds until the next is recorded.
func Gauge(name, unit, description string) metric.Int64Gauge {
	return must(Meter().Int64Gauge(name, metric.WithUnit(unit), metric.WithDescription(description)))
}

// Level returns a sum that goes up and down.
func Level(name, unit, description string) metric.Int64UpDownCounter {
	return must(Meter().Int64UpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description)))
}

// Histogram returns a histogram whose buckets have the given upper bounds.
func Histogram(name, unit, description string, bounds ...float64) metric.Float64Histogram {
	return must(Meter().Float64Histogram(name,
		metric.WithUnit(unit),
		metric.WithDescription(description),
		metric.WithExplicitBucketBoundaries(bounds...),
	))
}

// Seconds returns a histogram of times from 100 µs to a minute.
func Seconds(name, description string) metric.Float64Histogram {
	return Histogram(name, "s", description,
		.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60)
}

// Millis returns a time as an attribute.
func Millis(key attribute.Key, d time.Duration) attribute.KeyValue {
	return key.Float64(float64(d.Microseconds()) / 1000)
}

// Recording reports whether ctx has a span that is recorded. Without one, callers start no spans of their own.
func Recording(ctx context.Context) bool { return trace.SpanFromContext(ctx).IsRecording() }

// Start starts a child of the span in ctx, with that span's provider.
func Start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	return trace.SpanFromContext(ctx).TracerProvider().Tracer(scope).Start(ctx, name, options...)
}

// Fail marks a span with the kind of its error. The error's message stays out, since it may quote a user's text.
func Fail(span trace.Span, kind string) {
	span.SetAttributes(Error.String(kind))
	span.SetStatus(codes.Error, kind)
}
