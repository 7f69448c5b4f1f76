package e2e_test

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestNoTelemetryVariableStopsTheServer(t *testing.T) {
	config := testenv.File(t, "c.yaml", guardedConfig)
	const trace, metric, record = "step vector", "tutti.request.duration", `"ready"`
	for name, c := range map[string]struct {
		// The variables follow OTEL_, and SINK stands for the collector's address, which is the endpoint unless one is given.
		variables      string
		grpc           bool
		sent, withheld []string
		warnings       []string
	}{
		"upper case": {
			variables: "TRACES_EXPORTER=NONE METRICS_EXPORTER=OTLP",
			sent:      []string{metric},
			withheld:  []string{trace},
		},
		"lists": {
			variables: "TRACES_EXPORTER=console,otlp METRICS_EXPORTER=prometheus,otlp, LOGS_EXPORTER=otlp,console " +
				"PROPAGATORS=tracecontext, RESOURCE_ATTRIBUTES=team=search, EXPORTER_OTLP_HEADERS=a=b,",
			sent: []string{trace, metric, record, `"search"`},
		},
		"json": {
			variables: "EXPORTER_OTLP_PROTOCOL=http/json LOGS_EXPORTER=otlp",
			sent:      []string{trace, metric, record},
			warnings:  []string{"OTEL_EXPORTER_OTLP_PROTOCOL"},
		},
		"unknown values": {
			variables: "TRACES_EXPORTER=zipkin TRACES_SAMPLER=xray PROPAGATORS=w3c METRICS_PRODUCERS=jmx " +
				"BSP_MAX_QUEUE_SIZE=-1 METRIC_EXPORT_INTERVAL=5s RESOURCE_ATTRIBUTES=a=%ff EXPORTER_OTLP_HEADERS=secret",
			sent: []string{trace, metric},
			warnings: []string{
				"OTEL_TRACES_EXPORTER", "OTEL_TRACES_SAMPLER", "OTEL_PROPAGATORS", "OTEL_METRICS_PRODUCERS",
				"OTEL_BSP_MAX_QUEUE_SIZE", "OTEL_METRIC_EXPORT_INTERVAL", "OTEL_RESOURCE_ATTRIBUTES", "OTEL_EXPORTER_OTLP_HEADERS",
			},
		},
		"an endpoint that is no URL": {
			variables: "EXPORTER_OTLP_TRACES_ENDPOINT=me:secret@SINK",
			sent:      []string{metric},
			withheld:  []string{trace},
			warnings:  []string{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"},
		},
		"gRPC with no scheme": {
			variables: "EXPORTER_OTLP_PROTOCOL=GRPC EXPORTER_OTLP_ENDPOINT=SINK EXPORTER_OTLP_INSECURE=True LOGS_EXPORTER=otlp",
			grpc:      true,
			sent:      []string{trace, metric, record},
		},
		"a file with no certificate": {
			variables: "EXPORTER_OTLP_TRACES_CERTIFICATE=" + os.DevNull,
			sent:      []string{trace, metric},
			warnings:  []string{"cert pool"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var sink otlpSink
			protocol := "http/protobuf"
			if c.grpc {
				protocol = "grpc"
			}
			endpoint := sink.listen(t, protocol)
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
			setTelemetryVariables(t, c.variables, endpoint)
			s := serve(t, config)
			answer := s.post(t, "/predict", "a")
			metrics := s.ask(t, "GET", "/metrics", "")
			if answer.status != http.StatusOK || metrics.status != http.StatusOK {
				t.Errorf("/predict gives %d, and /metrics %d", answer.status, metrics.status)
			}
			_ = s.cmd.Process.Signal(syscall.SIGTERM)
			<-s.exited

			sink.mu.Lock()
			defer sink.mu.Unlock()
			expectParts(t, sink.text.String(), c.sent...)
			for _, part := range c.withheld {
				if strings.Contains(sink.text.String(), part) {
					t.Errorf("%q was sent", part)
				}
			}
			expectParts(t, s.log(), c.warnings...)
			if strings.Count(s.log(), "telemetry ") != len(c.warnings) || strings.Contains(s.log(), "secret") {
				t.Errorf("the log should have %d warnings and no secret:\n%s", len(c.warnings), s.log())
			}
		})
	}
}

// setTelemetryVariables sets OTEL_KEY for each KEY=VALUE, with the address of endpoint in the place of SINK.
func setTelemetryVariables(t *testing.T, variables, endpoint string) {
	t.Helper()
	for variable := range strings.FieldsSeq(variables) {
		key, value, _ := strings.Cut(variable, "=")
		t.Setenv("OTEL_"+key, strings.Replace(value, "SINK", strings.TrimPrefix(endpoint, "http://"), 1))
	}
}
