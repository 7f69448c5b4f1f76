package triton_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

var (
	// exported has the bodies of what the first server sends to its collector.
	exported  sync.Map
	collector = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		exported.Store(string(body), nil)
		w.Header().Set("Connection", "close")
	}))
	tracing = []string{
		"--trace-config=mode=opentelemetry", "--trace-config=level=TIMESTAMPS", "--trace-config=rate=0",
		"--trace-config=opentelemetry,url=" + collector.URL + "/v1/traces", "--trace-config=opentelemetry,bsp_schedule_delay=50",
	}
	meters = sync.OnceValue(func() sdkmetric.Reader {
		reader := sdkmetric.NewManualReader()
		otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
		return reader
	})
)

// tritonHasChild reports whether Triton has exported a span under one of ours.
func tritonHasChild(parent trace.SpanContext) bool {
	traceID := parent.TraceID()
	spanID := parent.SpanID()
	for body := range exported.Range {
		text := body.(string)
		if strings.Contains(text, string(traceID[:])) && strings.Contains(text, "\x22\x08"+string(spanID[:])) || // field parent_span_id
			strings.Contains(text, traceID.String()) && strings.Contains(text, `"parentSpanId":"`+hex.EncodeToString(spanID[:])) {
			return true
		}
	}
	return false
}

func runTexts(ctx context.Context, t *testing.T, plan *dag.Plan, texts ...string) {
	t.Helper()
	req := &dag.Request{}
	for _, text := range texts {
		req.Rows = append(req.Rows, dag.Row{Values: []tensor.Tensor{tensor.Scalar(text)}})
	}
	if _, err := plan.Run(ctx, req); err != nil {
		t.Fatal(err)
	}
}

// runTraced runs a request in a new trace, and returns the spans of its call, its step and itself.
func runTraced(t *testing.T, plan *dag.Plan, texts ...string) []sdktrace.ReadOnlySpan {
	t.Helper()
	recorder := tracetest.NewSpanRecorder()
	ctx, root := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("").Start(t.Context(), "request")
	runTexts(ctx, t, plan, texts...)
	root.End()
	spans := recorder.Ended()
	if len(spans) != 3 || spans[0].SpanKind() != trace.SpanKindClient || !spans[0].Parent().Equal(spans[1].SpanContext()) {
		t.Fatalf("want a call within a step within the request, got %+v", tracetest.SpanStubsFromReadOnlySpans(spans))
	}
	return spans
}

type tracedCall struct {
	address, config string
	texts           []string
}

// tracedCalls has one of each way to call Triton: HTTP, gRPC and a stream.
func tracedCalls(httpURL, grpcURL, streamKeys string) []tracedCall {
	return []tracedCall{
		{httpURL, echo(on(httpURL), ""), []string{"a secret"}},
		{grpcURL, echo(on(grpcURL), ""), []string{"a secret", "b"}},
		{grpcURL, words(on(grpcURL), streamKeys), []string{"a secret"}},
	}
}

func TestTritonJoinsTheTrace(t *testing.T) {
	otel.SetTextMapPropagator(propagation.TraceContext{})
	urls := first.Get(t).URLs()
	// A Triton that traces may crash if a decoupled model responds just as its execute returns, so this one waits.
	for _, c := range tracedCalls(urls["http"], urls["grpc"], "parameters: {wait: 0.2}") {
		plan := open(t, c.config)
		spans := runTraced(t, plan, c.texts...)
		step := attribute.NewSet(spans[1].Attributes()...)
		value := func(key attribute.Key) attribute.Value { v, _ := step.Value(key); return v }
		if value("tutti.attempts").AsInt64() != 1 || value("tutti.server").AsString() != c.address ||
			value("tutti.network_ms").AsFloat64() <= 0 ||
			!step.HasValue("tutti.queue_ms") || !step.HasValue("tutti.compute_ms") ||
			strings.Contains(c.config, "words") != (value("tutti.responses").AsInt64() == 2) {
			t.Errorf("the step's span has %s", step.Encoded(attribute.DefaultEncoder()))
		}
		if all := fmt.Sprintf("%+v", tracetest.SpanStubsFromReadOnlySpans(spans)); strings.Contains(all, "secret") {
			t.Errorf("a span has the text: %s", all)
		}
		calls := []trace.SpanContext{spans[0].SpanContext()}
		eventually(t, "Triton exports a span under "+spans[0].Name()+" on "+c.address, func() bool {
			// Over gRPC, Triton reads past the end of traceparent, and ignores it unless a zero happens to follow.
			if c.address == urls["grpc"] {
				calls = append(calls, runTraced(t, plan, c.texts...)[0].SpanContext())
			}
			return slices.ContainsFunc(calls, tritonHasChild)
		})
	}
}

// overheard returns the address of a proxy to the server's gRPC port, which shows each inference call to see.
func overheard(t *testing.T, server *testenv.TritonServer, see func(*http.Request)) string {
	var h2c http.Protocols
	h2c.SetUnencryptedHTTP2(true)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.GRPC})
	transport := &http.Transport{Protocols: &h2c}
	forward.Transport = transport
	forward.ErrorLog = log.New(io.Discard, "", 0)
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "Infer") {
			see(r)
		}
		forward.ServeHTTP(w, r)
	}))
	proxy.Config.Protocols = &h2c
	t.Cleanup(transport.CloseIdleConnections)
	t.Cleanup(proxy.Close)
	return strings.Replace(started(proxy), "http", "grpc", 1)
}

func TestEveryCallCarriesItsTrace(t *testing.T) {
	otel.SetTextMapPropagator(propagation.TraceContext{})
	server := testenv.Triton(t, testenv.TritonModels(), testenv.Load("echo", "words")...) // with no tracing of its own
	var passed atomic.Value
	see := func(r *http.Request) { passed.Store(strings.Join(r.Header.Values("Traceparent"), ",")) }
	httpURL := started(faulty(t, server, "/infer", func(_ http.ResponseWriter, r *http.Request) bool { see(r); return false }))
	for _, c := range tracedCalls(httpURL, overheard(t, server, see), "") {
		plan := open(t, c.config)
		for range 20 {
			call := runTraced(t, plan, c.texts...)[0].SpanContext()
			if want := fmt.Sprintf("00-%s-%s-01", call.TraceID(), call.SpanID()); passed.Load() != want {
				t.Fatalf("%s got the trace %q, want %q", c.address, passed.Load(), want)
			}
		}
		const unsampled = "00-0102030405060708090a0b0c0d0e0f10-0102030405060708-00"
		runTexts(propagation.TraceContext{}.Extract(t.Context(), propagation.MapCarrier{"traceparent": unsampled}), t, plan, c.texts...)
		if passed.Load() != unsampled {
			t.Errorf("a trace that is not sampled was passed to %s as %q", c.address, passed.Load())
		}
	}
}

// measured returns the sum or the count of a metric's points that have all the given values among their attributes.
func measured(t *testing.T, name string, values ...string) (total int64) {
	t.Helper()
	var all metricdata.ResourceMetrics
	if err := meters().Collect(t.Context(), &all); err != nil {
		t.Fatal(err)
	}
	add := func(attributes attribute.Set, n int64) {
		text := attributes.Encoded(attribute.DefaultEncoder()) + ","
		if strings.Contains(text, "secret") {
			t.Errorf("a metric has the text: %s", text)
		}
		if !slices.ContainsFunc(values, func(value string) bool { return !strings.Contains(text, "="+value+",") }) {
			total += n
		}
	}
	for _, scope := range all.ScopeMetrics {
		for _, m := range slices.DeleteFunc(scope.Metrics, func(m metricdata.Metrics) bool { return m.Name != name }) {
			var points []metricdata.DataPoint[int64]
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				points = data.DataPoints
			case metricdata.Gauge[int64]:
				points = data.DataPoints
			case metricdata.Histogram[float64]:
				for _, point := range data.DataPoints {
					add(point.Attributes, int64(point.Count))
				}
			}
			for _, point := range points {
				add(point.Attributes, point.Value)
			}
		}
	}
	return total
}

func TestMetrics(t *testing.T) {
	server := first.Get(t)
	meters()
	bad := started(faulty(t, server, "/infer", func(w http.ResponseWriter, _ *http.Request) bool {
		http.Error(w, `{"error": "a secret broke it"}`, http.StatusInternalServerError)
		return true
	}))
	good := "grpc://" + wireTo(t, server.GRPC).address
	gone := closedPort(t)
	set, plan := compile(t, echo(on(bad, good, gone)+", eject_for: 1h", ""), nil)
	for range 100 {
		dagtest.Expect(t, plan, `{"text": "a secret"}`, `{"echo": "a secret"}`)
	}
	for query, want := range map[string]int64{
		"call.duration p echo 1 " + good: 100, "call.duration internal " + bad: 5, "retries internal " + bad: 5, "ejections echo " + bad: 1,
		"pool.healthy p": 2, "server.up " + good: 1, "server.up " + gone: 0,
	} {
		if parts := strings.Fields(query); measured(t, "tutti.triton."+parts[0], parts[1:]...) != want {
			t.Errorf("%s is %d, want %d", query, measured(t, "tutti.triton."+parts[0], parts[1:]...), want)
		}
	}
	_ = set.Close()
	if measured(t, "tutti.triton.server.up", good) != 0 {
		t.Error("a pool that is closed still has gauges")
	}
}
