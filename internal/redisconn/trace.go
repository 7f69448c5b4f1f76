package redisconn

import (
	"context"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/tutti-gateway/tutti/internal/instrument"
)

// provider starts spans only below one that is recorded, so that work in the background starts no traces.
type provider struct{ noop.TracerProvider }

func (provider) Tracer(string, ...trace.TracerOption) trace.Tracer { return tracer{} }

type tracer struct{ noop.Tracer }

func (tracer) Start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if !instrument.Recording(ctx) {
		return ctx, noop.Span{}
	}
	ctx, span := instrument.Start(ctx, name, options...)
	return ctx, redactedSpan{span}
}

// redactedSpan keeps the message of an error out of a span, since a server may quote the command that it refuses.
type redactedSpan struct{ trace.Span }

func (redactedSpan) RecordError(error, ...trace.EventOption) {}

func (s redactedSpan) SetStatus(codes.Code, string) { instrument.Fail(s.Span, "unavailable") }
