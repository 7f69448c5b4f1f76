package e2e_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

const crossEncoder = "hf://cross-encoder/ms-marco-MiniLM-L6-v2"

const clientsConfig = `
version: 1
default: embed
ensembles:
  embed:` + embedder + `
    outputs: {embedding: vector.embedding, ids: tokens.input_ids}
  pairs:
    inputs: {query: string, text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "` + crossEncoder + `", inputs: {text: query, text_pair: text}}
      - {name: model, kind: transformer, model: "` + crossEncoder + `"}
    outputs: {score: model.logits}
  list:
    inputs: {query: string, passages: "string[-1]"}
    steps:
      - {name: each, kind: split, inputs: {passage: passages}}
      - {name: pair, kind: ensemble, ensemble: pairs, inputs: {text: each.passage}}
      - {name: all, kind: gather, mode: concat, inputs: {scores: pair.score}}
      - {name: best, kind: top_k, k: 10, inputs: {passages: passages}}
    outputs: {indexes: best.indexes, scores: best.scores}
`

func TestOtherServersClients(t *testing.T) {
	needMiniLM(t)
	testenv.Hub(t, crossEncoder+"/model.safetensors")
	s := serve(t, testenv.File(t, "tutti.yaml", clientsConfig))

	t.Run("OpenAI and SageMaker", func(t *testing.T) {
		// As SageMaker does, it passes on no header but the type, in both directions.
		proxy := httptest.NewServer(&httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) {
				r.Out.URL, _ = r.Out.URL.Parse(s.url + "/invocations")
				r.Out.Header = http.Header{"Content-Type": r.In.Header["Content-Type"]}
				r.Out.Close = true
			},
			ModifyResponse: func(r *http.Response) error {
				r.Header = http.Header{"Content-Type": r.Header["Content-Type"]}
				return nil
			},
		})
		defer proxy.Close()
		t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
		if passed := strings.Fields(string(testenv.Python(t, nil, "testdata/other_clients.py", s.url, proxy.URL))); len(passed) != 6 {
			t.Errorf("these checks ran: %v", passed)
		}
	})

	t.Run("rerank", func(t *testing.T) {
		recorded, err := os.Open("testdata/answers/ms-marco-MiniLM-L6-v2.jsonl")
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = recorded.Close() }()
		var reference struct {
			Row    struct{ Query, Text json.RawMessage }
			Answer struct{ Score float64 }
		}
		if err := json.NewDecoder(recorded).Decode(&reference); err != nil {
			t.Fatal(err)
		}
		request := fmt.Sprintf(`{"query": %s, "texts": ["Bread is baked.", %s], "model": `, reference.Row.Query, reference.Row.Text)
		want := fmt.Sprintf(`[{"index":1,"score":%f},{"index":0,"score":0.0}]`, 1/(1+math.Exp(-reference.Answer.Score)))
		for _, model := range []string{`"pairs"`, `"list"`} {
			if r := s.post(t, "/rerank", request+model+"}"); !dagtest.Similar(r.body, want, 1e-4) {
				t.Errorf("%s: got %s, want %s", model, r.body, want)
			}
		}
		expectParts(t, s.post(t, "/rerank", request+"null}").body, "one of: pairs, list")
	})
}

// Each model stands for one way that a config can shape its tensors.
func TestOtherServersRoutesOnARepository(t *testing.T) {
	repository := t.TempDir()
	const source = `
import numpy as np
import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        lengths = [np.vectorize(len, otypes=[np.float32])(r.inputs()[-1].as_numpy()) for r in requests]
        return [pb.InferenceResponse([pb.Tensor("OUT", %s)]) for n in lengths]
`
	const text = `{name: "%s" data_type: TYPE_STRING dims: %d}`
	for name, model := range map[string]struct {
		config   string
		versions []string
	}{
		"batched": {"max_batch_size: 2 version_policy {all {}} input " +
			fmt.Sprintf(text, "IN", 1) + ` output {name: "OUT" data_type: TYPE_FP32 dims: 2}`,
			[]string{"np.hstack([n, -n])", "np.hstack([n, n])"}},
		"whole": {"input " + fmt.Sprintf(text, "IN", -1) + ` output {name: "OUT" data_type: TYPE_FP32 dims: [-1, 2]}`,
			[]string{"np.stack([n, n], 1)"}},
		"pairs": {"max_batch_size: 2 input " + fmt.Sprintf(text, "Q", 1) + " input " +
			fmt.Sprintf(text, "D", 1) + ` output {name: "OUT" data_type: TYPE_FP32 dims: 1}`,
			[]string{"n"}},
	} {
		files := map[string]string{"config.pbtxt": `backend: "python" ` + model.config}
		for i, expression := range model.versions {
			files[fmt.Sprintf("%d/model.py", i+1)] = fmt.Sprintf(source, expression)
		}
		for path, content := range files {
			path = filepath.Join(repository, name, path)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
				t.Fatal(err)
			}
		}
	}
	python := venvPython(t)
	t.Setenv("SAGEMAKER_TRITON_DEFAULT_MODEL_NAME", "batched")
	s := serve(t, repository, "--python", python)
	for _, c := range [][3]string{
		{"/v1/models/batched:predict", `{"instances": ["a", ["bb"]]}`, `{"predictions":[[1.0,1.0],[2.0,2.0]]}`},
		{"/v1/models/batched/versions/1:predict", `{"inputs": [["a"]]}`, `{"outputs":[[1.0,-1.0]]}`},
		{"/v1/models/batched/versions/3:predict", `{"inputs": [["a"]]}`, `no version \"3\"`},
		{"/v1/models/batched:predict", `{"instances": ["a", "b", "c"]}`, "max_batch_size"},
		{"/v1/models/whole:predict", `{"instances": ["a", "bb"]}`, `{"predictions":[[1.0,1.0],[2.0,2.0]]}`},
		{"/v1/models/pairs:predict", `{"instances": [{"Q": "q", "D": "ddd"}]}`, `{"predictions":[[3.0]]}`},
		{"/v1/embeddings", `{"model": "batched", "input": ["a", "bb", "ccc"]}`, `"index":2,"embedding":[3,3]`},
		{"/v1/embeddings", `{"model": "whole", "input": ["a", "bb"]}`, `"index":1,"embedding":[2,2]`},
		{"/rerank", `{"query": "q", "texts": ["a", "ccc", "bb"], "raw_scores": true}`,
			`[{"index":1,"score":3},{"index":2,"score":2},{"index":0,"score":1}]`},
		{"/invocations", `{"inputs": [{"name": "IN", "datatype": "BYTES", "shape": [1, 1], "data": ["bb"]}]}`,
			`"shape":[1,2],"data":[2,2]`},
		{"/invocations", "ccc", `[3,3]`},
		{"/console/api/try?name=batched", `{"IN": "a"}`, `"text":"[1, 1]"`},
		{"/console/api/try?name=batched", `{"IN": "a"}`, `"name":"batched","notes"`}, // as the graph names its step
		{"/v1/models/batched", "", `"version":"2"},{"state":"AVAILABLE"`},
		{"/v1/models/pairs/metadata", "", `"dim":[{"name":"","size":"-1"},{"name":"","size":"1"}]`},
		{"/v1/models", "", `"id":"batched"`},
		{"/openapi.json", "", `"/predict/whole"`},
	} {
		method := http.MethodPost
		if c[1] == "" {
			method = http.MethodGet
		}
		r, err := s.send(t.Context(), method, c[0], c[1])
		if err != nil || !strings.Contains(r.body, c[2]) || strings.Contains(r.body, "batched/1") {
			t.Errorf("%s %s: %v\n got %.600s\nwant %s", c[0], c[1], err, r.body, c[2])
		}
	}
}
