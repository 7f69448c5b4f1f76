package compat_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/compat"
	"github.com/tutti-gateway/tutti/gateway/rest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

const config = `
version: 1
default: echo
ensembles:
  echo: {inputs: {text: string}, outputs: {text: text}}
  blob: {inputs: {data: bytes}, outputs: {data: data, data_bytes: data}}
  pair: {inputs: {tag: string, v: fp32[-1], n: {type: int64, default: 7}}, outputs: {tag: tag, v: v, n: n}}
  words: {inputs: {w: string[-1]}, outputs: {w: w}}
  one: {inputs: {x: fp32[1]}, outputs: {x: x}}
  plural: {inputs: {inputs: string}, outputs: {got: inputs}}
  embed: {inputs: {text: string}, steps: [{name: m, kind: measure}], outputs: {size: m.score, vector: m.embedding}}
  score: {inputs: {text: string, query: string}, steps: [{name: m, kind: measure}], outputs: {score: m.score}}
  label: {inputs: {query: string, text: string}, steps: [{name: m, kind: measure}], outputs: {label: text, score: m.score}}
`

// measure gives a text the score len(text) - 2, and the embedding [len(text), 4, 12]. Some texts make it misbehave.
type measure struct{}

func (measure) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "text", Type: tensor.TypeOf(tensor.String)}},
		Outputs: []dag.Port{{Name: "score", Type: tensor.TypeOf(tensor.FP32)}, {Name: "embedding", Type: tensor.TypeOf(tensor.FP32, 3)}},
		Open: dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
			text := tensor.Values[string](in.Values[0])[0]
			size := float32(len(text))
			switch text {
			case "fail":
				return errors.New("broke")
			case "nan":
				size = float32(math.NaN())
			case "long":
				out.Notes = []dag.Note{{Kind: dag.Truncated, Message: "cut"}}
			}
			out.Values[0] = tensor.Scalar(size - 2)
			out.Values[1] = tensor.Vector([]float32{size, 4, 12})
			return nil
		}).Open,
	}, nil
}

func routerOf(service *gateway.Service) http.Handler {
	router := rest.New(service)
	compat.AddRoutes(router, service)
	return router
}

func start(t testing.TB) (http.Handler, *gateway.Service) {
	t.Helper()
	return startWith(t, config)
}

func startWith(t testing.TB, config string) (http.Handler, *gateway.Service) {
	t.Helper()
	kinds := []dag.Kind{{Name: "measure", New: func() dag.Config { return &measure{} }}}
	loaded, err := configs.Load(t.Context(), testenv.File(t, "c.yaml", config), configs.Options{Kinds: kinds})
	if err != nil {
		t.Fatal(err)
	}
	limits := gateway.DefaultLimits()
	limits.Rows = 4
	limits.BodyBytes = 200_000
	service := gateway.New(limits)
	t.Cleanup(service.Close)
	if err := service.Start(t.Context(), loaded); err != nil {
		t.Fatal(err)
	}
	return routerOf(service), service
}

// ask sends a POST, or a GET if there is no body. The headers are names and values in turn.
func ask(handler http.Handler, path, body string, headers ...string) *httptest.ResponseRecorder {
	req := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	if body == "" {
		req.Method = http.MethodGet
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, req)
	return reply
}

// A reply of 200 must be exactly as wanted, and any other must contain that.
type exchange struct {
	path, body string
	status     int
	want       string
}

func expect(t *testing.T, handler http.Handler, exchanges []exchange, headers ...string) {
	t.Helper()
	for _, x := range exchanges {
		reply := ask(handler, x.path, x.body, headers...)
		got := reply.Body.String()
		if reply.Code != x.status || !strings.Contains(got, x.want) || x.status == http.StatusOK && got != x.want {
			t.Errorf("%s %.200s\n got %d %.400s\nwant %d %.400s", x.path, x.body, reply.Code, got, x.status, x.want)
		}
	}
}

func TestTensorFlowPredict(t *testing.T) {
	const echo, blob, pair = "/v1/models/echo:predict", "/v1/models/blob:predict", "/v1/models/pair:predict"
	handler, _ := start(t)
	expect(t, handler, []exchange{
		{echo, `{"instances": ["a", {"b64": "w6k="}, {"text": "NaN: \"},"}, ["d"]]}`, 200, `{"predictions":["a","é","NaN: \"},","d"]}`},
		{echo, "\uFEFF" + `{"signature_name": "serving_default", "other": {"instances": 1}, "\u0069nputs": ["a", "b"]}` + "\r\n",
			200, `{"outputs":["a","b"]}`},
		{"/v1/models/echo/versions/1:Predict", `{"inputs": {"text": [{"b64": "YQ=="}]}}`, 200, `{"outputs":["a"]}`},
		{blob, `{"instances": ["a", {"b64": "/w=="}]}`, 200,
			`{"predictions":[{"data":"a","data_bytes":{"b64":"YQ=="}},{"data":{"b64":"/w=="},"data_bytes":{"b64":"/w=="}}]}`},
		{pair, `{"instances": [{"tag": "a", "v": [1, 0.1], "n": 9007199254740993}, ` +
			`{"v": [NaN, Infinity, -Infinity, 1e-9], "tag": "b"}]}`, 200,
			`{"predictions":[{"tag":"a","v":[1.0,0.1],"n":9007199254740993},{"tag":"b","v":[NaN,Infinity,-Infinity,1e-09],"n":7}]}`},
		{pair, `{"inputs": {"tag": "a", "v": [[0.5], []]}}`, 200, `{"outputs":{"tag":["a","a"],"v":[[0.5],[]],"n":[7,7]}}`},
		{"/v1/models/words:predict", `{"instances": [["a", {"b64": "Yg=="}], []]}`, 200, `{"predictions":[["a","b"],[]]}`},
		{"/v1/models/one:predict", `{"instances": [1, [2]]}`, 200, `{"predictions":[[1.0],[2.0]]}`},

		{echo, `{"instances": [NaN]}`, 400, `row 0: input \"text\": expected string, but got a number`},
		{pair, `{"instances": [{"tag": "a", "v": [], "n": -Infinity}]}`, 400, `input \"n\"`},
		{pair, `{"instances": [{"tag": "a", "v": [1NaN]}]}`, 400, "not valid"},
		{pair, `{"instances": [{"tag": "a", "v": [NaN1]}]}`, 400, "not valid"},
		{echo, `{"instances": [{"b64": "/w=="}]}`, 400, "not UTF-8"},
		{echo, `{"instances": [{"b64": "!"}]}`, 400, "base64"},
		{echo, `{"instances": [null]}`, 400, "missing or null"},
		{"/v1/models/words:predict", `{"instances": [[{"b64": ""}, null]]}`, 400, "expected string[-1]"},
		{echo, `{"instances": [{"txet": "a"}]}`, 400, `did you mean \"text\"?`},
		{echo, `{"instances": []}`, 400, "no rows"},
		{echo, `{"instances": "a"}`, 400, "expected a list"},
		{echo, `{"instances": ["a"], "inputs": ["a"]}`, 400, "either"},
		{echo, `{"instances": ["a"], "instances": ["b"]}`, 400, "given twice"},
		{echo, `{"instances": ["a"], "signature_name": "other"}`, 400, "unknown signature"},
		{echo, `{"instances": ["a"`, 400, "ends too soon"},
		{echo, ` `, 400, "ends too soon"},
		{echo, `null`, 400, "expected a JSON object"},
		{echo, "{\"instances\": [\"\xff\"]}", 400, "UTF-8"},
		{pair, `{"instances": ["a"]}`, 400, "names the inputs"},
		{pair, `{"inputs": {"tag": ["a"], "v": [[1], [2]]}}`, 400, `has 2 rows, and \"tag\" has 1`},
		{echo, `{"instances": ["a", "a", "a", "a", "a"]}`, 413, "limit of 4"},
		{echo, `{"instances": ` + strings.Repeat("[", 50_000) + strings.Repeat("]", 50_000) + `}`, 400, "depth"},
		{"/v1/models/embed:predict", `{"instances": ["fail"]}`, 500, "broke"},
		{"/v1/models/ehco:predict", `{}`, 404, `did you mean \"echo\"?`},
		{"/v1/models/echo/versions/2:predict", `{}`, 404, `no version \"2\"`},
		{"/v1/models/echo/labels/stable:predict", `{}`, 404, "no label"},
		{"/v1/models/echo:classify", `{}`, 400, ":predict"},
		{echo, "", 405, "takes POST"},
		{"/v1/models/echo", `{}`, 405, "takes GET"},
	})
	notes := ask(handler, "/v1/models/embed:predict", `{"instances": ["long", "long"]}`).Header()["Tutti-Note"]
	if len(notes) != 1 || notes[0] != `"m: truncated"` {
		t.Errorf("the notes are %q", notes)
	}
}

func TestStatisticsCountTheRowsOfARepositorysModel(t *testing.T) {
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{"m/config.pbtxt": {Data: []byte(`max_batch_size: 4
		input {name: "text" data_type: TYPE_STRING dims: 1} output {name: "embedding" data_type: TYPE_FP32 dims: 3}`)}})
	if err != nil {
		t.Fatal(err)
	}
	handler, service := startWith(t, "{version: 1, repository: {path: "+strconv.Quote(dir)+", models: {m: {kind: measure}}}}")
	expect(t, handler, []exchange{{"/v1/models/m:predict", `{"instances": ["a", "bc"]}`, 200,
		`{"predictions":[[1.0,4.0,12.0],[2.0,4.0,12.0]]}`}})
	if rows := service.Statistics("m").Rows; rows != 2 {
		t.Errorf("it counts %d rows of 2", rows)
	}
}

func TestModelsAreDescribed(t *testing.T) {
	handler, service := start(t)
	const status = `"model_version_status":[{"state":"AVAILABLE","status":{"error_code":"OK","error_message":""},"version":"1"}]`
	const x = `{"x":{"dtype":"DT_FLOAT","name":"x:0",` +
		`"tensor_shape":{"dim":[{"name":"","size":"-1"},{"name":"","size":"1"}],"unknown_rank":false}}}`
	created := strconv.FormatInt(service.Changes().Since.Unix(), 10)
	expect(t, handler, []exchange{
		{"/v1/models/one/versions/1", "", 200, "{" + status + "}"},
		{"/v1/models/one", "", 200, `{"created":` + created + `,"id":"one",` + status + `,"object":"model","owned_by":"tutti"}`},
		{"/v1/models/one/metadata", "", 200, `{"metadata":{"signature_def":{"signature_def":{"serving_default":{"inputs":` + x +
			`,"method_name":"tensorflow/serving/predict","outputs":` + x +
			`}}}},"model_spec":{"name":"one","signature_name":"","version":"1"}}`},
		{"/v1/models/none", "", 404, "unknown model"},
		{"/v1/models/", "", 404, "unknown model"},
	})
}

func TestEmbeddings(t *testing.T) {
	const path = "/v1/embeddings"
	reply := func(data string) string {
		return `{"object":"list","data":[{"object":"embedding","index":0,"embedding":` + data +
			`}],"model":"embed","usage":{"prompt_tokens":0,"total_tokens":0}}`
	}
	handler, _ := start(t)
	expect(t, handler, []exchange{
		{path, `{"input": "abc", "encoding_format": null, "user": "u"}`, 200, reply(`[3,4,12]`)},
		{path, `{"input": ["abc", ""], "model": "embed", "dimensions": 2}`, 200,
			reply(`[0.6,0.8]},{"object":"embedding","index":1,"embedding":[0,1]`)},
		{path, `{"input": "a", "encoding_format": "base64", "dimensions": 3}`, 200, reply(`"AACAPwAAgEAAAEBB"`)},
		{path, `{"input": "a", "dimensions": 4}`, 400, "the model gives 3"},
		{path, `{"input": "a", "dimensions": 0}`, 400, "1 or more"},
		{path, `{"input": "a", "dimensions": "2"}`, 400, `field \"dimensions\": expected int`},
		{path, `{"input": [[9906, 1917]]}`, 400, "token ids"},
		{path, `{"input": ["a", null]}`, 400, "row 1: expected a string"},
		{path, `{"input": "a", "encoding_format": "int8"}`, 400, "encoding_format"},
		{path, `{"inputs": "a"}`, 400, `unknown field \"inputs\"`},
		{path, `{}`, 400, `{"error":{"code":"invalid","message":"input must be a string or a list of strings",` +
			`"param":null,"type":"invalid_request_error"}}`},
		{path, `{"input": "a", "model": "text-embedding-3-small"}`, 404, "model_not_found"},
		{path, `{"input": "a", "model": "echo"}`, 400, "does not fit"},
		{path, `{"input": ["a", "a", "a", "a", "a"]}`, 413, "limit of 4"},
		{path, `{"input": "` + strings.Repeat("a", 200_000) + `"}`, 413, "limit of 200000 bytes"},
		{path, `{"input": "nan"}`, 500, "NaN"},
		{path, `{"input": "fail"}`, 500, "server_error"},
	})
}

func TestRerank(t *testing.T) {
	const path = "/rerank"
	large := `"` + strings.Repeat("a", 50) + `", "` + strings.Repeat("a", 60) + `"`
	handler, _ := start(t)
	expect(t, handler, []exchange{
		{path, `{"query": "q", "texts": ["aa", "aaa", "bb"], "top_n": 1}`, 200,
			`[{"index":1,"score":0.7310586},{"index":0,"score":0.5},{"index":2,"score":0.5}]`},
		{path, `{"query": "q", "texts": ["", "long"], "raw_scores": true, "return_text": true, ` +
			`"truncate": true, "truncation_direction": "Right"}`, 200,
			`[{"index":1,"text":"long","score":2},{"index":0,"text":"","score":-2}]`},
		{path, `{"query": "q", "texts": [` + large + `], "truncate": false}`, 200, `[{"index":1,"score":1},{"index":0,"score":1}]`},
		{path, `{"query": "q", "texts": ["a", "long"], "truncate": false}`, 413, `row 1: step \"m\": cut, but truncate is false`},
		{path, `{"query": "q", "texts": ["long"], "truncation_direction": "Left"}`, 400, "leave out truncation_direction"},
		{path, `{"query": "q", "texts": ["a"], "truncation_direction": "up"}`, 400, "truncation_direction"},
		{path, `{"query": "q", "texts": []}`, 400, `"error_type":"Validation"`},
		{path, `{"query": "q", "documents": ["a"]}`, 400, "missing"},
		{path, `{"query": "q", "texts": ["a"], "model": "label"}`, 400, "does not fit"},
		{path, `{"query": "q", "texts": ["nan"]}`, 500, `"error_type":"Backend"`},
	})
}

func TestInvocationsTakeEachFormat(t *testing.T) {
	const path, v2 = "/invocations", `"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1, 1], "data": ["a"]}]}`
	const v2Reply = `"model_name":"echo","model_version":"1","outputs":[{"name":"text","datatype":"BYTES","shape":[1,1],"data":["a"]}]}`
	long := strings.Repeat("a", 100_000)
	handler, service := start(t)
	expect(t, handler, []exchange{
		{path, `a text`, 200, `a text`},
		{path, `{"text": ["a", "b"]}`, 200, `{"text":["a","b"]}`},
		{path, `{"text": "` + long + `"}`, 200, `{"text":"` + long + `"}`},
		{path, `{"signature_name": "", "instances": ["a"]}`, 200, `{"predictions":["a"]}`},
		{path, `{"inputs": [{"b64": "YQ=="}]}`, 200, `{"outputs":["a"]}`},
		{path, `{"text": `, 400, "ends too soon"},
		{"/ping", "", 200, ""},
	})
	expect(t, handler, []exchange{{path, `{"parameters": {"priority": 1}, ` + v2, 200, "{" + v2Reply}},
		"Content-Type", "application/octet-stream")
	expect(t, handler, []exchange{{path, "{" + v2, 200, "{" + v2}}, "Content-Type", "text/plain")
	expect(t, handler, []exchange{{path, `{"inputs": "a"}`, 200, `{"got":"a"}`}},
		"X-Amzn-SageMaker-Custom-Attributes", "a=b, tfs-model-name=plural")
	expect(t, handler, []exchange{{path, "a", 200, "data: {\"text\":\"a\"}\n\nevent: done\ndata: {}\n\n"}}, "Accept", "text/event-stream")
	expect(t, handler, []exchange{{path, "{}", 400, "2 bytes"}},
		"Content-Type", "application/vnd.sagemaker-triton.binary+json;json-header-size=3")

	t.Setenv("SAGEMAKER_TRITON_DEFAULT_MODEL_NAME", "one")
	expect(t, routerOf(service), []exchange{{path, `{"x": [2]}`, 200, `{"x":[2]}`}, {"/ping", "{}", 200, ""}})
	t.Setenv("SAGEMAKER_TRITON_DEFAULT_MODEL_NAME", "missing")
	expect(t, routerOf(service), []exchange{{path, `a`, 404, "missing"}, {"/ping", "", 503, ""}})
}

var everyRoute = []exchange{
	{path: "/invocations", body: "a"},
	{path: "/invocations", body: `{"instances": ["a"]}`},
	{path: "/invocations", body: `{"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1, 1], "data": ["a"]}]}`},
	{path: "/v1/models/echo:predict", body: `{"instances": ["a"]}`},
	{path: "/v1/models/echo"},
	{path: "/v1/models/echo/metadata"},
	{path: "/v1/models/unknown"},
	{path: "/v1/embeddings", body: `{"model": "embed", "input": "a"}`},
	{path: "/rerank", body: `{"model": "score", "query": "q", "texts": ["a"]}`},
}

func expectEverywhere(t *testing.T, handler http.Handler, status int, headers ...string) {
	t.Helper()
	for _, x := range everyRoute {
		expect(t, handler, []exchange{{x.path, x.body, status, "error"}}, headers...)
	}
}

func TestAServiceThatIsNotReady(t *testing.T) {
	service := gateway.New(gateway.DefaultLimits())
	defer service.Close()
	expectEverywhere(t, routerOf(service), 503)
	expect(t, routerOf(service), []exchange{{"/ping", "", 503, ""}})
}

func TestAccessHolds(t *testing.T) {
	handler, service := start(t)
	service.Guard(func(key string) (gateway.Grant, error) {
		if key == "" {
			return gateway.Grant{}, dag.Errorf(dag.Unauthenticated, "send a key")
		}
		return gateway.Grant{Ensembles: []string{key}}, nil
	})
	expectEverywhere(t, handler, 401)
	expectEverywhere(t, handler, 403, "Authorization", "Bearer one")
	expect(t, handler, []exchange{{"/ping", "", 200, ""}, {"/v1/models", "", 401, "invalid_api_key"}})
	expect(t, handler, []exchange{{"/v1/embeddings", `{"input": "a"}`, 404, "no ensemble fits"}}, "Authorization", "Bearer one")
	expect(t, handler, []exchange{{"/v1/models/embde", "", 404, "there are none"}}, "Authorization", "Bearer embde")
	var list struct{ Data []struct{ ID string } }
	body := ask(handler, "/v1/models", "", "Authorization", "Bearer one").Body.Bytes()
	if json.Unmarshal(body, &list) != nil || len(list.Data) != 1 || list.Data[0].ID != "one" {
		t.Errorf("the list is %s", body)
	}
}

func FuzzBodies(f *testing.F) {
	for _, x := range everyRoute {
		f.Add(x.body)
	}
	f.Add(`{"instances": [{"tag": {"b64": "YQ=="}, "v": [NaN, -Infinity], "n": 1}]}`)
	f.Add(`{"inputs": {"w": [["a\"", {"b64": ""}]]}}`)
	handler, _ := start(f)
	f.Fuzz(func(t *testing.T, body string) {
		for _, path := range []string{"/invocations", "/v1/models/pair:predict", "/v1/models/words:predict", "/v1/embeddings", "/rerank"} {
			reply := ask(handler, path, body+" ")
			if got := reply.Body.String(); reply.Code >= 500 && !strings.Contains(got, "broke") && !strings.Contains(got, "gave NaN") {
				t.Errorf("%s: %d %s", path, reply.Code, got)
			}
		}
	})
}
