package e2e_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// drainingTriton returns the URL of a server that is never ready, so that a step's fallback answers.
func drainingTriton(t *testing.T) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// exampleRequest returns the body that an example's comment sends, or else a text.
func exampleRequest(t *testing.T, example string) string {
	t.Helper()
	config := string(testenv.Read(t, example))
	if strings.Contains(config, "@cat.jpg") {
		return string(testenv.Read(t, testenv.Photo(t, "chelsea.png")))
	}
	if sent := regexp.MustCompile(`curl -d '(.*)'`).FindStringSubmatch(config); sent != nil {
		return sent[1]
	}
	return "I was charged twice"
}

func TestEveryExampleServesOfflineAfterPull(t *testing.T) {
	needMiniLM(t)
	files, _ := filepath.Glob(examples + "*.yaml")
	overlays, _ := filepath.Glob(examples + "*/tutti.yaml")
	if len(files) == 0 || len(overlays) == 0 {
		t.Fatalf("the examples are %q and %q", files, overlays)
	}
	for _, name := range []string{"TRITON", "TRITON_A", "TRITON_B"} {
		t.Setenv(name, drainingTriton(t))
	}
	useSmallStaticModel(t)
	for _, example := range append(files, overlays...) {
		t.Run(strings.TrimPrefix(example, examples), func(t *testing.T) {
			request := exampleRequest(t, example)
			m := newMirror(t)
			succeed(t, "", "pull", example)
			m.goOffline()
			want := http.StatusOK
			if filepath.Base(example) == "tf-example.yaml" { // its one model is on Triton
				want = http.StatusServiceUnavailable
			}
			if got := serve(t, example).post(t, "/predict", request); got.status != want {
				t.Errorf("got %d, want %d: %s", got.status, want, got.body)
			}
		})
	}
}

// shard splits the model.safetensors of a folder in two, as save_pretrained does with a large model.
const shard = `import json, pathlib, struct, sys
folder = pathlib.Path(sys.argv[1])
whole = (folder / "model.safetensors").read_bytes()
(folder / "model.safetensors").unlink()
start = 8 + struct.unpack("<Q", whole[:8])[0]
tensors = [item for item in json.loads(whole[8:start]).items() if item[0] != "__metadata__"]
weight_map = {}
for part in (1, 2):
    file, header, data = f"model-0000{part}-of-00002.safetensors", {}, b""
    for name, tensor in tensors[part - 1::2]:
        begin, end = tensor["data_offsets"]
        header[name] = tensor | {"data_offsets": [len(data), len(data) + end - begin]}
        data += whole[start + begin:start + end]
        weight_map[name] = file
    text = json.dumps(header).encode()
    (folder / file).write_bytes(struct.pack("<Q", len(text)) + text + data)
(folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))`

const (
	externalize = `import sys, numpy, onnx
model = onnx.load(sys.argv[1])
model.graph.initializer.append(onnx.numpy_helper.from_array(2 * numpy.arange(1000, dtype="float32"), "table"))
onnx.save(model, sys.argv[1], save_as_external_data=True, location="weights.bin")`

	shouter = `import numpy as np, triton_python_backend_utils as pb
class TritonPythonModel:
    def execute(self, requests):
        texts = (pb.get_input_tensor_by_name(request, "text").as_numpy()[0].decode() for request in requests)
        return [pb.InferenceResponse([pb.Tensor("loud", np.array([text.upper()], object))]) for text in texts]
`
)

// tinyModels returns a mirror with a small model of each form. doubler looks up twice its input in external weights.
func tinyModels(t *testing.T) *mirror {
	t.Helper()
	m := newMirror(t)
	for _, name := range []string{"bert", "sharded-bert"} {
		m.copy(name, "../backends/transformer/testdata/bert-token", "config.json", "model.safetensors")
		m.put(name+"/vocab.txt", []byte("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nhello\nworld\n"))
	}
	m.copy("sharded-t5", "../backends/generate/testdata/t5", "config.json", "generation_config.json", "model.safetensors")
	for _, name := range []string{"sharded-bert", "sharded-t5"} {
		testenv.Python(t, nil, "-c", shard, filepath.Join(m.acme, name))
	}
	doubler := testenv.ONNX(t, "g (int64[N] i) => (float[N] y) { y = Gather(table, i) }")
	testenv.Python(t, nil, "-c", externalize, doubler)
	m.copy("doubler/onnx", filepath.Dir(doubler), "model.onnx", "weights.bin")
	m.put("extras/tags.txt", []byte("O\nB-PER\nI-PER\n"))
	for _, name := range []string{"classes.txt", "ssd.txt", "yolo.txt"} {
		m.put("extras/"+name, []byte("cat\ndog\n"))
	}
	m.put("extras/prices.json", []byte(`{"tea": 3}`))
	m.put("extras/shout.py", []byte(shouter))
	return m
}

const (
	doublerModel = "hf://acme/doubler/onnx/model.onnx"

	everyKindWithFiles = `version: 1
triton: {gpu: {servers: ["${TRITON}"]}}
ensembles:
  transformer:
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "hf://acme/sharded-bert"}
      - {name: model, kind: transformer, model: "hf://models/acme/sharded-bert"}
      - {name: found, kind: entities, labels: "hf://acme/extras/tags.txt"}
    outputs: {entities: found.entities}
  windows:
    inputs: {text: string}
    steps:
      - {name: window, kind: windows, tokenizer: "hf://acme/bert", max_length: 8, overlap: 1}
      - {name: back, kind: detokenize, tokenizer: "hf://acme/bert/vocab.txt", inputs: {ids: window.input_ids}}
      - {name: all, kind: gather, inputs: {text: back.text}}
    outputs: {texts: all.text}
  generate:
    inputs: {input_ids: "int64[-1]"}
    steps: [{name: model, kind: generate, model: "hf://acme/sharded-t5", max_new_tokens: 2}]
    outputs: {ids: model.ids}
  onnx:
    inputs: {i: int64}
    steps: [{name: model, kind: onnx, model: "` + doublerModel + `"}]
    outputs: {y: model.y}
  fallback:
    inputs: {i: int64}
    steps:
      - {name: model, kind: triton, pool: gpu, model: doubler, fallback: {onnx: "hf://acme/doubler@` + otherCommit + `/onnx/model.onnx"}}
    outputs: {y: model.y}
  classify:
    inputs: {logits: "fp32[2]"}
    steps: [{name: best, kind: classify, labels: "hf://acme/extras/classes.txt"}]
    outputs: {label: best.label}
  ssd:
    inputs: {detection_boxes: "fp32[-1,4]", detection_scores: "fp32[-1]", detection_classes: "fp32[-1]", size: "int64[2]"}
    steps: [{name: found, kind: ssd_boxes, labels: "hf://acme/extras/ssd.txt"}]
    outputs: {labels: found.labels}
  yolo:
    inputs: {output0: "fp32[-1,7]", size: "int64[2]"}
    steps: [{name: found, kind: yolo_boxes, layout: v5, width: 1, height: 1, labels: "hf://acme/extras/yolo.txt"}]
    outputs: {labels: found.labels}
  lookup:
    inputs: {input: string}
    steps: [{name: price, kind: lookup, file: "hf://acme/extras/prices.json"}]
    outputs: {price: price.output}
  python:
    inputs: {text: string}
    steps:
      - name: py
        kind: python
        model: hf://acme/extras/shout.py
        interpreter: "${PYTHON}"
        inputs: {text: text}
        output_types: {loud: string}
    outputs: {loud: py.loud}
`
	// otherCommit keeps the fallback from finding files that another step has pulled.
	otherCommit = "2222222222222222222222222222222222222222"
)

func TestEveryKindWithFilesServesOfflineAfterPull(t *testing.T) {
	t.Setenv("TRITON", drainingTriton(t))
	t.Setenv("PYTHON", venvPython(t))
	m := tinyModels(t)
	config := testenv.File(t, "c.yaml", everyKindWithFiles)
	expectParts(t, succeed(t, "", "pull", config),
		"sharded-bert/snapshots/"+mirrorCommit+"/model-00002-of-00002.safetensors",
		"sharded-t5/snapshots/"+mirrorCommit+"/model-00002-of-00002.safetensors",
		mirrorCommit+"/onnx/weights.bin",
		otherCommit+"/onnx/weights.bin",
	)
	m.goOffline()
	s := serve(t, config)
	for _, c := range []struct{ ensemble, request, want string }{
		{"transformer", `{"text": "hello world"}`, `"entities":[`},
		{"windows", `{"text": "hello world"}`, `"texts":["hello world"]`},
		{"generate", `{"input_ids": [5, 1]}`, `"ids":[`},
		{"onnx", `{"i": 21}`, `"y":42`},
		{"fallback", `{"i": 21}`, `"y":42`},
		{"classify", `{"logits": [0, 1]}`, `"label":"dog"`},
		{"ssd", `{"detection_boxes": [[0, 0, 1, 1]], "detection_scores": [1], "detection_classes": [2], "size": [9, 9]}`,
			`"labels":["dog"]`},
		{"yolo", `{"output0": [[0.5, 0.5, 1, 1, 1, 0, 1]], "size": [9, 9]}`, `"labels":["dog"]`},
		{"lookup", `{"input": "tea"}`, `"price":3`},
		{"python", `{"text": "hello"}`, `"loud":"HELLO"`},
	} {
		expectParts(t, s.post(t, "/predict/"+c.ensemble, c.request).body, c.want)
	}
}

func konduitFile(t *testing.T, modelURI string) string {
	t.Helper()
	return testenv.File(t, "konduit.json", `{"pipeline": {"steps": [{"@type": "ONNX", "modelUri": "`+modelURI+`"}]}}`)
}

func TestAKonduitFileServesOfflineAfterPull(t *testing.T) {
	m := tinyModels(t)
	config := konduitFile(t, doublerModel)
	succeed(t, "", "pull", config)
	m.goOffline()
	got := serve(t, config).ask(t, http.MethodPost, "/predict", `{"i": [21]}`, "Content-Type", "application/json")
	if got.status != http.StatusOK || !strings.Contains(got.body, `"y"`) {
		t.Errorf("got %d: %s", got.status, got.body)
	}
}

// overlay returns a tutti file that runs the one model of a Triton repository from the hub.
func overlay(t *testing.T, model string) string {
	t.Helper()
	config := testenv.File(t, "tutti.yaml", `{version: 1, repository: {path: models, models: {m: {kind: onnx, model: "`+model+`"}}}}`)
	folder := filepath.Join(filepath.Dir(config), "models", "m")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	replace(t, filepath.Join(folder, "config.pbtxt"), `platform: "tensorrt_plan" max_batch_size: 0
input {name: "i" data_type: TYPE_INT64 dims: -1} output {name: "y" data_type: TYPE_FP32 dims: -1}`)
	return config
}

func oneStep(t *testing.T, kind, model string) string {
	t.Helper()
	input := "input_ids: 'int64[-1]', attention_mask: 'int64[-1]'"
	output := "logits"
	switch kind {
	case "generate":
		output = "ids"
	case "onnx":
		input = "i: int64"
		output = "y"
	}
	return testenv.File(t, "c.yaml", `{version: 1, ensembles: {e: {inputs: {`+input+`},
  steps: [{name: m, kind: `+kind+`, model: "`+model+`"}], outputs: {out: m.`+output+`}}}}`)
}

func TestPullAndDoctorNoticeMissingWeights(t *testing.T) {
	m := tinyModels(t)
	const lastShard = "model-00002-of-00002.safetensors"
	for _, name := range []string{"bert/model.safetensors", "sharded-t5/" + lastShard, "doubler/onnx/weights.bin"} {
		if err := os.Remove(filepath.Join(m.acme, name)); err != nil {
			t.Fatal(err)
		}
	}
	for config, missing := range map[string]string{
		oneStep(t, "transformer", "hf://acme/bert"):              "model.safetensors",
		oneStep(t, "transformer", filepath.Join(m.acme, "bert")): "model.safetensors",
		oneStep(t, "generate", "hf://acme/sharded-t5"):           lastShard,
		oneStep(t, "onnx", doublerModel):                         "weights.bin",
		konduitFile(t, doublerModel):                             "weights.bin",
		overlay(t, doublerModel):                                 "weights.bin",
		overlay(t, "hf://acme/doubler/absent.onnx"):              "absent.onnx",
	} {
		for _, command := range []string{"doctor", "pull"} {
			if got := tutti(t, "", command, config); got.code != 1 || !strings.Contains(got.stdout+got.stderr, missing) {
				t.Errorf("without %s, %s exited with %d:\n%s%s", missing, command, got.code, got.stdout, got.stderr)
			}
		}
	}

	m.put("bert/model.safetensors", []byte("version https://git-lfs.github.com/spec/v1\n"))
	expectParts(t, tutti(t, "", "doctor", oneStep(t, "transformer", filepath.Join(m.acme, "bert"))).stdout, "FAIL  weights", "git lfs pull")
}

func TestDoctorSaysWhetherWeightsArePulled(t *testing.T) {
	tinyModels(t)
	for _, config := range []string{oneStep(t, "transformer", "hf://acme/bert"), oneStep(t, "onnx", doublerModel)} {
		t.Setenv("HF_HUB_OFFLINE", "")
		expectParts(t, succeed(t, "", "doctor", config), "ok    weights", "not on this machine: tutti pull")

		t.Setenv("HF_HUB_OFFLINE", "1")
		got := tutti(t, "", "doctor", config)
		if got.code != 1 {
			t.Errorf("offline and without weights, doctor exited with %d", got.code)
		}
		expectParts(t, got.stdout, "FAIL", "not in the cache")

		t.Setenv("HF_HUB_OFFLINE", "")
		succeed(t, "", "pull", config)
		t.Setenv("HF_HUB_OFFLINE", "1")
		expectParts(t, succeed(t, "", "doctor", config), "is on this machine")
	}
}

// The jvm step declares its types, and tutti reads a SavedModel itself, so pull needs neither framework.
func TestPullGetsTheFilesOfFrameworks(t *testing.T) {
	m := newMirror(t)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("TUTTI_CLASSPATH", "")
	m.put("models/net.zip", []byte("a network"))
	config := testenv.File(t, "c.yaml", `{version: 1, ensembles: {e: {inputs: {x: "fp32[1]"}, outputs: {y: m.y},
  steps: [{name: m, kind: jvm, model: "hf://acme/models/net.zip", input_types: {x: "fp32[1]"}, output_types: {y: "fp32[1]"}}]}}}`)
	expectParts(t, succeed(t, "", "pull", config), mirrorCommit+"/net.zip")

	m.copy("saved", "frameworks/testdata/saved", "saved_model.pb")
	m.put("saved/variables/variables.index", []byte("an index"))
	m.put("saved/variables/variables.data-00000-of-00001", []byte("weights"))
	got := tutti(t, "", "pull", oneStep(t, "tensorflow", "hf://acme/saved/saved_model.pb"))
	if got.code != 1 || !strings.Contains(got.stderr, "lacks its weights") {
		t.Errorf("for a SavedModel that cannot be pulled whole, pull exited with %d:\n%s", got.code, got.stderr)
	}
}
