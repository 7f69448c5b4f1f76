package e2e_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// runClients runs groups of checks with NVIDIA's Python clients, and expects so many to pass.
func runClients(t *testing.T, url, grpc string, checks int, groups ...string) {
	t.Helper()
	args := append([]string{"testdata/triton_clients.py", strings.TrimPrefix(url, "http://"), grpc}, groups...)
	if passed := strings.Fields(string(testenv.TritonPython(t, nil, args...))); len(passed) != checks {
		t.Errorf("expected %d checks, but these ran: %v", checks, passed)
	}
}

const commonChecks, ensembleChecks, remoteChecks, decoupledChecks, controlChecks = 10, 3, 3, 3, 1

func TestTritonClientsCallEnsembles(t *testing.T) {
	testenv.Hub(t, minilm+"tokenizer.json")
	s := serve(t, "--max-rows", "64", "--allow", "admin", testenv.File(t, "tutti.yaml", `
version: 1
ensembles:
  echo:
    inputs: {text: bytes}
    steps: [{name: copy, kind: reshape, shape: [], inputs: {input: text}}]
    outputs: {echo: copy.output}
  double:
    inputs: {x: "fp32[-1]"}
    steps: [{name: twice, kind: expr, expr: 2 * x}, {name: total, kind: expr, expr: sum(x)}]
    outputs: {y: twice.output, sum: total.output}
  sparse:
    inputs: {x: "fp32[-1]"}
    steps: [{name: size, kind: expr, expr: len(x), when: len(x) > 0}]
    outputs: {same: x, count: size.output}
  tokens:
    inputs: {text: string}
    steps: [{name: t, kind: tokenize, tokenizer: "`+minilm+`tokenizer.json", max_length: 5}]
    outputs: {ids: t.input_ids, mask: t.attention_mask}
`))
	runClients(t, s.url, s.grpc, commonChecks+ensembleChecks, "common", "ensemble")
}

func TestTritonClientsStreamAnAnswer(t *testing.T) {
	s := serve(t, testenv.File(t, "tutti.yaml", `
version: 1
ensembles:
  t5:
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "`+testenv.Hub(t, flanT5+"/tokenizer.json")+`"}
      - {name: model, kind: generate, model: "`+flanT5+`"}
      - {name: words, kind: detokenize, tokenizer: "`+flanT5+`", skip_special_tokens: true}
    outputs: {text: words.text, reason: model.finish_reason}
`))
	runClients(t, s.url, s.grpc, 1, "generated")
}

func TestTritonClientsCallTheFleet(t *testing.T) {
	triton := testenv.Triton(t, testenv.TritonModels(), testenv.Load("echo", "double", "total", "image", "queue")...)
	t.Run("Triton itself", func(t *testing.T) {
		runClients(t, triton.HTTP, triton.GRPC, commonChecks+remoteChecks, "common", "remote")
	})
	for protocol, url := range triton.URLs() {
		t.Run("tutti with a pool over "+protocol, func(t *testing.T) {
			s := serve(t, testenv.File(t, "tutti.yaml", fmt.Sprintf(fleetConfig, url)))
			runClients(t, s.url, s.grpc, commonChecks+remoteChecks, "common", "remote")
			checkFleet(t, s)
		})
	}
	t.Run("a caller who may use one model", func(t *testing.T) {
		access := testenv.File(t, "access.yaml", "version: 1\nanonymous: {ensembles: [echo]}\n")
		s := serve(t, "--access", access, testenv.File(t, "tutti.yaml", fmt.Sprintf(fleetConfig, "grpc://"+triton.GRPC)))
		for call, status := range map[string]int{
			"POST repository/index": 200, "GET models/stats": 200, "GET models/echo": 200,
			"GET models/double": 403, "GET models/double/stats": 403,
			"POST models/double/infer": 403, "POST models/double/generate_stream": 403,
		} {
			method, path, _ := strings.Cut(call, " ")
			r, err := s.send(t.Context(), method, "/v2/"+path, "")
			if err != nil || r.status != status ||
				status == 200 && (strings.Contains(r.body, "double") || !strings.Contains(r.body, "echo")) {
				t.Errorf("%s: %d %s, %v", call, r.status, r.body, err)
			}
		}
	})
}

const fleetConfig = `
version: 1
triton:
  all: {servers: [%q], expose: true}
ensembles:
  queue:
    inputs: {x: "int32[1]"}
    steps: [{name: sum, kind: triton, model: total}]
    outputs: {total: sum.total}
`

// checkFleet tries what tutti adds to the server behind it.
func checkFleet(t *testing.T, s *server) {
	t.Helper()
	infer := func(datatype, parameters string) string {
		return `{"inputs":[{"name":"x","datatype":"` + datatype + `","shape":[1,1],"data":[3]}],"parameters":{` + parameters + `}}`
	}
	for _, c := range []struct {
		path, body string
		status     int
		has        string
	}{
		// The ensemble hides the server's model of its name, and carries a sequence to its step.
		{"queue/infer", infer("INT32", `"sequence_id":9,"sequence_start":true`), 200, `"data":[3]`},
		{"queue/infer", infer("INT32", `"sequence_id":9,"sequence_end":true`), 200, `"data":[6]`},
		{"queue/infer", infer("INT32", `"sequence_id":4611686018427387905,"sequence_start":true,"sequence_end":true`), 200, `"data":[3]`},
		{"double/infer", infer("FP32", `"sleep":500,"timeout_ms":20`), 504, "timeout of 20ms"},
		{"double/infer", infer("FP32", `"timeout_ms":"soon"`), 400, "timeout_ms"},
		{"double/infer", infer("FP32", `"shared_memory_region":"r"`), 400, "shared memory"},
		{"doubel/infer", infer("FP32", ""), 404, `did you mean \"double\"?`},
	} {
		if r := s.post(t, "/v2/models/"+c.path, c.body); r.status != c.status || !strings.Contains(r.body, c.has) {
			t.Errorf("%s %s: %d %s", c.path, c.body, r.status, r.body)
		}
	}
	const rows = `tutti_request_rows_total{tutti_door="kserve",tutti_ensemble="double"}`
	before := s.series(t, rows)
	s.post(t, "/v2/models/double/infer", `{"inputs":[{"name":"x","datatype":"FP32","shape":[2,1],"data":[3,4]}]}`)
	if counted := s.series(t, rows) - before; counted != 2 {
		t.Errorf("%v rows of 2 were counted", counted)
	}
	expectParts(t, s.ask(t, "GET", "/metrics", "").body, `tutti_request_rows_total{tutti_door="grpc",tutti_ensemble="echo"}`,
		`tutti_request_duration_seconds_count{error_type="timeout",tutti_door="kserve",tutti_ensemble="double"} 1`)
	index := s.post(t, "/v2/repository/index", "").body
	statistics, err := s.send(t.Context(), http.MethodGet, "/v2/models/stats", "")
	if err != nil || strings.Count(index, `"queue"`) != 1 || strings.Count(statistics.body, `"name":"queue"`) != 1 {
		t.Errorf("the name queue is not listed once: %v\n%s\n%s", err, index, statistics.body)
	}
}

func TestCallersCannotMakeUpSeriesWhileTheFleetIsAway(t *testing.T) {
	away := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(away.Close)
	s := serve(t, testenv.File(t, "tutti.yaml", fmt.Sprintf(`{version: 1, triton: {all: {servers: [%q], expose: true}}}`, away.URL)))
	for _, name := range []string{"a", "b"} {
		s.post(t, "/v2/models/"+name+"/infer", `{"inputs":[{"name":"x","datatype":"FP32","shape":[1],"data":[3]}]}`)
	}
	expectParts(t, s.ask(t, "GET", "/metrics", "").body,
		`tutti_request_duration_seconds_count{error_type="unavailable",tutti_door="kserve",tutti_ensemble=""} 2`)
}

func TestTakenGRPCPort(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = taken.Close() }()
	r := tutti(t, "", "serve", "--http", "127.0.0.1:0", "--grpc", taken.Addr().String())
	expectParts(t, r.stderr, "choose another address with --grpc")
	if r.code != 1 {
		t.Errorf("exit %d", r.code)
	}
}
