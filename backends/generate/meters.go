package generate

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/backends/generate/internal/decode"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/instrument"
)

var (
	firstToken = instrument.Seconds("tutti.generate.first_token.duration", "The time from a row's arrival at the step to its first token.")
	tokens     = instrument.Counter("tutti.generate.tokens", "{token}", "The tokens that were generated, also for callers who left.")
	tokenRate  = instrument.Histogram("tutti.generate.token_rate", "{token}/s", "The tokens a second of one answer, after its first.",
		1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
)

// record measures each answer of a call. The step's span gets the call's earliest token, and the sum and the rate of all.
func record(ctx context.Context, label *dag.Metrics, began time.Time, answers []decode.Progress) {
	var (
		names               = label.Attributes()
		seated, first, last time.Time
		count, rows         int
	)
	earlier := func(a, b time.Time) time.Time {
		if a.IsZero() || b.Before(a) {
			return b
		}
		return a
	}
	for _, answer := range answers {
		if len(answer.IDs) == 0 {
			continue
		}
		firstToken.Record(ctx, answer.First.Sub(began).Seconds(), names)
		if took := answer.Last.Sub(answer.First); took > 0 {
			tokenRate.Record(ctx, float64(len(answer.IDs)-1)/took.Seconds(), names)
		}
		seated, first = earlier(seated, answer.Started), earlier(first, answer.First)
		count = count + len(answer.IDs)
		rows = rows + 1
		if answer.Last.After(last) {
			last = answer.Last
		}
	}
	if count == 0 {
		return
	}
	tokens.Add(ctx, int64(count), names)
	label.RecordQueueWait(ctx, seated.Sub(began))
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(attribute.Int("tutti.generate.tokens", count), instrument.Millis("tutti.generate.first_token_ms", first.Sub(began)))
		if took := last.Sub(first); took > 0 && count > rows {
			span.SetAttributes(attribute.Float64("tutti.generate.token_rate", float64(count-rows)/took.Seconds()))
		}
	}
}
