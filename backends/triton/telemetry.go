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
	firstResponseDuration = instrument.Seconds("tutti.triton.first_response.duration",
		"The time from a row's arrival at the step to a decoupled model's first response.")
	responseCount = instrument.Counter("tutti.triton.responses", "{response}", "The responses of decoupled models.")
)

// callStats records the metrics and span attributes that the batcher would, for a request whose calls do not pass
// through the batcher: streams and sequences.
type callStats struct {
	metrics *dag.Metrics
	labels  metric.MeasurementOption
	arrived time.Time

	mu        sync.Mutex
	firstCall time.Time
	callTime  time.Duration // of all calls together
	report    batch.Report

	responses     int
	rowsAnswered  int // the rows that have had a response
	firstResponse time.Time
	lastResponse  time.Time
}

func newCallStats(metrics *dag.Metrics) *callStats {
	return &callStats{metrics: metrics, labels: metrics.Attributes(), arrived: time.Now()}
}

// recordCall adds a call that has just ended.
func (s *callStats) recordCall(ctx context.Context, start time.Time, report batch.Report) {
	took := time.Since(start)
	s.metrics.RecordExecution(ctx, dag.Execution{Rows: 1, Took: took})

	s.mu.Lock()
	defer s.mu.Unlock()
	s.callTime += took
	if s.firstCall.IsZero() || start.Before(s.firstCall) {
		s.firstCall = start
	}
	s.report.Attempts += report.Attempts
	s.report.Server = report.Server
	s.report.Network += report.Network
}

// recordResponse adds a response of a decoupled model that has just come.
func (s *callStats) recordResponse(ctx context.Context, firstOfRow bool) {
	responseCount.Add(ctx, 1, s.labels)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.responses++
	s.lastResponse = time.Now()
	if s.responses == 1 {
		s.firstResponse = s.lastResponse
	}
	if firstOfRow {
		s.rowsAnswered++
		firstResponseDuration.Record(ctx, s.lastResponse.Sub(s.arrived).Seconds(), s.labels)
	}
}

// finish records the totals. No call may be under way.
func (s *callStats) finish(ctx context.Context) {
	if s.firstCall.IsZero() {
		return
	}
	s.metrics.RecordQueueWait(ctx, s.firstCall.Sub(s.arrived))

	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(
		instrument.Millis("tutti.compute_ms", s.callTime-s.report.Network),
		instrument.Millis("tutti.network_ms", s.report.Network),
		attribute.Int("tutti.attempts", s.report.Attempts),
		attribute.String("tutti.server", s.report.Server),
	)
	if s.responses > 0 {
		span.SetAttributes(
			attribute.Int("tutti.responses", s.responses),
			instrument.Millis("tutti.first_response_ms", s.firstResponse.Sub(s.arrived)),
		)
	}
	laterResponses := s.responses - s.rowsAnswered
	if took := s.lastResponse.Sub(s.firstResponse); took > 0 && laterResponses > 0 {
		span.SetAttributes(attribute.Float64("tutti.response_rate", float64(laterResponses)/took.Seconds()))
	}
}
