package pool

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/internal/instrument"
)

const (
	poolKey    attribute.Key = "tutti.pool"
	serverKey  attribute.Key = "tutti.server"
	modelKey   attribute.Key = "tutti.model"
	versionKey attribute.Key = "tutti.model.version"
	reasonKey  attribute.Key = "tutti.reason"
)

// MetricNames are the whole names of a backend's metrics, so that a search of the source finds each.
type MetricNames struct {
	CallDuration   string
	Retries        string
	Ejections      string
	HealthyServers string
	ServerUp       string
	ServerCalls    string
}

// Telemetry has the instruments that all pools of one backend share, and names the backend in logs and spans.
type Telemetry struct {
	subject    string // of log lines, as in "a Triton server"
	spanPrefix string
	names      MetricNames

	callDuration metric.Float64Histogram
	retries      metric.Int64Counter
	ejections    metric.Int64Counter
}

// NewTelemetry returns the telemetry of a backend. backend is its name in logs, such as "Triton".
func NewTelemetry(backend string, names MetricNames) *Telemetry {
	return &Telemetry{
		subject:      "a " + backend + " server",
		spanPrefix:   strings.ToLower(backend) + " ",
		names:        names,
		callDuration: instrument.Seconds(names.CallDuration, "The time of one attempt on one "+backend+" server."),
		retries: instrument.Counter(names.Retries, "{call}",
			"The calls that a server failed or was slow with, and that were sent again."),
		ejections: instrument.Counter(names.Ejections, "{ejection}", "The times that a server was ejected for a model."),
	}
}

// labels name a replica in metrics and spans.
type labels struct {
	model      string
	attributes []attribute.KeyValue
	success    []metric.RecordOption // made once, so that recording a success allocates nothing
}

func newLabels(server *Server, model, version string) labels {
	l := labels{
		model: model,
		attributes: []attribute.KeyValue{
			poolKey.String(server.pool.options.Name),
			serverKey.String(server.name),
			modelKey.String(model),
			versionKey.String(version),
		},
	}
	l.success = []metric.RecordOption{l.with()}
	return l
}

func (l labels) with(more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(append(more, l.attributes...)...))
}

// startSpan starts the span of an attempt. The span is nil unless the caller's trace is being recorded.
func (r *Replica) startSpan(ctx context.Context) (context.Context, trace.Span) {
	if !trace.SpanContextFromContext(ctx).IsValid() || !instrument.Recording(ctx) {
		return ctx, nil
	}
	name := r.server.pool.telemetry.spanPrefix + r.labels.model
	return instrument.Start(ctx, name, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(r.labels.attributes...))
}

// recordAttempt records the duration of an attempt, and ends its span if it has one.
func (r *Replica) recordAttempt(ctx context.Context, span trace.Span, failure Failure, took time.Duration) {
	options := r.labels.success
	if failure.Class != Success {
		options = []metric.RecordOption{r.labels.with(instrument.Error.String(failure.Label))}
	}
	r.server.pool.telemetry.callDuration.Record(ctx, took.Seconds(), options...)

	if span == nil {
		return
	}
	if failure.Class != Success {
		instrument.Fail(span, failure.Label)
	}
	span.End()
}

func (r *Replica) recordRetry(ctx context.Context, reason string) {
	r.server.pool.telemetry.retries.Add(ctx, 1, r.labels.with(reasonKey.String(reason)))
}

// registerGauges has the pool's gauges read until it closes. OpenTelemetry fails here only for an invalid name.
func (p *Pool) registerGauges() {
	meter := instrument.Meter()
	newGauge := func(name, unit, description string) metric.Int64ObservableGauge {
		gauge, _ := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		return gauge
	}
	names := p.telemetry.names
	healthyGauge := newGauge(names.HealthyServers, "{server}", "The servers of a pool that are up.")
	upGauge := newGauge(names.ServerUp, "{server}", "1 if a server answers its health checks, and else 0.")
	callsGauge := newGauge(names.ServerCalls, "{call}", "The calls under way on a server.")

	observe := func(_ context.Context, observer metric.Observer) error {
		poolLabel := poolKey.String(p.options.Name)
		var healthy int64
		for _, server := range p.Servers() {
			var up int64
			if server.Up() {
				up = 1
			}
			healthy += up
			serverLabels := metric.WithAttributes(poolLabel, serverKey.String(server.name))
			observer.ObserveInt64(upGauge, up, serverLabels)
			observer.ObserveInt64(callsGauge, server.load.Load(), serverLabels)
		}
		observer.ObserveInt64(healthyGauge, healthy, metric.WithAttributes(poolLabel))
		return nil
	}
	p.gauges, _ = meter.RegisterCallback(observe, healthyGauge, upGauge, callsGauge)
}
