package triton

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/instrument"
)

var (
	firstResponse = instrument.Seconds("tutti.triton.first_response.duration", "The time from a row's arrival at the step to a decoupled model's first response.")
	responses     = instrument.Counter("tutti.triton.responses", "{response}", "The responses of decoupled models.")
)

// tally records what the batcher would, for the calls of one caller that do not pass through it: streams and sequences.
type tally struct {
	label   *dag.Metrics
	names   metric.MeasurementOption
	arrived time.Time

	mu              sync.Mutex
	started         time.Time // the first call
	took            time.Duration
	report          batch.Report
	responses, rows int
	first, last     time.Time // of the responses
}

func newTally(label *dag.Metrics) *tally {
	return &tally{label: label, names: label.Attributes(), arrived: time.Now()}
}

// add takes a call that has just ended.
func (t *tally) add(ctx context.Context, start time.Time, report batch.Report) {
	took := time.Since(start)
	t.label.RecordExecution(ctx, dag.Execution{Rows: 1, Took: took})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.took += took
	if t.started.IsZero() || start.Before(t.started) {
		t.started = start
	}
	t.report = batch.Report{Attempts: t.report.Attempts + report.Attempts, Server: report.Server, Network: t.report.Network + report.Network}
}

func (t *tally) responded(ctx context.Context, firstOfRow bool) {
	responses.Add(ctx, 1, t.names)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.responses = t.responses + 1
	t.last = time.Now()
	if t.responses == 1 {
		t.first = t.last
	}
	if firstOfRow {
		t.rows++
		firstResponse.Record(ctx, t.last.Sub(t.arrived).Seconds(), t.names)
	}
}

// finish is called once no call is under way.
func (t *tally) finish(ctx context.Context) {
	if t.started.IsZero() {
		return
	}
	t.label.RecordQueueWait(ctx, t.started.Sub(t.arrived))
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(instrument.Millis("tutti.compute_ms", t.took-t.report.Network), instrument.Millis("tutti.network_ms", t.report.Network),
		attribute.Int("tutti.attempts", t.report.Attempts), attribute.String("tutti.server", t.report.Server))
	if t.responses > 0 {
		span.SetAttributes(attribute.Int("tutti.responses", t.responses), instrument.Millis("tutti.first_response_ms", t.first.Sub(t.arrived)))
	}
	if took := t.last.Sub(t.first); took > 0 && t.responses > t.rows {
		span.SetAttributes(attribute.Float64("tutti.response_rate", float64(t.responses-t.rows)/took.Seconds()))
	}
}
