//go:build unix

package worker_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

// each is a model that answers a request with what its method answer returns for the text.
const each = `
def reply(value):
    return pb.InferenceResponse([pb.Tensor("out", np.array([value], object))])

def text_of(request):
    return pb.get_input_tensor_by_name(request, "text").as_numpy().flat[0].decode()

def touch(path):
    open(path, "w").close()

def await_file(path):
    while not os.path.exists(path):
        time.sleep(0.005)

class TritonPythonModel:
    def execute(self, requests):
        self.batch = requests
        return [reply(self.answer(request, *text_of(request).split())) for request in requests]
`

func TestKind(t *testing.T) {
	file := model(t, `
class TritonPythonModel:
    def initialize(self, args):
        self.suffix = json.loads(args["model_config"])["parameters"]["suffix"]["string_value"].encode()

    def execute(self, requests):
        return [self.answer(*(tensor.as_numpy() for tensor in request.inputs())) for request in requests]

    def answer(self, text, numbers):
        if b"bad" in text:
            return pb.InferenceResponse(error=pb.TritonError("a bad word", pb.TritonError.INVALID_ARG))
        return pb.InferenceResponse([pb.Tensor("loud", text + self.suffix), pb.Tensor("sums", numbers.cumsum(-1))])
`)
	for _, keys := range []string{"instances: 2", "max_batch_size: 4"} {
		t.Run(keys, func(t *testing.T) {
			t.Chdir(filepath.Dir(file))
			dagtest.Run(t, dagtest.Case{
				Config: `
version: 1
ensembles:
  main:
    inputs: {text: string, list: "int32[-1]"}
    outputs: {loud: py.loud, sums: py.sums}
    steps:
      - ` + step(t, ".", keys+`, input_types: {text: string}, inputs: {numbers: list}, parameters: {suffix: "!"},
          output_types: {loud: string, sums: "int32[-1]"}`),
				Rows: []dagtest.Example{
					{In: `{"text": "é", "list": [1, 2]}`, Out: `{"loud": "é!", "sums": [1, 3]}`},
					{In: `{"text": "bad", "list": [0, 0]}`, Err: "a bad word"},
					{In: `{"text": "", "list": [5, 5]}`, Out: `{"loud": "!", "sums": [5, 10]}`},
					{In: `{"text": "b", "list": [1, 2, 3]}`, Out: `{"loud": "b!", "sums": [1, 3, 6]}`},
				},
			}, worker.Kind)
		})
	}
}

func TestFaultsOfAConfig(t *testing.T) {
	file := model(t, each)
	for keys, want := range map[string]string{
		`output_types: {out: text}`:                        `output_types: "out"`,
		`output_types: {}`:                                 "at least one output",
		`output_types: {out: string}, optional: [txt]`:     `"txt" is in neither`,
		`output_types: {out: string}, max_queue_delay: 1s`: "without max_batch_size",
	} {
		_, err := dagtest.Load(t, config(t, file, keys), worker.Kind)
		dagtest.ExpectError(t, err, "test.yaml:7", want)
	}
	const keys = "output_types: {out: string}"
	for path, want := range map[string]string{
		file + "x":                           "no such file",
		t.TempDir():                          "the folder of its version",
		testenv.File(t, "model.onnx", "abc"): "expected a .py file",
	} {
		_, err := dagtest.Load(t, config(t, path, keys), worker.Kind)
		dagtest.ExpectError(t, err, want)
	}
	for interpreter, want := range map[string]string{
		"no-such-python": `"no-such-python" is not there`,
		"./no/python":    "no such file",
		t.TempDir():      "no Python environment",
		"false":          "exit status 1",
	} {
		_, err := dagtest.Load(t, strings.Replace(config(t, file, keys), environment(t, ".venv"), interpreter, 1), worker.Kind)
		dagtest.ExpectError(t, err, want)
	}
}

func TestAModelThatDoesNotLoadSaysWhy(t *testing.T) {
	initialize := each + "    def initialize(self, args):\n        "
	for _, c := range []struct {
		source, keys string
		want         []string
	}{
		{"def (", "", []string{"SyntaxError", "line 4"}},
		{"import not_installed", "", []string{"No module named 'not_installed'", "install it for", ".venv"}},
		{"class Model: pass", "", []string{"no class TritonPythonModel"}},
		{initialize + "1 / 0", "instances: 2", []string{"ZeroDivisionError", "in initialize"}},
		{initialize + "os._exit(3)", "", []string{"exit status 3"}},
		{initialize + "time.sleep(3600)", "start_timeout: 200ms", []string{"start_timeout of 200ms"}},
	} {
		_, err := dagtest.Load(t, config(t, model(t, c.source), "output_types: {out: string}, "+c.keys), worker.Kind)
		dagtest.ExpectError(t, err, c.want...)
	}
}

func TestEveryTypeCrossesUnchanged(t *testing.T) {
	values := []tensor.Tensor{
		tensor.Vector([]string{"a", "", "\x00\xff\x00", strings.Repeat("long", 1<<18)}).As(tensor.Bytes), tensor.Zeros(tensor.Bytes, 2, 0),
		tensor.Vector([]bool{true, false}), tensor.Zeros(tensor.FP32, 0, 6),
	}
	raw := bytes.Repeat([]byte{1, 2, 3, 0xff, 0x7f, 0x80, 0, 9}, 3<<15)
	for dtype := tensor.Uint8; dtype <= tensor.FP64; dtype++ {
		for _, size := range []int{24, len(raw)} {
			values = append(values, must(tensor.FromRaw(dtype, raw[:size], 3, size/3/dtype.Size())))
		}
	}
	for _, venv := range []string{".venv", ".venv-triton"} {
		m := inRepository(t, `
class TritonPythonModel:
    def execute(self, requests):
        given = requests[0].inputs()[0]
        if given.triton_dtype() == 13:
            return [pb.InferenceResponse([pb.Tensor("out", given.as_numpy())])]
        return [pb.InferenceResponse([pb.Tensor.from_dlpack("out", pb.Tensor.from_dlpack("again", given).to_dlpack())])]
`, "max_batch_size: 2")
		m.Interpreter = environment(t, venv)
		m.Inputs[0].Type = tensor.AnyShape(tensor.Any)
		m.Outputs[0].Type = tensor.AnyShape(tensor.Any)
		site := &dag.Site{Files: anywhere}
		s := must(must(m.Check(t.Context(), site)).Open(t.Context()))
		for _, value := range values {
			row := dag.Row{Values: []tensor.Tensor{value}}
			rows, err := s.Run(t.Context(), &dag.Request{Rows: []dag.Row{row, row, row}, Outputs: []bool{true}})
			if err != nil || !rows[0].Values[0].Equal(value) || !rows[1].Values[0].Equal(value) || !rows[2].Values[0].Equal(value) {
				t.Errorf("%s: %s came back as %v, %v", venv, value, rows, err)
			}
		}
		_ = s.(interface{ Close() error }).Close()
	}
}

func TestOutputsAreHeldToTheirTypes(t *testing.T) {
	plan := open(t, `
def on_gpu():
    import ctypes
    capsule, get = np.zeros(1).__dlpack__(), ctypes.pythonapi.PyCapsule_GetPointer
    get.restype, get.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
    ctypes.c_int32.from_address(get(capsule, b"dltensor") + 8).value = 2
    pb.Tensor.from_dlpack("out", capsule)

def give(name="out", **tensors):
    return [pb.InferenceResponse([pb.Tensor(name, np.array(value)) for name, value in tensors.items()])]

class TritonPythonModel:
    def execute(self, requests):
        return eval(requests[0].inputs()[0].as_numpy().flat[0])
`, `max_batch_size: 2, output_types: {out: "int32[2]", doc: json}`)
	ask := func(code string, rows int) string {
		return `{"text": [` + strings.Repeat(fmt.Sprintf(",%q", code), rows)[1:] + "]}"
	}
	dagtest.Expect(t, plan, ask("give(out=[[1, 2], [3, 4]])", 2), `{"out": [[1, 2], [3, 4]]}`)
	dagtest.Expect(t, plan, ask("give(out=np.array([[1, 2], [3, 4]]).T)", 2), `{"out": [[1, 3], [2, 4]]}`)
	dagtest.Expect(t, plan, ask("give(out=[[[1], [2]], [[3], [4]]])", 2), `{"out": [[1, 2], [3, 4]]}`)
	dagtest.Expect(t, plan, ask("give(out=[1, 2])", 1), `{"out": [[1, 2]]}`)
	dagtest.Expect(t, plan, ask("give(out=[3.0, -0.0])", 1), `{"out": [[3, 0]]}`)
	dagtest.Expect(t, plan, ask("give(out=[.5, 1.5])", 1), `{"out": [[0.5, 1.5]]}`)
	dagtest.Expect(t, plan, ask("give(out=[2**40, 1])", 1), `{"out": [[1099511627776, 1]]}`)
	dagtest.Expect(t, plan, ask("give(doc=['{}'])", 1), `{"out": [null]}`)
	for code, want := range map[string]string{
		"give(out=[[1, 2]])":                     "expected a first axis of 2",
		"give(out=[1, 2])":                       "expected int32[2] for each of 2 rows, but got int64[2]",
		"give(out=[[b'a', b'b'], [b'c', b'd']])": `output "out"`,
		"give(OUT=[1])":                          `["OUT"], and output_types has none`,
		"give() * 2":                             "2 responses for 1 requests",
		"tuple(give())":                          "must return a list",
		"[1]":                                    "int for an InferenceResponse",
		"None":                                   "without a final response",
		"on_gpu()":                               "is in GPU memory",
		"pb.unload_model('main')":                "only in initialize or a warm-up",
		"requests[0].set_release_flags(2)":       "does not reschedule",
		"pb.Tensor('out', np.zeros(1, complex))": "complex128",
	} {
		_, err := dagtest.Ask(t, plan, ask(code, 2))
		expectFailure(t, err, dag.Internal, want)
	}
}

func TestAPackedEnvironmentIsUsed(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	pack := func(name string) *worker.Model {
		m := inRepository(t, each+"    def answer(self, _, name):\n        return os.environ[name]",
			`parameters {key: "EXECUTION_ENV_PATH" value {string_value: "$$TRITON_MODEL_DIRECTORY/env.tar.gz"}}`)
		script := fmt.Sprintf("#!/bin/sh\nPACKED=yes exec %s/bin/python \"$@\"\n", m.Interpreter)
		var packed bytes.Buffer
		zip := gzip.NewWriter(&packed)
		archive := tar.NewWriter(zip)
		_ = archive.WriteHeader(&tar.Header{Name: "bin/python", Typeflag: tar.TypeSymlink, Linkname: "python3.11"})
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(script))})
		_, _ = archive.Write([]byte(script))
		_ = archive.Close()
		_ = zip.Close()
		if err := os.WriteFile(m.Dir+"/env.tar.gz", packed.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
		m.Interpreter = ""
		return m
	}
	expect(t, must(must(load(t, pack("bin/python3.11"))).Plan("main")), "PACKED", "yes")
	_, err := load(t, pack("../outside"))
	dagtest.ExpectError(t, err, "EXECUTION_ENV_PATH", "escapes")
}

func TestAModelsFilesAreTracked(t *testing.T) {
	m := inRepository(t, each, "")
	touch(t, m.Dir, "1/lib/util.py", "weights.bin", "2/model.py", "1/__pycache__/model.pyc")
	got := strings.ReplaceAll(fmt.Sprint(must(load(t, m)).Files()), m.Dir+"/", "")
	if want := "[1/lib/util.py 1/model.py weights.bin]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
