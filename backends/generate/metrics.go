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
	firstTokenTime = instrument.Seconds("tutti.generate.first_token.duration",
		"The time from a row's arrival at the step to its first token.")
	tokenCount = instrument.Counter("tutti.generate.tokens", "{token}",
		"The tokens that were generated, also for callers who left.")
	tokenRate = instrument.Histogram("tutti.generate.token_rate", "{token}/s",
		"The tokens a second of one answer, after its first.", 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
)

// recordAnswers measures each answer of a call that arrived at began.
// The step's span gets the call's earliest token, and the sum and the rate of all its tokens.
func recordAnswers(ctx context.Context, metrics *dag.Metrics, began time.Time, answers []decode.Progress) {
	labels := metrics.Attributes()
	var call callTotals
	for _, answer := range answers {
		if len(answer.IDs) == 0 {
			continue
		}
		firstTokenTime.Record(ctx, answer.First.Sub(began).Seconds(), labels)
		if took := answer.Last.Sub(answer.First); took > 0 {
			tokenRate.Record(ctx, float64(len(answer.IDs)-1)/took.Seconds(), labels)
		}
		call.add(answer)
	}
	if call.tokens == 0 {
		return
	}
	tokenCount.Add(ctx, int64(call.tokens), labels)
	metrics.RecordQueueWait(ctx, call.started.Sub(began))

	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(
		attribute.Int("tutti.generate.tokens", call.tokens),
		instrument.Millis("tutti.generate.first_token_ms", call.firstToken.Sub(began)),
	)
	if took := call.lastToken.Sub(call.firstToken); took > 0 && call.tokens > call.rows {
		span.SetAttributes(attribute.Float64("tutti.generate.token_rate", float64(call.tokens-call.rows)/took.Seconds()))
	}
}

// callTotals sums up those answers of a call that have a token.
type callTotals struct {
	rows, tokens int
	// started and firstToken are the earliest of any answer, and lastToken is the latest.
	started, firstToken, lastToken time.Time
}

func (c *callTotals) add(answer decode.Progress) {
	if c.rows == 0 || answer.Started.Before(c.started) {
		c.started = answer.Started
	}
	if c.rows == 0 || answer.First.Before(c.firstToken) {
		c.firstToken = answer.First
	}
	if answer.Last.After(c.lastToken) {
		c.lastToken = answer.Last
	}
	c.rows++
	c.tokens += len(answer.IDs)
}
