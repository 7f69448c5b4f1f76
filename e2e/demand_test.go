package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// writeFolder writes files, by their paths within a new folder.
func writeFolder(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		replace(t, path, content)
	}
	return root
}

// metricSum adds up the series of a metric that have all the labels.
func (s *server) metricSum(t *testing.T, name string, labels ...string) (sum float64) {
	t.Helper()
	for line := range strings.Lines(s.ask(t, "GET", "/metrics", "").body) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if strings.HasPrefix(line, name+"{") && !slices.ContainsFunc(labels, lacks) {
			fields := strings.Fields(line)
			value, _ := strconv.ParseFloat(fields[len(fields)-1], 64)
			sum += value
		}
	}
	return sum
}

func (s *server) expectLoaded(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if s.metricSum(t, "tutti_model_loaded", `tutti_ensemble="`+name+`"`) != 1 {
			t.Errorf("%s is not loaded", name)
		}
	}
	if loaded := s.metricSum(t, "tutti_model_loaded"); loaded != float64(len(names)) {
		t.Errorf("%v models are loaded, and expected %q", loaded, names)
	}
}

func (r reply) expect(t *testing.T, status int, parts ...string) {
	t.Helper()
	if r.status != status {
		t.Errorf("status %d, and expected %d: %s", r.status, status, r.body)
	}
	expectParts(t, r.body, parts...)
}

const numberPorts = `
input [{name: "x" data_type: TYPE_FP32 dims: [1]}]
output [{name: "y" data_type: TYPE_FP32 dims: [1]}]
`

// pythonModel holds some MiB, and answers with an expression of x.
func pythonModel(mebibytes int, answer string) string {
	return fmt.Sprintf(`
import triton_python_backend_utils as pb
def call(name, x):
    reply = pb.InferenceRequest(model_name=name, requested_output_names=["y"], inputs=[pb.Tensor("x", x)]).exec()
    if reply.has_error():
        raise pb.TritonModelException(reply.error().message())
    return pb.get_output_tensor_by_name(reply, "y").as_numpy()
class TritonPythonModel:
    def initialize(self, args):
        self.weights = b"w" * (%d << 20)
        self.total = 0
    def add(self, x):
        self.total = self.total + x
        return self.total
    def execute(self, requests):
        inputs = [pb.get_input_tensor_by_name(r, "x").as_numpy() for r in requests]
        return [pb.InferenceResponse([pb.Tensor("y", %s)]) for x in inputs]
`, mebibytes, answer)
}

func onnxTimes(t *testing.T, factor int) string {
	t.Helper()
	data, err := os.ReadFile(testenv.ONNX(t, fmt.Sprintf(`g (float[1] x) => (float[1] y) <float k = {%d}> { y = Mul(x, k) }`, factor)))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func (s *server) infer(t *testing.T, model, parameters string) reply {
	t.Helper()
	return s.post(t, "/v2/models/"+model+"/infer",
		`{"parameters": {`+parameters+`}, "inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [3]}]}`)
}

func TestARepositoryLoadsOnDemand(t *testing.T) {
	root := writeFolder(t, map[string]string{
		"double/config.pbtxt": `backend: "onnxruntime"` + numberPorts,
		"double/1/model.onnx": onnxTimes(t, 2),
		"caller/config.pbtxt": `backend: "python"` + numberPorts +
			`model_warmup [{name: "w" batch_size: 1 inputs {key: "x" value {data_type: TYPE_FP32 dims: [1] zero_data: true}}}]`,
		"caller/1/model.py":   pythonModel(0, `call("double", x) + 1`),
		"broken/config.pbtxt": `backend: "python"` + numberPorts,
		"broken/1/model.py":   strings.Replace(pythonModel(0, "x"), "self.total = 0", `raise ImportError("no such secret")`, 1),
		"both/config.pbtxt": `platform: "ensemble"` + numberPorts + `ensemble_scheduling {step [
			{model_name: "caller" model_version: -1 input_map {key: "x" value: "x"} output_map {key: "y" value: "m"}},
			{model_name: "double" model_version: -1 input_map {key: "x" value: "m"} output_map {key: "y" value: "y"}}]}`,
	})
	s := serve(t, root, "--python", venvPython(t), "--model-control-mode", "on-demand", "--allow", "admin")
	control := func(model, action, body string) reply {
		return s.post(t, "/v2/repository/models/"+model+"/"+action, body)
	}

	s.ask(t, "GET", "/v2/models/both/ready", "").expect(t, http.StatusOK)
	s.ask(t, "GET", "/v2/models/caller", "").expect(t, http.StatusOK, `"datatype":"FP32"`)
	s.post(t, "/v2/repository/index", "").expect(t, http.StatusOK,
		`"name":"both","reason":"not loaded: it loads on demand","state":"READY"`)
	s.expectLoaded(t)

	s.infer(t, "both", "").expect(t, http.StatusOK, `"data":[14]`)
	s.post(t, "/predict/double", `{"x": 4}`).expect(t, http.StatusOK, `"y":8`)
	s.post(t, "/v2/repository/index", "").expect(t, http.StatusOK, `"name":"both","state":"READY"`)
	s.expectLoaded(t, "caller", "double")

	failed := s.infer(t, "broken", "")
	failed.expect(t, http.StatusServiceUnavailable, "did not load, and a request after 1s tries again")
	if strings.Contains(failed.body, "secret") {
		t.Errorf("a caller without the right debug sees the cause: %s", failed.body)
	}
	expectParts(t, s.log(), "no such secret")

	control("both", "unload", "").expect(t, http.StatusOK)
	s.expectLoaded(t, "caller", "double")
	control("both", "unload", `{"parameters": {"unload_dependents": true}}`).expect(t, http.StatusOK)
	s.expectLoaded(t)
	control("double", "load", "").expect(t, http.StatusOK)
	control("nothing", "load", "").expect(t, http.StatusNotFound, "unknown model")
	s.expectLoaded(t, "double")

	// A file that is replaced while its model is unloaded is checked before it serves.
	control("double", "unload", "").expect(t, http.StatusOK)
	replace(t, filepath.Join(root, "double/1/model.onnx"), onnxTimes(t, 10))
	s.infer(t, "double", "").expect(t, http.StatusServiceUnavailable, "files have changed")
	eventually(t, "the new file serves", func() bool { return strings.Contains(s.infer(t, "double", "").body, `"data":[30]`) })
}

func TestPythonModelsAreMeasuredAndEvicted(t *testing.T) {
	if _, err := os.Stat("/proc/self/status"); err != nil {
		t.Skip("a worker's memory is measured only on Linux")
	}
	files := map[string]string{
		"total/config.pbtxt": `backend: "python"` + numberPorts + `sequence_batching {max_sequence_idle_microseconds: 600000000}`,
		"total/1/model.py":   pythonModel(200, "self.add(x)"),
	}
	for name, mebibytes := range map[string]int{"a": 200, "b": 200, "huge": 800} {
		files[name+"/config.pbtxt"] = `backend: "python"` + numberPorts
		files[name+"/1/model.py"] = pythonModel(mebibytes, "x")
	}
	s := serve(t, writeFolder(t, files), "--python", venvPython(t),
		"--model-control-mode", "on-demand", "--max-memory", "900MiB", "--timeout", "1m")

	// There is room for two. The oldest has a sequence under way, so the next oldest goes.
	s.infer(t, "total", `"sequence_id": 1, "sequence_start": true`).expect(t, http.StatusOK, `"data":[3]`)
	s.infer(t, "a", "").expect(t, http.StatusOK)
	s.infer(t, "b", "").expect(t, http.StatusOK)
	eventually(t, "a is evicted", func() bool { return s.metricSum(t, "tutti_model_evictions_total", `tutti_ensemble="a"`) == 1 })
	s.infer(t, "total", `"sequence_id": 1, "sequence_end": true`).expect(t, http.StatusOK, `"data":[6]`)

	s.infer(t, "huge", "").expect(t, http.StatusRequestEntityTooLarge, "--max-memory")
	s.post(t, "/v2/repository/index", "").expect(t, http.StatusOK, `"name":"huge","reason":"the model needs`)
	s.infer(t, "a", "").expect(t, http.StatusOK)
}

func TestEnsemblesOfRealModelsLoadOnDemand(t *testing.T) {
	testdata := filepath.Join(testenv.Root(), "backends")
	config := testenv.File(t, "tutti.yaml", fmt.Sprintf(`
version: 1
ensembles:
  encode:
    cache: true
    inputs: {input_ids: "int64[-1]", attention_mask: "int64[-1]"}
    steps: [{name: model, kind: transformer, model: %q}]
    outputs: {answer: model.logits}
  write:
    inputs: {input_ids: "int64[-1]", attention_mask: "int64[-1]"}
    steps: [{name: model, kind: generate, max_new_tokens: 4, model: %q}]
    outputs: {answer: model.ids}
`, testdata+"/transformer/testdata/bert-sequence", testdata+"/generate/testdata/t5"))
	eager := serve(t, config)
	s := serve(t, config, "--model-control-mode", "on-demand", "--load-model", "write")
	s.expectLoaded(t, "write")

	ask := func(name string, id int) {
		t.Helper()
		request := fmt.Sprintf(`{"input_ids": [5, %d], "attention_mask": [1, 1]}`, id)
		s.post(t, "/predict/"+name, request).expect(t, http.StatusOK, eager.post(t, "/predict/"+name, request).body)
	}
	for id := range 3 {
		for _, name := range []string{"encode", "write"} {
			ask(name, id)
			s.post(t, "/v2/repository/models/"+name+"/unload", "").expect(t, http.StatusOK)
		}
	}
	ask("encode", 0) // from the cache
	s.expectLoaded(t)
	s.ask(t, "GET", "/console/api/status", "").expect(t, http.StatusOK, `"loads":3`, `"state":"unloaded"`)
}

func TestOnDemandSharesItsCacheEntriesWithOtherModes(t *testing.T) {
	needMiniLM(t)
	redis := testenv.Redis(t)
	config := testenv.File(t, "tutti.yaml", fmt.Sprintf(`
version: 1
cache: {redis: %q, timeout: 30s}
ensembles:
  embed:`+embedder+`
    outputs: {embedding: vector.embedding}
  triage:
    cache: true
    inputs: {text: string}
    steps:
      - {name: query, kind: ensemble, ensemble: embed}
      - {name: intent, kind: nearest, embedder: embed, labels: {billing: [I was charged twice], login: [I forgot my password]}}
    outputs: {label: intent.label}
`, redis.URL))
	serve(t, config).post(t, "/predict/triage", "a refund, please")
	eventually(t, "Redis has the row", func() bool { return redis.Client.DBSize(t.Context()).Val() == 1 })

	s := serve(t, config, "--model-control-mode", "on-demand")
	s.expectLoaded(t)
	expectParts(t, s.post(t, "/predict/triage", "a refund, please").header.Get("Cache-Status"), "hit")
	s.post(t, "/predict/triage", "reset my password").expect(t, http.StatusOK, "login")
}

func (b bucketOfModels) testOnDemand(t *testing.T) {
	model := onnxTimes(t, 2)
	changed := onnxTimes(t, 5)
	useEmptyS3Cache(t)
	b.Put(t, "demand/model.onnx", model)
	s := serve(t, "--model-control-mode", "on-demand", testenv.File(t, "tutti.yaml", fmt.Sprintf(
		`{version: 1, ensembles: {e: {inputs: {x: "fp32[1]"}, steps: [{name: m, kind: onnx, model: %q}], outputs: {y: m.y}}}}`,
		b.Ref("demand/model.onnx"))))

	s.mustPost(t, "/admin/reload")
	b.Put(t, "demand/model.onnx", changed)
	s.post(t, "/predict", `{"x": [3]}`).expect(t, http.StatusOK, "[6]")
	s.mustPost(t, "/admin/reload")
	eventually(t, "only the new model is loaded", func() bool { return s.metricSum(t, "tutti_model_loaded") == 1 })
	s.post(t, "/predict", `{"x": [3]}`).expect(t, http.StatusOK, "[15]")
}
