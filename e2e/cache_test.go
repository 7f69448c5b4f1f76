package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// expectCache sends a request, checks its Cache-Status, and returns the reply.
func expectCache(t *testing.T, s *server, path, body, status string, headers ...string) string {
	t.Helper()
	got := s.ask(t, http.MethodPost, path, body, headers...)
	if got.status != http.StatusOK || got.header.Get("Cache-Status") != "tutti; "+status {
		t.Errorf("%.60s: got %d with %q, want %s: %.200s", body, got.status, got.header.Get("Cache-Status"), status, got.body)
	}
	return got.body
}

// cachedEmbedder writes a config that names MiniLM's files by their full paths, in a folder of its own.
func cachedEmbedder(t *testing.T, url string) string {
	t.Helper()
	folder := t.TempDir()
	for _, file := range []string{"tokenizer.json", "onnx/model.onnx"} {
		if err := os.Symlink(testenv.Hub(t, minilm+file), filepath.Join(folder, filepath.Base(file))); err != nil {
			t.Fatal(err)
		}
	}
	return testenv.File(t, "tutti.yaml", fmt.Sprintf(`version: 1
cache: {redis: %q, timeout: 30s}
ensembles:
  "em:bed*":
    cache: true
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "%s", max_length: 8, cache: true}
      - {name: encoder, kind: onnx, model: "%[2]s/model.onnx"}
      - {name: vector, kind: pool, mode: mean, normalize: true}
    outputs: {embedding: vector.embedding}
`, url, folder))
}

func TestGatewaysShareACache(t *testing.T) {
	redis := testenv.Redis(t, "requirepass hunter2")
	config := cachedEmbedder(t, redis.URL)
	a := serve(t, config)
	b := serve(t, cachedEmbedder(t, redis.URL))
	const body = `{"text": ["a short one", "a text of so many words that it has to be cut"]}`
	computed := expectCache(t, a, "/predict", body, "fwd=miss")
	expectParts(t, computed, "truncated")
	eventually(t, "Redis has the rows", func() bool { return redis.Client.DBSize(t.Context()).Val() == 4 })
	for _, s := range []*server{a, b, b} {
		if got := expectCache(t, s, "/predict", body, "hit"); got != computed {
			t.Errorf("a hit is %.200s, and the answer was %.200s", got, computed)
		}
	}
	expectCache(t, b, "/v2/models/em:bed*/infer",
		`{"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1], "data": ["a short one"]}]}`, "hit")
	expectCache(t, b, "/predict", "unseen", "fwd=request", "Cache-Control", "no-store")
	expectCache(t, b, "/predict", `{"text": ["a short one", "unseen"]}`, "fwd=partial; hits=1; misses=2")
	expectCache(t, b, "/predict", "fresh", "fwd=request", "Cache-Control", "no-cache")
	expectCache(t, b, "/predict", "fresh", "hit")
	expectParts(t, b.ask(t, http.MethodGet, "/metrics", "").body, "tutti_cache_rows_total{", `tutti_outcome="hit"`, `tutti_outcome="found"`)

	eventually(t, "Redis has the rows", func() bool { return redis.Client.DBSize(t.Context()).Val() == 8 })
	redis.Client.Set(t.Context(), "another's", "value", 0)
	expectParts(t, strings.Join(strings.Fields(succeed(t, "", "cache", "show", config)), " "), "em:bed* (whole) 4 ", "em:bed* tokens 4 ")
	expectParts(t, succeed(t, "", "cache", "clear", "--redis", redis.URL, "-e", "em*"), "removed: 0")
	expectParts(t, succeed(t, "", "cache", "clear", config, "-e", "em:bed*"), "removed: 8")
	expectParts(t, succeed(t, "", "cache", "show", "--redis", redis.URL), "no entries")
	eventually(t, "a gateway forgets", func() bool { return a.post(t, "/predict", body).header.Get("Cache-Status") == "tutti; fwd=miss" })
	if redis.Client.Get(t.Context(), "another's").Val() != "value" {
		t.Error("clear has removed another program's key")
	}

	redis.Kill()
	expectCache(t, a, "/predict", "without Redis", "fwd=miss")
	expectCache(t, a, "/predict", "without Redis", "hit")
	eventually(t, "the gateway warns", func() bool { return strings.Contains(a.log(), "goes on without Redis") })
	failed := tutti(t, "", "cache", "clear", config)
	expectParts(t, failed.stderr, "connection refused")
	if failed.code != 1 || strings.Contains(failed.stderr+a.log(), "hunter2") {
		t.Errorf("exit %d: %s\n%s", failed.code, failed.stderr, a.log())
	}
	expectParts(t, tutti(t, "", "cache", "show", cachedEmbedder(t, "")).stderr, "names no Redis")
	expectParts(t, tutti(t, "", "cache", "show", config, "-e", "em:bed").stderr, "did you mean")
	expectParts(t, tutti(t, "", "cache", "clear").stderr, "name either")
}

func TestCacheNoticesATokenizersOtherFiles(t *testing.T) {
	folder := filepath.Dir(testenv.File(t, "vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nhi\nHi\n"))
	config := filepath.Join(folder, "tutti.yaml")
	redis := testenv.Redis(t)
	for _, tokenizer := range []string{".", "vocab.txt"} {
		replace(t, config, fmt.Sprintf(`{version: 1, cache: {redis: %q}, ensembles: {e: {cache: true, inputs: {text: string},
			steps: [{name: t, kind: tokenize, tokenizer: %q}], outputs: {ids: t.input_ids}}}}`, redis.URL, tokenizer))
		for lower, want := range map[bool]string{true: "[2,5,3]", false: "[2,6,3]"} {
			replace(t, filepath.Join(folder, "tokenizer_config.json"), fmt.Sprintf(`{"do_lower_case": %t}`, lower))
			expectParts(t, succeed(t, "", "run", config, "--text", "Hi"), want)
		}
	}
	expectParts(t, succeed(t, "", "cache", "show", config), "(whole)")
}

func TestCachedGeneration(t *testing.T) {
	s := serve(t, configFor(t, flanT5, "    steps:", "    cache: true\n    steps:"))
	body := func(parameters string) string {
		return `{"text": "Translate to German: The house is small.", "_parameters": {"max_new_tokens": 8` + parameters + `}}`
	}
	chunks := generatedChunks(t, s, body(""))
	if again := generatedChunks(t, s, body("")); len(chunks) < 2 || len(again) != 1 || again[0] != strings.Join(chunks, "") {
		t.Errorf("it streamed %q, and then %q", chunks, again)
	}
	expectParts(t, expectCache(t, s, "/predict", body(""), "hit"), strings.Join(chunks, ""))
	seeded := body(`, "temperature": 1.5, "seed": 1`)
	if first := expectCache(t, s, "/predict", seeded, "fwd=miss"); expectCache(t, s, "/predict", seeded, "hit") != first {
		t.Error("a seeded answer has changed")
	}
	expectCache(t, s, "/predict", body(`, "temperature": 1.5, "seed": 2`), "fwd=miss")
	for range 2 {
		expectCache(t, s, "/predict", body(`, "temperature": 1.5`), "fwd=bypass")
	}
}

const versionedModel = `
import numpy as np
import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        return [pb.InferenceResponse([pb.Tensor("y", np.array([[%d]], np.int64))]) for _ in requests]
`

func TestCacheFollowsATritonModel(t *testing.T) {
	repository := t.TempDir()
	write := func(name, content string) {
		path := filepath.Join(repository, "m", name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		replace(t, path, content)
	}
	write("config.pbtxt",
		`backend: "python" max_batch_size: 1 input {name: "x" data_type: TYPE_INT64 dims: 1} `+
			`output {name: "y" data_type: TYPE_INT64 dims: 1}`)
	write("1/model.py", fmt.Sprintf(versionedModel, 1))
	triton := testenv.Triton(t, repository)
	s := serve(t, testenv.File(t, "tutti.yaml", fmt.Sprintf(`version: 1
default: e
triton: {p: {servers: ["grpc://%s"], refresh: 100ms}}
ensembles:
  e: {cache: true, inputs: {x: int64}, steps: [{name: m, kind: triton, model: m, fallback: {ensemble: spare}}], outputs: {y: m.y}}
  spare: {inputs: {x: int64}, steps: [{name: s, kind: expr, expr: 0 - x}], outputs: {y: s.output}}
`, triton.GRPC)))
	answers := func(y string) func() bool {
		return func() bool {
			got := s.post(t, "/predict", `{"x": 7}`)
			return got.body == `{"y":`+y+`}` && got.header.Get("Cache-Status") == "tutti; hit"
		}
	}
	eventually(t, "version 1 is cached", answers("1"))
	write("2/model.py", fmt.Sprintf(versionedModel, 2))
	(&server{url: "http://" + triton.HTTP}).post(t, "/v2/repository/models/m/load", "")
	eventually(t, "version 2 is cached", answers("2"))
	triton.Kill()
	for range 2 {
		expectParts(t, expectCache(t, s, "/predict", `{"x": 8}`, "fwd=miss"), `"y":-8`, "fallback")
	}
	if !answers("2")() {
		t.Error("a known row is not answered while the server is away")
	}
}

func TestCacheFollowsWeightsOfTheSameSizeAndTime(t *testing.T) {
	weights := func(n int) string {
		path := testenv.ONNX(t, fmt.Sprintf("g (int64[N] x) => (int64[N] y) <int64 n = {%d}> { y = Add(x, n) }", n))
		if err := os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)); err != nil {
			t.Fatal(err)
		}
		return path
	}
	model := weights(1)
	s := serve(t, testenv.File(t, "c.yaml", fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {x: int64},
		steps: [{name: m, kind: onnx, model: %q, cache: true}], outputs: {y: m.y}}}}`, model)))
	expectParts(t, expectCache(t, s, "/predict", `{"x": 40}`, "fwd=miss"), "41")
	s.post(t, "/admin/reload", "")
	expectParts(t, expectCache(t, s, "/predict", `{"x": 40}`, "hit"), "41")
	if err := os.Rename(weights(2), model); err != nil {
		t.Fatal(err)
	}
	s.post(t, "/admin/reload", "")
	expectParts(t, expectCache(t, s, "/predict", `{"x": 40}`, "fwd=miss"), "42")
}
