package e2e_test

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

func deployFile(t *testing.T, path string) string {
	t.Helper()
	return string(testenv.Read(t, filepath.Join(testenv.Root(), path)))
}

func deployYAML[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

type composeService struct {
	Command, Entrypoint, Ports []string
	Environment                map[string]string
	Healthcheck                struct{ Test []string }
}

func composeServices(t *testing.T) map[string]composeService {
	t.Helper()
	return deployYAML[struct{ Services map[string]composeService }](t, deployFile(t, "docker-compose.yml")).Services
}

// standIns are pairs: an address or a path inside the containers, and what stands for it among plain processes.
type standIns []string

var namedHost = regexp.MustCompile(`[a-z][\w-]*:\d{4}|=:\d`)

// in replaces them, and ends the test if that leaves a host by name or a port on all interfaces.
func (s standIns) in(t *testing.T, texts ...string) (local []string) {
	t.Helper()
	for _, text := range texts {
		text = strings.NewReplacer(s...).Replace(text)
		if namedHost.MatchString(text) {
			t.Fatalf("nothing stands in for %s in:\n%s", namedHost.FindString(text), text)
		}
		local = append(local, text)
	}
	return local
}

// awaitDeploy repeats a check, which says what is still wrong, until it says nothing.
func awaitDeploy(t *testing.T, wrong func() string) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		if said := wrong(); said == "" {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(said)
		}
	}
}

// demoSpan has its name after its service's, as in "triton: compute".
type demoSpan struct{ name, trace, parent string }

// demoTraces takes Jaeger's place. It holds spans by their ids.
type demoTraces struct {
	mu    sync.Mutex
	spans map[string]demoSpan
}

func (d *demoTraces) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var export collector.ExportTraceServiceRequest
	decode := proto.Unmarshal
	id := hex.EncodeToString
	if r.Header.Get("Content-Type") == "application/json" {
		// Triton's. Its ids are in hex, which protojson takes for base64.
		decode = protojson.Unmarshal
		id = base64.StdEncoding.EncodeToString
	}
	if body, err := io.ReadAll(r.Body); err != nil || r.URL.Path != "/v1/traces" || decode(body, &export) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, resource := range export.ResourceSpans {
		service := ""
		for _, a := range resource.Resource.Attributes {
			if a.Key == "service.name" {
				service = a.Value.GetStringValue()
			}
		}
		for _, scope := range resource.ScopeSpans {
			for _, s := range scope.Spans {
				d.spans[id(s.SpanId)] = demoSpan{service + ": " + s.Name, id(s.TraceId), id(s.ParentSpanId)}
			}
		}
	}
}

// paths returns, for each span of a trace, the names from its oldest known ancestor down to it.
func (d *demoTraces) paths(trace string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	var paths []string
	for _, span := range d.spans {
		if span.trace == trace {
			path := span.name
			for up := d.spans[span.parent]; up.trace == trace; up = d.spans[up.parent] {
				path = up.name + " > " + path
			}
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return strings.Join(paths, "\n")
}

// demo is docker-compose.yml as plain processes, each with its service's own command and environment.
type demo struct {
	traces           *demoTraces
	redis            *testenv.RedisServer
	tritonA, tritonB *testenv.TritonServer
	a, b             *server
}

func startDemo(t *testing.T) demo {
	t.Helper()
	services := composeServices(t)
	volume := t.TempDir()
	d := demo{traces: &demoTraces{spans: map[string]demoSpan{}}, redis: testenv.Redis(t)}
	jaeger := httptest.NewServer(d.traces)
	t.Cleanup(jaeger.Close)
	local := standIns{
		"/demo/", testenv.Root() + "/deploy/demo/", "/var/lib/tutti/", volume + "/", "/models/", volume + "/",
		"=:8000", "=127.0.0.1:0", "=:8001", "=127.0.0.1:0", "redis:6379", d.redis.Addr, "jaeger:4318", jaeger.Listener.Addr().String(),
	}

	if err := os.Symlink(miniLMCache(t), filepath.Join(volume, "hub")); err != nil {
		t.Fatal(err)
	}
	fill := local.in(t, services["models"].Entrypoint...)
	for range 2 { // as on a second docker compose up
		commandIn(t, volume, append(os.Environ(), "HF_HOME="+volume, "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH")),
			fill[0], fill[1:]...)
	}

	triton := func(name string) *testenv.TritonServer {
		flags := local.in(t, services[name].Command[1:]...)
		s := testenv.Triton(t, strings.TrimPrefix(flags[0], "--model-repository="), flags[1:]...)
		local = append(local, name+":8000", s.HTTP, name+":8001", s.GRPC)
		return s
	}
	d.tritonA = triton("triton-a")
	d.tritonB = triton("triton-b")

	gateway := func(name string) *server {
		for variable, value := range services[name].Environment {
			t.Setenv(variable, local.in(t, value)[0])
		}
		s := serve(t, local.in(t, services[name].Command[1:]...)...)
		succeed(t, "", append(services[name].Healthcheck.Test[2:], s.url)...)
		return s
	}
	d.a = gateway("tutti-a")
	d.b = gateway("tutti-b")
	return d
}

// ask sends a text in the given trace, and returns what the cache did.
func (demo) ask(t *testing.T, s *server, trace, text, want string) string {
	t.Helper()
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+"/predict", strings.NewReader(text))
	req.Header.Set("Traceparent", "00-"+trace+"-00f067aa0ba902b7-01")
	req.Close = true
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = res.Body.Close() }()
	if body, _ := io.ReadAll(res.Body); strings.TrimSpace(string(body)) != want {
		t.Fatalf("%q got %s %s, want %s", text, res.Status, body, want)
	}
	return res.Header.Get("Cache-Status")
}

// expectTrace waits for one tree with the request, each step, and the given spans under the call to Triton.
func (d demo) expectTrace(t *testing.T, gateway, trace, underCall string) {
	t.Helper()
	awaitDeploy(t, func() string {
		paths := d.traces.paths(trace)
		for _, end := range []string{
			"step query > .*step tokens", "step query > .*step vector", "step intent",
			"step encoder > .*triton encoder" + underCall,
		} {
			if !regexp.MustCompile(`(?m)^` + gateway + `: POST /predict > .*` + end + `$`).MatchString(paths) {
				return fmt.Sprintf("the trace has no %q:\n%s", end, paths)
			}
		}
		return ""
	})
}

func TestTheComposeDemoAsProcesses(t *testing.T) {
	d := startDemo(t)
	trace := func(n int) string { return fmt.Sprintf("%032x", n) }

	if status := d.ask(t, d.a, trace(1), "I was charged twice", "billing"); !strings.Contains(status, "fwd=") {
		t.Errorf("a new text has the Cache-Status %q", status)
	}
	// This call may go over gRPC, where Triton drops some traces. The server that is left below is called over HTTP.
	d.expectTrace(t, "tutti-a", trace(1), "")
	awaitDeploy(t, func() string {
		if d.redis.Client.DBSize(t.Context()).Val() == 0 {
			return "nothing was written to Redis"
		}
		return ""
	})
	// On a busy machine Redis may be late, and is then passed over. The other gateway computes, so each try takes a new text.
	text := "I was charged twice"
	tries := 0
	awaitDeploy(t, func() string {
		status := d.ask(t, d.b, trace(2), text, "billing")
		if strings.HasPrefix(status, "tutti; hit") {
			return ""
		}
		tries++
		text = fmt.Sprintf("I was charged twice (%d)", tries)
		d.ask(t, d.a, trace(3), text, "billing")
		return "the other gateway says " + status
	})

	if r, err := d.a.send(t.Context(), http.MethodGet, "/", ""); r.status != http.StatusOK {
		t.Errorf("the console answers %d, %v", r.status, err)
	}

	d.tritonA.Kill()
	d.ask(t, d.a, trace(4), "I cannot remember my password", "login")
	d.ask(t, d.b, trace(5), "My parcel is late", "delivery")
	const tritonSpans = " > triton: InferRequest > triton: encoder > triton: compute"
	d.expectTrace(t, "tutti-a", trace(4), tritonSpans)
	d.expectTrace(t, "tutti-b", trace(5), tritonSpans)

	t.Run("dashboard", func(t *testing.T) { checkDashboard(t, d) })
}

func TestComposeServicesHaveHealthChecksAndStayOnLoopback(t *testing.T) {
	for name, service := range composeServices(t) {
		if len(service.Healthcheck.Test) == 0 && name != "models" {
			t.Errorf("%s has no health check", name)
		}
		for _, port := range service.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s", name, port)
			}
		}
	}
}

func TestTheTritonImageHasTheVersionsThatAreTested(t *testing.T) {
	pins := regexp.MustCompile(`(?m)^\S+==\S+$`).FindAllString(deployFile(t, "deploy/triton/requirements.txt"), -1)
	if len(pins) == 0 {
		t.Error("the image pins nothing")
	}
	expectParts(t, deployFile(t, "requirements-triton.txt"), pins...)
}
