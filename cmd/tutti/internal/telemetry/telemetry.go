// Package telemetry sets OpenTelemetry up from the standard OTEL_* variables.
//
// Begin at Start. variables.go says which values each variable may have, environment.go hides the others from the SDK,
// and exporters.go decides where each signal goes. middleware.go gives requests their spans.
package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/go-logr/logr/funcr"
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

// Telemetry holds the providers of a process.
type Telemetry struct {
	// Registry has what Metrics serves.
	Registry *prometheus.Registry

	disabled  bool // by OTEL_SDK_DISABLED
	tracing   bool // spans are exported
	shutdowns []func(context.Context) error
}

// Start installs the providers. It exports a signal only if a variable asks for that, and connects to nothing yet.
// A variable that cannot be used gets a warning, and is never an error. No other goroutine may start a program meanwhile.
func Start(ctx context.Context, version string) (*Telemetry, error) {
	env := cleanEnvironment()
	defer env.restore()
	t := &Telemetry{Registry: prometheus.NewRegistry(), disabled: os.Getenv("OTEL_SDK_DISABLED") == "true"}
	t.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if t.disabled {
		return t, nil
	}

	// The SDK's errors go straight to the console, since the exporter of logs may be what fails.
	console := slog.Default()
	warn := func(cause any) { console.Warn("a telemetry setting cannot be used", "cause", cause) }
	onSDKError(warn)

	otel.SetTextMapPropagator(autoprop.NewTextMapPropagator())
	identity, err := newResource(ctx, version)
	if err != nil {
		warn(err) // identity has the attributes that could be found
	}
	t.startTraces(ctx, env, identity)
	if err := t.startMetrics(ctx, env, identity); err != nil {
		t.Stop()
		return nil, err
	}
	t.startLogs(ctx, env, identity)

	sometimes := &rate.Sometimes{Interval: time.Minute}
	onSDKError(func(cause any) {
		sometimes.Do(func() { console.Warn("telemetry is being dropped", "cause", cause) })
	})
	return t, nil
}

// newResource returns the attributes that identify this process. Those in the variables take precedence.
func newResource(ctx context.Context, version string) (*resource.Resource, error) {
	service := resource.WithAttributes(
		attribute.String("service.name", "tutti"),
		attribute.String("service.version", version),
		attribute.String("service.instance.id", uuid.NewString()),
	)
	return resource.New(ctx, resource.WithTelemetrySDK(), resource.WithHost(), service, resource.WithFromEnv())
}

func (t *Telemetry) startTraces(ctx context.Context, env *environment, identity *resource.Resource) {
	exporters := newExporters(env, "TRACES", func() (sdktrace.SpanExporter, error) { return autoexport.NewSpanExporter(ctx) })
	if exporters == nil {
		return
	}
	limits := sdktrace.NewSpanLimits()
	if limits.AttributeValueLengthLimit < 0 {
		limits.AttributeValueLengthLimit = maxAttributeLength
	}
	options := []sdktrace.TracerProviderOption{sdktrace.WithResource(identity), sdktrace.WithRawSpanLimits(limits)}
	for _, exporter := range exporters {
		options = append(options, sdktrace.WithBatcher(exporter))
	}
	provider := sdktrace.NewTracerProvider(options...)
	otel.SetTracerProvider(provider)
	t.tracing = true
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
}

func (t *Telemetry) startMetrics(ctx context.Context, env *environment, identity *resource.Resource) error {
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(t.Registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return err
	}
	options := []sdkmetric.Option{
		sdkmetric.WithResource(identity),
		sdkmetric.WithReader(scraped),
		// Labels come from the config and never from a caller. Past 2,000 series the SDK would lump steps together.
		sdkmetric.WithCardinalityLimit(0),
	}
	if !t.tracing {
		options = append(options, sdkmetric.WithExemplarFilter(exemplar.AlwaysOffFilter))
	}
	newReader := func() (sdkmetric.Reader, error) { return autoexport.NewMetricReader(ctx) }
	for _, pushed := range newExporters(env, "METRICS", newReader) {
		options = append(options, sdkmetric.WithReader(pushed))
	}
	provider := sdkmetric.NewMeterProvider(options...)
	otel.SetMeterProvider(provider)
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
	return nil
}

func (t *Telemetry) startLogs(ctx context.Context, env *environment, identity *resource.Resource) {
	exporters := newExporters(env, "LOGS", func() (sdklog.Exporter, error) { return autoexport.NewLogExporter(ctx) })
	if exporters == nil {
		return
	}
	options := []sdklog.LoggerProviderOption{sdklog.WithResource(identity)}
	for _, exporter := range exporters {
		options = append(options, sdklog.WithProcessor(sdklog.NewBatchProcessor(exporter)))
	}
	provider := sdklog.NewLoggerProvider(options...)
	console := slog.Default().Handler()
	exported := otelslog.NewHandler("tutti", otelslog.WithLoggerProvider(provider))
	slog.SetDefault(slog.New(levelHandler{Handler: slog.NewMultiHandler(console, exported), levelOf: console}))
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
}

// onSDKError sends the SDK's errors to report. The SDK would otherwise print some of them outside the log.
func onSDKError(report func(cause any)) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { report(err) }))
	otel.SetLogger(funcr.New(func(_, line string) { report(line) }, funcr.Options{}))
}

// Metrics returns the page that Prometheus reads.
func (t *Telemetry) Metrics() http.Handler {
	return promhttp.HandlerFor(t.Registry, promhttp.HandlerOpts{EnableOpenMetrics: true})
}

// Stop exports what is still buffered, and gives up after flushTimeout.
func (t *Telemetry) Stop() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	for _, shutdown := range t.shutdowns {
		if err := shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}
}
