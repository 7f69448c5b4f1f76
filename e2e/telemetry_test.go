package e2e_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	collectlogs "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	collectmetrics "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	collecttraces "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// otlpSink takes all three signals over one of OTLP's protocols.
type otlpSink struct {
	mu    sync.Mutex
	text  strings.Builder
	spans []*tracepb.Span
}

func (k *otlpSink) take(signal string, decode func(any) error) error {
	var message proto.Message = new(collecttraces.ExportTraceServiceRequest)
	if strings.Contains(signal, "metrics") {
		message = new(collectmetrics.ExportMetricsServiceRequest)
	} else if strings.Contains(signal, "logs") {
		message = new(collectlogs.ExportLogsServiceRequest)
	}
	err := decode(message)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.text.WriteString(prototext.Format(message))
	traces, _ := message.(*collecttraces.ExportTraceServiceRequest)
	for _, resource := range traces.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			k.spans = append(k.spans, scope.GetSpans()...)
		}
	}
	return err
}

func (k *otlpSink) listen(t *testing.T, protocol string) (url string) {
	t.Helper()
	if protocol != "grpc" {
		sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if err := k.take(r.URL.Path, func(message any) error { return proto.Unmarshal(body, message.(proto.Message)) }); err != nil {
				t.Error(err)
			}
		}))
		t.Cleanup(sink.Close)
		return sink.URL
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	sink := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(stream)
		if err := k.take(method, stream.RecvMsg); err != nil {
			return err
		}
		return stream.SendMsg(new(collecttraces.ExportTraceServiceResponse)) // all three are empty
	}))
	go func() { _ = sink.Serve(listener) }()
	t.Cleanup(sink.Stop)
	return "http://" + listener.Addr().String()
}

// tree returns each span of a trace with its ancestors. The caller's span is not among them.
func (k *otlpSink) tree(trace int) (paths []string) {
	byID := map[string]*tracepb.Span{}
	for _, span := range k.spans {
		if hex.EncodeToString(span.GetTraceId()) == fmt.Sprintf("%032x", trace) {
			byID[string(span.GetSpanId())] = span
		}
	}
	for _, span := range byID {
		path := span.GetName()
		for up := byID[string(span.GetParentSpanId())]; up != nil; up = byID[string(up.GetParentSpanId())] {
			path = up.GetName() + " > " + path
		}
		paths = append(paths, path)
	}
	return slices.Sorted(slices.Values(paths))
}

func traceparent(trace int, flags string) string {
	return fmt.Sprintf("00-%032x-%016x-%s", trace, 7, flags)
}

// tracedConfig has a step that refuses a text in words that quote it, and a model that fails on a number above 1, and quotes it.
func tracedConfig(t *testing.T) string {
	t.Helper()
	model := testenv.ONNX(t, `g (int64[N] i) => (float[N] y) <float[1] one = {5}> { y = Reshape(one, i) }`)
	return testenv.File(t, "c.yaml", fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {text: string}, outputs: {y: m.y}, steps: [
		{name: number, kind: expr, expr: int(text), cache: true}, {name: m, kind: onnx, model: %q, inputs: {i: number.output}}]}}}`, model))
}

func TestTelemetryOverOTLP(t *testing.T) {
	config := tracedConfig(t)
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			sink := new(otlpSink)
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", sink.listen(t, protocol))
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
			t.Setenv("OTEL_LOGS_EXPORTER", "otlp")
			t.Setenv("OTEL_SERVICE_NAME", "front")
			s := serve(t, config)
			sendTracedRequests(t, s)
			metrics := s.ask(t, "GET", "/metrics", "").body
			expectParts(t, metrics, `tutti_request_duration_seconds_count{tutti_door="rest",tutti_ensemble="e"} 2`,
				`tutti_request_duration_seconds_count{error_type="internal",tutti_door="rest",tutti_ensemble="e"} 1`,
				`tutti_cache_rows_total{tutti_ensemble="e",tutti_outcome="hit",tutti_step="number"} 1`,
				`tutti_batch_size_count{tutti_ensemble="e",tutti_step="m"}`,
				"tutti_step_queue_duration_seconds_bucket", "tutti_batch_padding",
				"nv_inference_request_success", "go_goroutines")
			_ = s.cmd.Process.Signal(syscall.SIGTERM)
			<-s.exited

			expectSpans(t, sink)
			expectParts(t, sink.text.String(), `"front"`, "tutti.request.duration",
				"tutti.queue_ms", "tutti.cache.hits", "a request failed")
			expectParts(t, s.log(), fmt.Sprintf("trace_id=%032x", 6), fmt.Sprintf("trace_id=%032x", 7))
			for _, text := range []string{"private", "424242424242", strings.Repeat("long", 200)} {
				if strings.Contains(sink.text.String()+s.log()+metrics, text) {
					t.Errorf("the text %q has leaked", text)
				}
			}
		})
	}
}

// sendTracedRequests sends the traces 1 to 7. Trace 2 is not sampled, 4 and 5 are refused, and 6 and 7 fail.
func sendTracedRequests(t *testing.T, s *server) {
	t.Helper()
	client := dialGRPC(t, s.grpc)
	overGRPC := func(trace int) context.Context {
		return metadata.AppendToOutgoingContext(t.Context(), "traceparent", traceparent(trace, "01"))
	}
	s.ask(t, "POST", "/predict", "1", "Traceparent", traceparent(1, "01"), "User-Agent", "\xff"+strings.Repeat("long", 10_000))
	s.ask(t, "POST", "/predict/%ff", "1", "User-Agent", "\xff") // protobuf refuses a whole batch for one such string
	s.ask(t, "POST", "/predict", "1", "Traceparent", traceparent(2, "00"))
	if _, err := client.ModelInfer(overGRPC(3), inferText("e", "-1")); err != nil {
		t.Error(err)
	}
	s.ask(t, "POST", "/predict", "private words", "Traceparent", traceparent(4, "01"))
	if _, err := client.ModelInfer(overGRPC(5), inferText("e", "private words")); err == nil {
		t.Error("words were taken for a number")
	}
	got := s.ask(t, "POST", "/predict", "424242424242", "Traceparent", traceparent(6, "01"))
	if got.status != http.StatusInternalServerError {
		t.Errorf("a failing model: %d %s", got.status, got.body)
	}
	if _, err := client.ModelInfer(overGRPC(7), inferText("e", "4242424242420")); err == nil {
		t.Error("a failing model answers over gRPC")
	}
}

// expectSpans checks the traces 1 to 3 of sendTracedRequests.
func expectSpans(t *testing.T, sink *otlpSink) {
	t.Helper()
	for trace, root := range map[int]string{1: "POST /predict", 3: "inference.GRPCInferenceService/ModelInfer"} {
		got := sink.tree(trace)
		if len(got) < 3 || got[0] != root || !slices.Contains(got, root+" > step number") || !slices.Contains(got, root+" > step m") {
			t.Errorf("trace %d has %q", trace, got)
		}
	}
	if got := sink.tree(2); got != nil {
		t.Errorf("a trace that is not sampled has %q", got)
	}
}

func TestEveryStepOfALargeConfigHasItsSeries(t *testing.T) {
	var steps []string
	for i := range 1100 {
		steps = append(steps, fmt.Sprintf("{name: s%d, kind: clean}", i))
	}
	ensemble := fmt.Sprintf("{inputs: {text: string}, steps: [%s], outputs: {text: s1099.text}}", strings.Join(steps, ", "))
	s := serve(t, testenv.File(t, "c.yaml", fmt.Sprintf("{version: 1, ensembles: {a: %s, b: %[1]s}}", ensemble)))
	s.post(t, "/predict/a", "hi")
	s.post(t, "/predict/b", "hi")
	if got := strings.Count(s.ask(t, "GET", "/metrics", "").body, "tutti_step_duration_seconds_count{"); got != 2200 {
		t.Errorf("2200 steps have %d series", got)
	}
}

func TestAFrozenCollectorHarmsNothing(t *testing.T) {
	frozen, err := net.Listen("tcp", "127.0.0.1:0") // the kernel accepts, and nobody reads
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = frozen.Close() })
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+frozen.Addr().String())
	t.Setenv("OTEL_BSP_MAX_QUEUE_SIZE", "8")
	t.Setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "4")
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
	t.Setenv("OTEL_BSP_EXPORT_TIMEOUT", "3600000")
	s := serve(t, testenv.File(t, "c.yaml", adding(1)))
	for range 100 {
		s.added(t)
	}
}

func TestInvocationsCountAsSageMakers(t *testing.T) {
	s := serve(t, testenv.File(t, "c.yaml", guardedConfig), "--access", testenv.File(t, "access.yaml", accessFile))
	const key = "Bearer root-0123456789abcdef"
	for _, body := range []string{"a", `{"instances": ["a"]}`,
		`{"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1, 1], "data": ["a"]}]}`} {
		s.ask(t, "POST", "/invocations", body, "Authorization", key)
	}
	s.post(t, "/invocations", "a")
	expectParts(t, s.ask(t, "GET", "/metrics", "", "Authorization", key).body,
		`tutti_request_rows_total{tutti_door="sagemaker",tutti_ensemble="theirs"} 3`,
		`tutti_request_refusals_total{error_type="unauthenticated",tutti_door="sagemaker"} 1`)
}
