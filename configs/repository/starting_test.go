//go:build unix

package repository_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/repository"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	onCPU  = " instance_group { kind: KIND_CPU }"
	warmUp = ` model_warmup { name: "w" batch_size: 1 inputs { key: "x" value { data_type: TYPE_FP32 dims: 2 zero_data: true } } }`
	// asking has the config of a model that asker makes.
	asking = `backend: "python" <input x FP32 [2]> <output seen STRING [1]>`
)

// asker returns a model that evaluates some expressions in initialize, and some in its first execution.
// It answers with what they gave, or with the type of their exception.
func asker(starting, first string) string {
	return `import json, os
import numpy as np
import c_python_backend_utils as c
import triton_python_backend_utils as pb

ready = lambda *args: pb.is_model_ready(*args)
load = lambda *args: pb.load_model(*args)
unload = lambda *args: pb.unload_model(*args)

def call(name):
    inputs = [c.Tensor("x", np.array([[1, 2]], "f4"))]
    response = c.InferenceRequest(model_name=name, inputs=inputs, requested_output_names=["y"]).exec()
    return "error" if response.has_error() else response.output_tensors()[0].as_numpy().tolist()

def config(size):
    tensor = {"data_type": "TYPE_FP32", "dims": [size]}
    return json.dumps({
        "backend": "python", "max_batch_size": 8, "instance_group": [{"kind": "KIND_CPU"}],
        "input": [{"name": "x", **tensor}], "output": [{"name": "y", **tensor}],
    })

def each(expressions):
    for expression in filter(None, expressions.split(";")):
        try:
            yield eval(expression)
        except Exception as error:
            yield type(error).__name__

class TritonPythonModel:
    def initialize(self, args):
        self.seen = list(each("""` + starting + `"""))
        self.first = """` + first + `"""

    def execute(self, requests: list[c.InferenceRequest]):
        if requests[0].inputs()[0].as_numpy()[0] < 0:
            os._exit(1)
        self.seen += each(self.first)
        self.first = ""
        return [pb.InferenceResponse([pb.Tensor("seen", np.array([json.dumps(self.seen)], object))]) for _ in requests]
`
}

func seenBy(t *testing.T, m *repository.Model) string {
	t.Helper()
	outputs, err := infer(t, m, tensor.Vector([]float32{1, 2}))
	if err != nil {
		t.Fatal(err)
	}
	return tensor.Values[string](outputs[0])[0]
}

func realTriton(t *testing.T, dir string, models ...string) *client.Client {
	t.Helper()
	triton, err := client.New(testenv.Triton(t, dir, testenv.Load(models...)...).URLs()["grpc"], client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = triton.Close() })
	return triton
}

func explicit(t *testing.T, dir string, models ...string) *configs.Config {
	t.Helper()
	return opened(t)(configs.Load(t.Context(), dir, options(configs.RepositoryOptions{ModelControl: "explicit", LoadModels: models})))
}

func TestAStartingModelGetsWhatItGetsOnTriton(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	const starting = `ready("inner"); ready("inner", "2"); ready("cold"); ready("ask"); ready("nope"); call("inner");
load("inner"); load("nope"); load("broken"); load("cold"); ready("cold"); unload("spare"); ready("spare"); unload("nope");
load("changed", config(2)); load("given", config(2), {"file:1/model.py": open(pb.get_model_dir() + "/given.py", "rb").read()});
[name for name in "InferenceResponseSender InferenceTrace MemoryType Metric MetricKind ResponseIterator COUNTER".split()
 if not hasattr(c, name)]`
	const warming = `call("inner"); call("cold"); call("changed"); call("given"); call("ask"); load("late"); call("late")`
	repository := files{
		"ask/config.pbtxt": asking + onCPU + warmUp, "ask/1/model.py": asker(starting, warming),
		"ask/1/given.py":      python(t, `return {"y": x * 5}`),
		"broken/config.pbtxt": plain + onCPU, "broken/1/model.py": "raise ValueError",
		"changed/config.pbtxt": strings.ReplaceAll(plain, "[2]", "[3]") + onCPU, "changed/1/model.py": python(t, `return {"y": x * 4}`),
	}
	for _, name := range []string{"inner", "cold", "spare", "late"} {
		repository[name+"/config.pbtxt"] = plain + onCPU
		repository[name+"/1/model.py"] = python(t, `return {"y": x * 2}`)
	}
	dir := repository.write(t, t.TempDir())
	const want = `[true, false, false, false, false, "TritonModelException", ` +
		`null, "TritonModelException", "TritonModelException", null, true, null, false, null, null, null, [], ` +
		`[[2.0, 4.0]], [[2.0, 4.0]], [[4.0, 8.0]], [[5.0, 10.0]], "error", null, [[2.0, 4.0]]]`

	t.Run("tutti", func(t *testing.T) {
		config := opened(t)(explicit(t, dir, "inner", "spare").LoadModel(t.Context(), "ask"))
		if got := seenBy(t, config.Model("ask", "")); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
		const index = "ask/1 broken/1! changed/1 cold/1 given/1 inner/1 late/1 spare/1!"
		expectIndex(t, config, index)
		expectIndex(t, opened(t)(config.Reload(t.Context())), index)
	})
	t.Run("Triton", func(t *testing.T) {
		// Triton 2.51 now and then aborts if one Python model starts just as another is unloaded.
		var triton *client.Client
		var err error
		for range 5 {
			triton = realTriton(t, dir, "inner", "spare")
			err = triton.Load(t.Context(), "ask", client.Override{})
			if kserve.CodeOf(err) != kserve.Unreachable {
				break
			}
		}
		if err != nil {
			t.Fatal(err)
		}
		inputs := []kserve.Tensor{{Name: "x", Value: tensor.Vector([]float32{1, 2})}}
		response, err := triton.Infer(t.Context(), &kserve.Request{Model: "ask", Inputs: inputs})
		if err != nil {
			t.Fatal(err)
		}
		if got := tensor.Values[string](response.Output("seen"))[0]; got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	})
}

func TestAModelFindsThoseThatComeAfterIt(t *testing.T) {
	config := open(t, files{
		"a/config.pbtxt": asking + warmUp + " instance_group { count: 2 }",
		"a/1/model.py":   asker(`ready("b"); ready("broken"); ready("loop"); load("b"); unload("b")`, `call("e")`),
		"b/1/model.onnx": times(t, 2), "z/1/model.onnx": times(t, 3),
		"broken/config.pbtxt": plain, "broken/1/model.py": "raise ValueError",
		"e/config.pbtxt":    "max_batch_size: 4 <input x FP32 [2]> <output y FP32 [2]>" + ensemble("b x<x y>t", "z x<t y>y"),
		"loop/config.pbtxt": "<input x FP32 [2]> <output seen STRING [1]>" + ensemble("a x<x seen>seen"),
	}.write(t, t.TempDir()))
	const want = `[true, false, false, null, "TritonModelException", [[6.0, 12.0]]]`
	if got := seenBy(t, config.Model("a", "")); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	expectIndex(t, config, "a/1 b/1 broken/1! e/1 loop/1 z/1")
}

func TestAWorkerThatIsStartedAgainHearsWhatTheFirstDid(t *testing.T) {
	config := explicit(t, files{
		"a/config.pbtxt": asking, "a/1/model.py": asker(`load("b"); ready("b"); ready("c")`, `call("b")`),
		"b/1/model.onnx": times(t, 2), "c/1/model.onnx": times(t, 2),
	}.write(t, t.TempDir()), "a")
	_, err := infer(t, config.Model("a", ""), tensor.Vector([]float32{-1, 0}))
	dagtest.ExpectError(t, err, "started again")
	if got, want := seenBy(t, config.Model("a", "")), "[null, true, false, [[2.0, 4.0]]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestLoadingAndUnloadingComeToAnEnd(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	config := explicit(t, files{
		"a/config.pbtxt": plain, "b/1/model.onnx": times(t, 2),
		"a/1/model.py":   "import triton_python_backend_utils as pb\npb.load_model('b')\npb.unload_model('b')\nraise ValueError",
		"c/config.pbtxt": asking,
		"c/1/model.py":   asker(`load("../x", config(2), {"file:1/m": b""}); load("x", config(2), {"file:../m": b""})`, ""),
	}.write(t, t.TempDir()), "c")
	if got := seenBy(t, config.Model("c", "")); got != `["TritonModelException", "TritonModelException"]` {
		t.Errorf("files outside the model's folder: %s", got)
	}
	next, err := config.LoadModel(t.Context(), "a")
	if err != nil {
		t.Fatal(err)
	}
	dagtest.ExpectError(t, errors.Join(dag.Reveal(next.OpenAll(t.Context())), next.Close()), `model "a" did not load`)
}
