package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

const federatedConfig = `
version: 1
default: embed
triton:
  gpu: {servers: ["grpc://%s", "http://%s"]}
ensembles:
  embed:
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "%[3]stokenizer.json", max_length: 256}
      - {name: encoder, kind: triton, pool: gpu, model: encoder}
      - {name: vector, kind: pool, mode: mean, normalize: true}
    outputs: {embedding: vector.embedding}
  local:` + embedder + `
    outputs: {embedding: vector.embedding}
`

func TestFederation(t *testing.T) {
	needMiniLM(t)
	t.Setenv("ENCODER_ONNX", testenv.Hub(t, minilm+"onnx/model.onnx"))
	models := filepath.Join(testenv.Root(), "backends", "triton", "testdata", "models")
	a := testenv.Triton(t, models, testenv.Load("encoder", "intent")...)
	b := testenv.Triton(t, models, testenv.Load("encoder")...)
	t.Setenv("TRITON", "grpc://"+a.GRPC)
	t.Setenv("TRITON_A", "grpc://"+a.GRPC)
	t.Setenv("TRITON_B", "http://"+b.HTTP)
	config := filepath.Join(t.TempDir(), "federated.yaml")
	if err := os.WriteFile(config, fmt.Appendf(nil, federatedConfig, a.GRPC, b.HTTP, minilm), 0o600); err != nil {
		t.Fatal(err)
	}
	s := serve(t, config)
	var requests, answers []string
	for i := range 8 {
		requests = append(requests, fmt.Sprintf(`{"text": "Where is my refund?%s"}`, strings.Repeat(" Café.", i)))
		answers = append(answers, s.post(t, "/predict/local", requests[i]).body)
	}

	// Each server is killed once under load, which covers both protocols.
	killUnderLoad(t, s, a, requests, answers)

	// With its server down, the example starts, refuses, and answers once that has come.
	example := serve(t, "../configs/examples/tf-example.yaml")
	if r := example.post(t, "/predict", "hello"); r.status != http.StatusServiceUnavailable || !strings.Contains(r.body, "intent") {
		t.Errorf("before the server has come: %d %s", r.status, r.body)
	}
	a.Restart(t)
	eventually(t, "the example answers", func() bool { return example.post(t, "/predict", "hello").body == "other" })
	for text, label := range map[string]string{"I was charged twice": "billing", strings.Repeat("é ", 200) + "locked": "login"} {
		if r := example.post(t, "/predict", text); r.body != label {
			t.Errorf("got %d %q, want %q", r.status, r.body, label)
		}
	}
	eventually(t, "the server is back", func() bool {
		s.post(t, "/predict", requests[0])
		stats, _ := (&server{url: "http://" + a.HTTP}).send(t.Context(), http.MethodGet, "/v2/models/encoder/stats", "")
		return !strings.Contains(stats.body, `"inference_count":0,`)
	})
	killUnderLoad(t, s, b, requests, answers)

	a.Kill()
	if r := s.post(t, "/predict", requests[0]); r.status != http.StatusServiceUnavailable ||
		!strings.Contains(r.body, `model \"encoder\"`) || strings.Contains(r.body, "127.0.0.1") {
		t.Errorf("with no server left: %d %s", r.status, r.body)
	}
	checked := tutti(t, "", "check", config)
	expectParts(t, checked.stdout+checked.stderr, "warning", `no server has model "encoder" ready`)
	if checked.code != 0 {
		t.Errorf("check without servers: exit %d", checked.code)
	}

	// The example with a fallback starts with no server, and uses one when it comes.
	fallback := serve(t, "../configs/examples/federated.yaml")
	r := fallback.post(t, "/predict", requests[0])
	answer, notes, _ := strings.Cut(r.body, `,"_rows"`)
	if !dagtest.Similar(answer+"}", answers[0], 1e-4) || !strings.Contains(notes, `"note":"fallback"`) {
		t.Errorf("from the fallback: %d %s", r.status, r.body)
	}
	b.Restart(t)
	eventually(t, "the server answers", func() bool {
		return dagtest.Similar(fallback.post(t, "/predict", requests[0]).body, answers[0], 1e-4)
	})
}

// killUnderLoad kills a Triton server while callers repeat eight requests, each of which must get its answer.
func killUnderLoad(t *testing.T, s *server, victim *testenv.TritonServer, requests, answers []string) {
	t.Helper()
	var (
		callers  sync.WaitGroup
		answered atomic.Int64
		stop     atomic.Bool
	)
	defer callers.Wait()
	defer stop.Store(true)
	for i := range 16 {
		callers.Go(func() {
			for ; !stop.Load(); answered.Add(1) {
				if r := s.post(t, "/predict", requests[i%8]); r.status != http.StatusOK || !dagtest.Similar(r.body, answers[i%8], 1e-4) {
					t.Errorf("not the local answer: %d %.300s", r.status, r.body)
					return
				}
			}
		})
	}
	eventually(t, "the load runs", func() bool { return t.Failed() || answered.Load() > 150 })
	stats, err := (&server{url: "http://" + victim.HTTP}).send(t.Context(), http.MethodGet, "/v2/models/encoder/stats", "")
	if err != nil || strings.Contains(stats.body, `"inference_count":0,`) {
		t.Errorf("the server has had no calls: %v %s", err, stats.body)
	}
	victim.Kill()
	before := answered.Load()
	eventually(t, "the load goes on", func() bool { return t.Failed() || answered.Load() > before+150 })
}

const remoteModelConfig = `
version: 1
triton:
  llm: {servers: ["grpc://%s"], expose: [words]}
ensembles:
  chat:
    inputs: {text: string}
    steps:
      - {name: llm, kind: triton, model: words, inputs: {text_input: text}, ` +
	`parameters: {stream: true, max_tokens: 3}, forward: [max_tokens, pause, report]}
    outputs: {text: llm.text_output}
`

// streamingClient prints the chunks that tritonclient gets from an ensemble and from an exposed model.
const streamingClient = `import queue, sys, numpy as np, tritonclient.grpc as triton
got = queue.Queue()
with triton.InferenceServerClient(sys.argv[1]) as client:
    client.start_stream(lambda result, error: got.put(error or result))
    for model, name, shape in ("chat", "text", [1, 1]), ("words", "text_input", [1]):
        text = triton.InferInput(name, shape, "BYTES").set_data_from_numpy(np.full(shape, "a b c", object))
        client.async_stream_infer(model, [text], parameters={"max_tokens": 2}, enable_empty_final_response=True)
        final = False
        while not final:
            result = got.get(timeout=60)
            final = result.get_response().parameters["triton_final_response"].bool_param
            print(*(result.as_numpy(out.name).item().decode() for out in result.get_response().outputs), end="|")
`

func TestARemoteModelStreams(t *testing.T) {
	triton := testenv.Triton(t, testenv.TritonModels(), testenv.Load("words")...)
	s := serve(t, testenv.File(t, "llm.yaml", fmt.Sprintf(remoteModelConfig, triton.GRPC)))
	if r := s.post(t, "/predict", "one two three four"); r.body != "one two three" {
		t.Errorf("unstreamed: %d %q", r.status, r.body)
	}
	const twoTokens = `{"text": "one\n\ndata: two three", "_parameters": {"max_tokens": 2}}`
	if got := generatedChunks(t, s, twoTokens); !slices.Equal(got, []string{"one", "\n\ndata:"}) {
		t.Errorf("the chunks are %q", got)
	}
	if got := string(testenv.TritonPython(t, nil, "-c", streamingClient, s.grpc)); got != "a| b||a| b||" {
		t.Errorf("tritonclient got %q", got)
	}

	// The model pauses after its first word until it is cancelled, so that word must come by itself.
	begin := func() (*bufio.Reader, io.Closer) {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+"/predict",
			strings.NewReader(`{"text": "a b", "_parameters": {"pause": 600}}`))
		req.Header.Set("Accept", "text/event-stream")
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		events := bufio.NewReader(res.Body)
		if line, err := events.ReadString('\n'); line != `data: {"text":"a"}`+"\n" {
			t.Fatalf("the first event is %q, %v", line, err)
		}
		return events, res.Body
	}
	_, body := begin()
	_ = body.Close()
	eventually(t, "the model sees that its caller has left", func() bool {
		return s.post(t, "/predict", `{"text": "", "_parameters": {"report": true}}`).body == `{"text":"1"}`
	})
	events, body := begin()
	defer func() { _ = body.Close() }()
	triton.Kill()
	rest, _ := io.ReadAll(events)
	expectParts(t, string(rest), "event: error\n", "in the middle of the answer")
}
