package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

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
  local:
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "%[3]stokenizer.json", max_length: 256}
      - {name: encoder, kind: onnx, model: "%[3]sonnx/model.onnx"}
      - {name: vector, kind: pool, mode: mean, normalize: true}
    outputs: {embedding: vector.embedding}
`

func awaitFederated(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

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
	underLoad := func(victim *testenv.TritonServer) {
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
		awaitFederated(t, "the load runs", func() bool { return t.Failed() || answered.Load() > 150 })
		stats, err := (&server{url: "http://" + victim.HTTP}).send(t.Context(), http.MethodGet, "/v2/models/encoder/stats", "")
		if err != nil || strings.Contains(stats.body, `"inference_count":0,`) {
			t.Errorf("the server has had no calls: %v %s", err, stats.body)
		}
		victim.Kill()
		before := answered.Load()
		awaitFederated(t, "the load goes on", func() bool { return t.Failed() || answered.Load() > before+150 })
	}
	underLoad(a)

	// With its server down, the example starts, refuses, and answers once that has come.
	example := serve(t, "../configs/examples/tf-example.yaml")
	if r := example.post(t, "/predict", "hello"); r.status != http.StatusServiceUnavailable || !strings.Contains(r.body, "intent") {
		t.Errorf("before the server has come: %d %s", r.status, r.body)
	}
	a.Restart(t)
	awaitFederated(t, "the example answers", func() bool { return example.post(t, "/predict", "hello").body == "other" })
	for text, label := range map[string]string{"I was charged twice": "billing", strings.Repeat("é ", 200) + "locked": "login"} {
		if r := example.post(t, "/predict", text); r.body != label {
			t.Errorf("got %d %q, want %q", r.status, r.body, label)
		}
	}
	awaitFederated(t, "the server is back", func() bool {
		s.post(t, "/predict", requests[0])
		stats, _ := (&server{url: "http://" + a.HTTP}).send(t.Context(), http.MethodGet, "/v2/models/encoder/stats", "")
		return !strings.Contains(stats.body, `"inference_count":0,`)
	})
	underLoad(b)

	a.Kill()
	if r := s.post(t, "/predict", requests[0]); r.status != http.StatusServiceUnavailable ||
		!strings.Contains(r.body, `model \"encoder\"`) || strings.Contains(r.body, "127.0.0.1") {
		t.Errorf("with no server left: %d %s", r.status, r.body)
	}
	checked := tutti(t, "", "check", config)
	if expectParts(t, checked.stdout+checked.stderr, "warning", `no server has model "encoder" ready`); checked.code != 0 {
		t.Errorf("check without servers: exit %d", checked.code)
	}

	// The example with a fallback starts with no server, and uses one when it comes.
	fallback := serve(t, "../configs/examples/federated.yaml")
	r := fallback.post(t, "/predict", requests[0])
	if answer, notes, _ := strings.Cut(r.body, `,"_rows"`); !dagtest.Similar(answer+"}", answers[0], 1e-4) || !strings.Contains(notes, `"note":"fallback"`) {
		t.Errorf("from the fallback: %d %s", r.status, r.body)
	}
	b.Restart(t)
	awaitFederated(t, "the server answers", func() bool { return dagtest.Similar(fallback.post(t, "/predict", requests[0]).body, answers[0], 1e-4) })
}
