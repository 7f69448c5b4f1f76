// Package telemetry sets OpenTelemetry up from the standard OTEL_* variables.
package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/contrib/bridges/otelslog"
	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/exemplar"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"
)

const (
	// flushTimeout keeps a dead collector from holding up an exit.
	flushTimeout = 3 * time.Second
	// maxAttributeLength keeps a batch of spans within the 4 MiB that a collector takes, whatever callers put in a path or
	// in User-Agent. A batch that is refused is lost whole, with the spans of other callers.
	maxAttributeLength = 512
)

// Telemetry is the providers of a process.
type Telemetry struct {
	// Registry has what Metrics serves.
	Registry *prometheus.Registry

	disabled, tracing bool
	stops             []func(context.Context) error
}

// Start installs the providers. It exports a signal only if a variable asks for that, and connects to nothing yet.
func Start(ctx context.Context, version string) (*Telemetry, error) {
	t := &Telemetry{Registry: prometheus.NewRegistry(), disabled: strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true")}
	t.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if t.disabled {
		return t, nil
	}
	// Straight to the console, since the exporter of logs may be what fails.
	console, sometimes := slog.Default(), &rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		sometimes.Do(func() { console.Warn("telemetry is being dropped", "cause", err) })
	}))
	otel.SetTextMapPropagator(autoprop.NewTextMapPropagator())
	identity, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithHost(), resource.WithAttributes(
		attribute.String("service.name", "tutti"), attribute.String("service.version", version),
		attribute.String("service.instance.id", uuid.NewString())), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	if err := errors.Join(t.traces(ctx, identity), t.metrics(ctx, identity), t.logs(ctx, identity)); err != nil {
		t.Stop()
		return nil, err
	}
	return t, nil
}

// wanted departs from the standard, by which a process with no variables sends everything to localhost.
func wanted(signal string) bool {
	if exporter := os.Getenv("OTEL_" + signal + "_EXPORTER"); exporter != "" {
		return exporter != "none"
	}
	// Many collectors take no logs, and the console has them.
	return os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT") != "" || os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "" && signal != "LOGS"
}

func (t *Telemetry) traces(ctx context.Context, identity *resource.Resource) error {
	if !wanted("TRACES") {
		return nil
	}
	exporter, err := autoexport.NewSpanExporter(ctx)
	if err != nil {
		return errors.New("OTEL_TRACES_EXPORTER or OTEL_EXPORTER_OTLP_PROTOCOL: " + err.Error())
	}
	limits := sdktrace.NewSpanLimits()
	if limits.AttributeValueLengthLimit < 0 {
		limits.AttributeValueLengthLimit = maxAttributeLength
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(identity), sdktrace.WithBatcher(exporter), sdktrace.WithRawSpanLimits(limits))
	otel.SetTracerProvider(provider)
	t.tracing, t.stops = true, append(t.stops, provider.Shutdown)
	return nil
}

func (t *Telemetry) metrics(ctx context.Context, identity *resource.Resource) error {
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(t.Registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return err
	}
	// Labels come from the config and never from a caller. Past 2,000 series the SDK would lump steps together.
	options := []sdkmetric.Option{sdkmetric.WithResource(identity), sdkmetric.WithReader(scraped), sdkmetric.WithCardinalityLimit(0)}
	if !t.tracing {
		options = append(options, sdkmetric.WithExemplarFilter(exemplar.AlwaysOffFilter))
	}
	// The standard's prometheus would open another port, for what /metrics has anyway.
	if wanted("METRICS") && os.Getenv("OTEL_METRICS_EXPORTER") != "prometheus" {
		pushed, err := autoexport.NewMetricReader(ctx)
		if err != nil {
			return errors.New("OTEL_METRICS_EXPORTER or OTEL_EXPORTER_OTLP_PROTOCOL: " + err.Error())
		}
		options = append(options, sdkmetric.WithReader(pushed))
	}
	provider := sdkmetric.NewMeterProvider(options...)
	otel.SetMeterProvider(provider)
	t.stops = append(t.stops, provider.Shutdown)
	return nil
}

func (t *Telemetry) logs(ctx context.Context, identity *resource.Resource) error {
	if !wanted("LOGS") {
		return nil
	}
	exporter, err := autoexport.NewLogExporter(ctx)
	if err != nil {
		return errors.New("OTEL_LOGS_EXPORTER or OTEL_EXPORTER_OTLP_PROTOCOL: " + err.Error())
	}
	provider := sdklog.NewLoggerProvider(sdklog.WithResource(identity), sdklog.WithProcessor(sdklog.NewBatchProcessor(exporter)))
	console := slog.Default().Handler()
	exported := otelslog.NewHandler("tutti", otelslog.WithLoggerProvider(provider))
	slog.SetDefault(slog.New(leveled{slog.NewMultiHandler(console, exported), console}))
	t.stops = append(t.stops, provider.Shutdown)
	return nil
}

// Metrics returns the page that Prometheus reads.
func (t *Telemetry) Metrics() http.Handler {
	return promhttp.HandlerFor(t.Registry, promhttp.HandlerOpts{EnableOpenMetrics: true})
}

// Stop sends what is left, for a short while.
func (t *Telemetry) Stop() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	for _, stop := range t.stops {
		if err := stop(ctx); err != nil {
			otel.Handle(err)
		}
	}
}
