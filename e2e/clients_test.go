package e2e_test

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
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
  embed:
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "` + minilm + `tokenizer.json", max_length: 256}
      - {name: encoder, kind: onnx, model: "` + minilm + `onnx/model.onnx"}
      - {name: vector, kind: pool, mode: mean, normalize: true}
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
				r.Out.Header, r.Out.Close = http.Header{"Content-Type": r.In.Header["Content-Type"]}, true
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
