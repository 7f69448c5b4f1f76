package servers

import (
	"context"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/internal/instrument"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
)

const (
	poolKey    attribute.Key = "tutti.pool"
	serverKey  attribute.Key = "tutti.server"
	modelKey   attribute.Key = "tutti.model"
	versionKey attribute.Key = "tutti.model.version"
)

var (
	callDuration = instrument.Seconds("tutti.triton.call.duration", "The time of one attempt on one Triton server.")
	retries      = instrument.Counter("tutti.triton.retries", "{call}", "The calls that a server failed or was slow with, and that were sent again.")
	ejections    = instrument.Counter("tutti.triton.ejections", "{ejection}", "The times that a server was ejected for a model.")
)

// labels name a holder in metrics and spans. None comes from a caller: a model has labels only if a server has it.
type labels struct {
	model      string
	attributes []attribute.KeyValue
	plain      []metric.RecordOption
}

func (s *server) labelsFor(model, version string) labels {
	l := labels{model: model, attributes: []attribute.KeyValue{
		poolKey.String(s.pool.Name()), serverKey.String(s.name), modelKey.String(model), versionKey.String(version),
	}}
	l.plain = []metric.RecordOption{l.with()}
	return l
}

func (l labels) with(more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(append(more, l.attributes...)...))
}

func errorType(code kserve.Code) string { return strings.ReplaceAll(code.String(), " ", "_") }

// trace returns a context whose calls carry the trace on, sampled or not, and the attempt's span if it is recorded.
func (h *holder) trace(ctx context.Context) (_ context.Context, span trace.Span) {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ctx, nil
	}
	if instrument.Recording(ctx) {
		ctx, span = instrument.Start(ctx, "triton "+h.labels.model, trace.WithSpanKind(trace.SpanKindClient),
			trace.WithAttributes(h.labels.attributes...))
	}
	// A batch serves several callers, so one's baggage stays behind.
	header := http.Header{}
	otel.GetTextMapPropagator().Inject(baggage.ContextWithoutBaggage(ctx), propagation.HeaderCarrier(header))
	return client.WithHeader(ctx, header), span
}

// measure records an attempt, and ends its span.
func (h *holder) measure(ctx context.Context, span trace.Span, o outcome) {
	record := h.labels.plain
	code := kserve.CodeOf(o.err)
	if o.left {
		code = kserve.Canceled
	}
	if code != kserve.OK {
		record = []metric.RecordOption{h.labels.with(instrument.Error.String(errorType(code)))}
	}
	callDuration.Record(ctx, o.took.Seconds(), record...)
	if span != nil {
		if code != kserve.OK {
			instrument.Fail(span, errorType(code))
		}
		span.End()
	}
}

func (h *holder) retried(ctx context.Context, reason string) {
	retries.Add(ctx, 1, h.labels.with(attribute.String("tutti.reason", reason)))
}

// observe has the pool's gauges read until it closes. OpenTelemetry fails here only for a name that is not valid.
func (p *Pool) observe() {
	meter := instrument.Meter()
	gauge := func(name, unit, description string) metric.Int64ObservableGauge {
		g, _ := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		return g
	}
	healthy := gauge("tutti.triton.pool.healthy", "{server}", "The servers of a pool that are up.")
	up := gauge("tutti.triton.server.up", "{server}", "1 if a server answers its health checks, and else 0.")
	calls := gauge("tutti.triton.server.calls", "{call}", "The calls under way on a server.")
	p.gauges, _ = meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		pool := poolKey.String(p.Name())
		total := int64(0)
		for _, s := range p.snapshot.Load().servers {
			names := metric.WithAttributes(pool, serverKey.String(s.name))
			value := int64(0)
			if s.up.Load() != nil {
				value = 1
			}
			total += value
			o.ObserveInt64(up, value, names)
			o.ObserveInt64(calls, s.load.Load(), names)
		}
		o.ObserveInt64(healthy, total, metric.WithAttributes(pool))
		return nil
	}, healthy, up, calls)
}
