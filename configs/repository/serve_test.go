package repository_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/repository"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/tensor"
)

const pairConfig = "max_batch_size: 8 <input x FP32 [2]> <output y FP32 [2]>\n"

func TestONNXModels(t *testing.T) {
	// Its answer shows which rows shared a call.
	centre := graph(t, `g (float[N,2] x) => (float[N,2] y) { a = Constant <value_ints = [0]> () m = ReduceMean(x, a) y = Sub(x, m) }`)
	config := open(t, files{
		"auto/1/model.onnx":   times(t, 2),
		"merged/1/model.onnx": times(t, 2),
		"merged/config.pbtxt": pairConfig + "dynamic_batching { default_queue_policy { max_queue_size: 2 } } " +
			"instance_group { kind: KIND_GPU gpus: 1 }",
		"whole/1/model.onnx/model.onnx": times(t, 2),
		"whole/config.pbtxt":            `platform: "onnxruntime_onnx" <input x FP32 [-1,2]>`,
		"centre/1/c.onnx":               centre,
		"centre/config.pbtxt":           pairConfig + `default_model_filename: "c.onnx"`,
		"reshaped/1/model.onnx":         times(t, 2),
		"reshaped/config.pbtxt": "max_batch_size: 8 <input x FP32 [2,1] reshape { shape: 2 }> " +
			"<output y FP32 [1,2] reshape { shape: 2 }>",
		"scalars/1/model.onnx": graph(t, `g (float[N] x) => (float[N] y) { y = Neg(x) }`),
		"scalar/1/model.onnx":  graph(t, `g (float x) => (float y) { y = Neg(x) }`),
	}.write(t, t.TempDir()))
	for _, name := range []string{"auto", "merged", "whole"} {
		expect(t, config.Model(name, ""), pairs(1, 2, 3, 4), pairs(2, 4, 6, 8))
	}
	expect(t, config.Model("centre", ""), pairs(1, 2, 3, 6), pairs(-1, -2, 1, 2))
	expect(t, config.Model("reshaped", ""), tensor.New([]float32{1, 2, 3, 4}, 2, 2, 1), tensor.New([]float32{2, 4, 6, 8}, 2, 1, 2))
	expect(t, config.Model("scalars", ""), tensor.New([]float32{1, 2}, 2, 1), tensor.New([]float32{-1, -2}, 2, 1))
	expect(t, config.Model("scalar", ""), tensor.Vector([]float32{1}), tensor.Vector([]float32{-1}))

	auto := config.Model("auto", "")
	if c := auto.Config; c.GetMaxBatchSize() != 4 || c.GetDynamicBatching() == nil || c.GetPlatform() != "onnxruntime_onnx" {
		t.Errorf("the completed config is %v", c)
	}
	_, err := infer(t, auto, tensor.Zeros(tensor.FP32, 5, 2))
	dagtest.ExpectError(t, err, "the batch has 5 rows", "from 1 to 4")
	predict(t, config, "auto", `{"x": [[1,1],[2,2],[3,3],[4,4],[5,5]]}`, `{"y": [[2,2],[4,4],[6,6],[8,8],[10,10]]}`)
	predict(t, config, "scalars", `{"x": [1, 2]}`, `{"y": [-1, -2]}`)
	predict(t, config, "whole", `{"x": [[1, 2]]}`, `{"y": [[2, 4]]}`)
	if totals := auto.Totals(); totals.Rows != 7 || totals.Failures != 1 {
		t.Errorf("the totals are %+v", totals)
	}
}

func TestVersions(t *testing.T) {
	all := files{
		"latest/config.pbtxt": "", "all/config.pbtxt": "version_policy { all {} }",
		"some/config.pbtxt":   "version_policy { specific { versions: [2, 5] } }",
		"pinned/config.pbtxt": outer + ensemble("all@2 x<a y>c", "all x<c y>b"),
	}
	for _, name := range []string{"latest", "all", "some"} {
		all[name+"/config.pbtxt"] += " " + pairConfig
		all[name+"/2/model.onnx"] = times(t, 2)
		all[name+"/10/model.onnx"] = times(t, 3)
		all[name+"/011/"] = ""
		all[name+"/12_old/"] = ""
	}
	config := open(t, all.write(t, t.TempDir()))
	expectIndex(t, config, "all/2 all/10 latest/10 pinned/1 some/2")
	expect(t, config.Model("all", ""), pairs(1, 2), pairs(3, 6))
	expect(t, config.Model("all", "2"), pairs(1, 2), pairs(2, 4))
	predict(t, config, "", `{"a": [1, 2]}`, `{"b": [6, 12]}`)
}

func TestAModelThatFailsLeavesTheOthersServing(t *testing.T) {
	config := open(t, files{
		"good/1/model.onnx": times(t, 2), "syntax/config.pbtxt": "\n}", "garbage/1/model.onnx": "garbage", "absent/config.pbtxt": plain,
		"engine/config.pbtxt": `backend: "tensorrt" ` + pairConfig,
		"misfit/config.pbtxt": "max_batch_size: 8 <input x FP32 [3]> <output y FP32 [2]>", "misfit/1/model.onnx": times(t, 2),
		"raises/config.pbtxt": plain, "raises/1/model.py": python(t, "pass\nraise ValueError('no weights')"),
		"cold/1/model.py": python(t, "raise ValueError(f'got {x.shape}')"),
		"cold/config.pbtxt": plain + `model_warmup { name: "w" batch_size: 3 ` +
			`inputs { key: "x" value { data_type: TYPE_FP32 dims: 2 random_data: true } } }`,
		"e1/config.pbtxt": outer + ensemble("syntax x<a y>b"), "e2/config.pbtxt": outer + ensemble("engine x<a y>b"),
		"e3/config.pbtxt": "<input a FP32 [3]> <output b FP32 [2]>" + ensemble("misfit x<a y>b"),
	}.write(t, t.TempDir()))
	predict(t, config, "good", `{"x": [1, 2]}`, `{"y": [2, 4]}`)
	for name, reason := range map[string]string{
		"syntax": "config.pbtxt:2", "garbage": "model.onnx", "absent": "has no 1/model.py", "engine": "no backend tensorrt",
		"misfit": "the config makes it fp32[-1,3], but 1/model.onnx has fp32[-1,2]",
		"raises": "no weights", "cold": "got (3, 2)", "e1": "config.pbtxt:2", "e2": "no backend tensorrt", "e3": "fp32[-1,3]",
	} {
		err := config.Model(name, "").Ready()
		dagtest.ExpectError(t, dag.Reveal(err), reason)
		if dag.CodeOf(err) != dag.Unavailable || err.Error() != "it did not load: the server's log has the cause" {
			t.Errorf("%s: a caller hears %q, with the code %v", name, err, dag.CodeOf(err))
		}
	}
	alone, err := configs.Load(t.Context(), files{"absent/config.pbtxt": plain}.write(t, t.TempDir()), options(configs.RepositoryOptions{}))
	if err != nil {
		t.Fatal(err)
	}
	dagtest.ExpectError(t, errors.Join(alone.OpenAll(t.Context()), alone.Close()), `model "absent" did not load`)
}

func TestPythonModelsByRows(t *testing.T) {
	config := open(t, files{
		"words/config.pbtxt": `max_batch_size: 8 <input x STRING [-1]> <output y STRING [1]>`,
		"words/1/model.py": python(t,
			`return {"y": np.array([[w] for t in x.flat for w in t.split() if w != b"boom" or 1 / 0], object)}`),
		"grown/1/model.py": strings.Replace(python(t, `return {"y": -x}`), "    def execute", `    @staticmethod
    def auto_complete_config(config):
        config.add_input({"name": "x", "data_type": "TYPE_FP32", "dims": [2]})
        config.add_output({"name": "y", "data_type": "TYPE_FP32", "dims": [2]})
        config.set_max_batch_size(8)
        return config

    def execute`, 1),
		"calls/config.pbtxt": pairConfig + `<input v INT32 [1]>`,
		"calls/1/model.py": python(t, `r = pb.InferenceRequest(model_name="grown", model_version=int(more["v"].flat[0]), `+
			`requested_output_names=["y"], inputs=[pb.Tensor("x", x)]).exec()
    if r.has_error():
        raise ValueError(r.error().message())
    return {"y": r.output_tensors()[0].as_numpy()}`),
		"counts/config.pbtxt": `max_batch_size: 1 model_transaction_policy { decoupled: true } <input x FP32 [2]> <output y FP32 [2]>`,
		"counts/1/model.py": `import triton_python_backend_utils as pb
class TritonPythonModel:
    def execute(self, requests):
        for r in requests:
            for k in (1, 2):
                r.get_response_sender().send(pb.InferenceResponse([pb.Tensor("y", k * r.inputs()[0].as_numpy())]))
            r.get_response_sender().send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
`,
		"stream/config.pbtxt": "max_batch_size: 1 <input a FP32 [2]> <output b FP32 [2]>" + ensemble("counts x<a y>c", "grown x<c y>b"),
	}.write(t, t.TempDir()))
	predict(t, config, "words", `{"x": ["a", "b"]}`, `{"y": ["a", "b"]}`)
	predict(t, config, "words", `{"x": ["a b", "c"]}`, `{"y": [[["a"], ["b"]], "c"]}`)
	predict(t, config, "calls", `{"x": [[1, 2], [3, 4]], "v": -1}`, `{"y": [[-1, -2], [-3, -4]]}`)
	predict(t, config, "stream", `{"a": [1, 2]}`, `{"b": [-1, -2, -2, -4]}`)
	_, err := infer(t, config.Model("calls", ""), pairs(1, 2), tensor.New([]int32{2}, 1, 1))
	dagtest.ExpectError(t, err, "version 2 is not served")

	words, _ := config.Choose("words")
	rows, err := words.Run(t.Context(), &dag.Request{Partial: true, Rows: []dag.Row{
		{Values: []tensor.Tensor{tensor.Scalar("boom")}}, {Values: []tensor.Tensor{tensor.Scalar("a")}},
	}})
	if err != nil || rows[0].Err == nil || !rows[1].Values[0].Equal(tensor.Scalar("a")) {
		t.Errorf("a bad row beside a good one gave %v and %v", rows, err)
	}

	var responses []tensor.Tensor
	_, err = dag.Stream(t.Context(), config.Model("stream", "").Plan, &dag.Request{
		Rows: []dag.Row{{Values: []tensor.Tensor{pairs(1, 2)}}}, ChunksOnly: true,
		Emit: func(_ int, values []tensor.Tensor) error { responses = append(responses, values[0]); return nil },
	})
	if err != nil || !slices.EqualFunc(responses, []tensor.Tensor{pairs(-1, -2), pairs(-2, -4)}, tensor.Tensor.Equal) {
		t.Errorf("the responses are %v, and then %v", responses, err)
	}
}

// The two requests fill the preferred batch only if it counts their rows, and would otherwise wait for an hour.
func TestRequestsOfUnlikeBatchesShareAnExecution(t *testing.T) {
	m := open(t, files{
		"m/config.pbtxt": plain + "dynamic_batching { preferred_batch_size: 3 max_queue_delay_microseconds: 3600000000 }",
		"m/1/model.py":   python(t, `return {"y": -x}`),
	}.write(t, t.TempDir())).Model("m", "")
	var callers sync.WaitGroup
	callers.Go(func() { expect(t, m, pairs(1, 2), pairs(-1, -2)) })
	callers.Go(func() { expect(t, m, pairs(3, 4, 5, 6), pairs(-3, -4, -5, -6)) })
	callers.Wait()
}

const counter = `answer.calls = getattr(answer, "calls", 0) + 1
    return {"y": x * answer.calls}`

func TestResponseCacheNeedsACache(t *testing.T) {
	dir := files{"m/config.pbtxt": plain + "response_cache { enable: true }", "m/1/model.py": python(t, counter)}.write(t, t.TempDir())
	for second, flags := range map[float32][]string{2: nil, 1: {"local,size=1048576"}} {
		m := opened(t)(configs.Load(t.Context(), dir, options(configs.RepositoryOptions{CacheConfig: flags}))).Model("m", "")
		expect(t, m, pairs(1, 1), pairs(1, 1))
		expect(t, m, pairs(1, 1), pairs(second, second))
	}
	_, err := configs.Load(t.Context(), dir, options(configs.RepositoryOptions{CacheConfig: []string{"local,sice=1"}}))
	dagtest.ExpectError(t, err, `did you mean "local,size"`)
}

func TestReload(t *testing.T) {
	dir := files{
		"py/config.pbtxt": plain + `parameters { key: "k" value { string_value: "v" } }`, "py/1/model.py": python(t, counter),
		"m/1/model.onnx": times(t, 2),
	}.write(t, t.TempDir())
	first := open(t, dir)
	expect(t, first.Model("py", ""), pairs(1, 1), pairs(1, 1))
	for _, path := range []string{"", "m", "m/1", "py/config.pbtxt"} {
		if !slices.Contains(first.Sources(), filepath.Join(dir, path)) {
			t.Errorf("%q is not among %q", path, first.Sources())
		}
	}
	files{"m/2/model.onnx": times(t, 3), "new/1/model.onnx": times(t, 2), "bad/config.pbtxt": "}"}.write(t, dir)
	second := opened(t)(first.Reload(t.Context()))
	expectIndex(t, second, "bad/! m/2 new/1 py/1")
	expect(t, second.Model("m", ""), pairs(1, 1), pairs(3, 3))
	expect(t, second.Model("py", ""), pairs(1, 1), pairs(2, 2)) // from the same process

	if err := os.WriteFile(filepath.Join(dir, "m", "2", "model.onnx"), []byte("half"), 0o600); err != nil {
		t.Fatal(err)
	}
	third, err := second.Reload(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	dagtest.ExpectError(t, errors.Join(third.OpenAll(t.Context()), third.Close()), `model "m" did not load`)
	expect(t, second.Model("py", ""), pairs(1, 1), pairs(3, 3))
}

func TestANewVersionStartsItsOwnStatistics(t *testing.T) {
	dir := files{"m/1/model.onnx": times(t, 2), "same/1/model.onnx": times(t, 2)}.write(t, t.TempDir())
	config, err := configs.Load(t.Context(), dir, options(configs.RepositoryOptions{}))
	if err != nil {
		t.Fatal(err)
	}
	service := gateway.New(gateway.DefaultLimits())
	defer service.Close()
	if err := service.Start(t.Context(), config); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"m", "same"} {
		lease, err := service.Admit(nil, name)
		if err != nil {
			t.Fatal(err)
		}
		_, err = lease.Run(t.Context(), &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{pairs(1, 1).Index(0)}}}})
		lease.Release()
		if err != nil {
			t.Fatal(err)
		}
	}

	files{"m/2/model.onnx": times(t, 3)}.write(t, dir)
	if err := service.Reload(t.Context()); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]uint64{"m": 0, "same": 1} {
		requests := service.Statistics(name).Succeeded.Count
		executions := service.Config().Model(name, "").Totals().Executions
		if requests != want || executions != want {
			t.Errorf("%s has %d requests and %d executions, want %d", name, requests, executions, want)
		}
	}
}

func TestExplicitControl(t *testing.T) {
	dir := files{
		"a/1/model.onnx": times(t, 2), "b/1/model.onnx": times(t, 3), "bad/config.pbtxt": "}",
		"e/config.pbtxt": "<input a FP32 [2]> <output b FP32 [2]>" + ensemble("a x<a y>c", "b x<c y>b"),
	}.write(t, t.TempDir())
	c := opened(t)(configs.Load(t.Context(), dir, options(configs.RepositoryOptions{ModelControl: "explicit", LoadModels: []string{"a"}})))
	expectIndex(t, c, "a/1 b/! bad/! e/!")
	c = opened(t)(c.LoadModel(t.Context(), "e"))
	expect(t, c.Model("e", ""), tensor.Vector([]float32{1, 2}), tensor.Vector([]float32{6, 12}))
	c = opened(t)(c.UnloadModel(t.Context(), "b", false))
	expectIndex(t, c, "a/1 b/1! bad/! e/1!")
	if !errors.Is(c.Model("e", "").Ready(), repository.ErrUnloaded) {
		t.Errorf("the ensemble says %v", c.Model("e", "").Ready())
	}
	c = opened(t)(c.LoadModel(t.Context(), "e"))
	c = opened(t)(c.UnloadModel(t.Context(), "e", true))
	expectIndex(t, opened(t)(c.Reload(t.Context())), "a/1 b/1! bad/! e/1!")

	bad, err := c.LoadModel(t.Context(), "bad")
	if err != nil {
		t.Fatal(err)
	}
	dagtest.ExpectError(t, errors.Join(dag.Reveal(bad.OpenAll(t.Context())), bad.Close()), "config.pbtxt:1")
	dagtest.ExpectError(t, dag.Reveal(c.Model("bad", "").Ready()), "config.pbtxt:1")
	for _, name := range []string{"../a", "*", ""} {
		_, err = c.LoadModel(t.Context(), name)
		dagtest.ExpectError(t, err, "unknown model")
	}
	_, err = open(t, dir).LoadModel(t.Context(), "a")
	dagtest.ExpectError(t, err, "--model-control-mode explicit")
}
