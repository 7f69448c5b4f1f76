package engine_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tutti-gateway/tutti/backends/generate"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/backends/transformer"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

var kind = onnx.Kind(onnx.NewRuntime(2, nil))

func config(model, inputs, keys, outputs string) string {
	return fmt.Sprintf("version: 1\nensembles:\n  e:\n    inputs: {%s}\n"+
		"    steps: [{name: m, kind: onnx, model: %q, %s}]\n    outputs: {%s}",
		inputs, model, keys, outputs)
}

// A standIn is a GPU that the CPU plays. It has the log, and the options of the latest session.
type standIn struct {
	rt             *onnx.Runtime
	log            bytes.Buffer
	cuda, tensorRT map[string]string
	fault          func() error
}

func newStandIn(t *testing.T) *standIn {
	t.Helper()
	s := &standIn{rt: onnx.NewRuntime(1, nil), fault: func() error { return nil }}
	dagtest.Open(t, config(testenv.ONNX(t, negate), "x: fp32", "device: cpu", "y: m.y"), kind) // which skips if there is no library
	engine.StandIn(t, s.rt.Engine(), func(cuda, tensorRT map[string]string) error {
		s.cuda = cuda
		s.tensorRT = tensorRT
		return s.fault()
	})
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	before := slog.Default()
	t.Cleanup(func() { slog.SetDefault(before) })
	slog.SetDefault(slog.New(slog.NewTextHandler(&s.log, nil)))
	return s
}

func (s *standIn) expectLog(t *testing.T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(s.log.String(), part) {
			t.Errorf("the log lacks %q:\n%s", part, &s.log)
		}
	}
	s.log.Reset()
}

const negate = "g (float[batch] x) => (float[batch] y) { y = Neg(x) }"

func TestKeysReachTheProviders(t *testing.T) {
	s := newStandIn(t)
	model := testenv.ONNX(t, "g (float[batch,length,3] x, float[1] k = {2}) => (float[batch,length,3] y) { y = Mul(x, k) }")
	load := func(keys string) error {
		_, err := dagtest.Load(t, config(model, `x: "fp32[-1,3]"`, keys, "y: m.y"), onnx.Kind(s.rt))
		return err
	}
	expect := func(keys string, got *map[string]string, want map[string]string) {
		t.Helper()
		err := load(keys)
		delete(*got, "trt_engine_cache_path")
		if err != nil || !maps.Equal(*got, want) {
			t.Errorf("%s gave %v, %v\nwant %v", keys, *got, err, want)
		}
	}
	expect("", &s.cuda, map[string]string{"device_id": "0", "use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"})
	expect("device_id: 2, max_device_bytes: 8589934592", &s.cuda,
		map[string]string{"device_id": "2", "gpu_mem_limit": "8589934592", "use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"})
	expect("device: tensorrt", &s.tensorRT, map[string]string{"device_id": "0", "trt_engine_cache_enable": "1"})
	const bounded = "device: tensorrt, device_id: 1, tensorrt_fp16: true, max_batch_size: 8, tensorrt_max_axes: {length: 200}"
	expect(bounded, &s.tensorRT, map[string]string{
		"device_id": "1", "trt_engine_cache_enable": "1", "trt_fp16_enable": "1",
		"trt_profile_min_shapes": "x:1x1x3", "trt_profile_opt_shapes": "x:8x128x3", "trt_profile_max_shapes": "x:8x200x3",
	})
	dagtest.ExpectError(t, load("tensorrt_max_axes: {tokens: 5}"), `no input has a variable axis "tokens"`, `"length"`)
	dagtest.ExpectError(t, load("tensorrt_max_axes: {length: 0}"), "at least 1")

	s.fault = func() error {
		if s.tensorRT["trt_profile_max_shapes"] != "" {
			return errors.New("no associated shape profiles")
		}
		return nil
	}
	expect("device: tensorrt, tensorrt_max_axes: {length: 9}", &s.tensorRT,
		map[string]string{"device_id": "0", "trt_engine_cache_enable": "1"})
	s.expectLog(t, "without a shape profile", "no associated shape profiles")

	s.fault = func() error { return errors.New("Invalid device ID") }
	dagtest.ExpectError(t, load("device: cuda, device_id: 7"), "device cuda cannot run the model", "device_id 7", "Invalid device ID")
	if err := load("device_id: 7"); err != nil {
		t.Error(err)
	}
	s.expectLog(t, "the model runs on the CPU", "device=cpu")
}

func TestEachVersionOfAModelHasItsOwnEngines(t *testing.T) {
	s := newStandIn(t)
	scaling := func(by int) string {
		return testenv.ONNX(t, fmt.Sprintf("g (float[N] x) => (float[N] y) <float[1] k = {%d}> { y = Mul(x, k) }", by))
	}
	model := scaling(2)
	folder := func(keys string) string {
		dagtest.Open(t, config(model, "x: fp32", "device: tensorrt, "+keys, "y: m.y"), onnx.Kind(onnx.NewRuntime(1, nil)))
		return s.tensorRT["trt_engine_cache_path"]
	}
	first := folder("")
	again := folder("")
	half := folder("tensorrt_fp16: true")
	if err := os.Rename(scaling(3), model); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(first); err != nil || first != again || first == half || first == folder("") {
		t.Errorf("only the same weights and keys should share the folder %q (%v)", first, err)
	}
}

func TestAFormIsUsedOnlyIfItAnswersAsTheCPUDoes(t *testing.T) {
	s := newStandIn(t)
	graph := func(operator string, by float32) func(func(*onnxir.Graph) error) error {
		return func(write func(*onnxir.Graph) error) error {
			var g onnxir.Graph
			x := g.Input("x", onnxir.Float32, onnxir.Axis{Size: 1})
			g.Output("y", g.Op(operator, x, g.Real(onnxir.Float32, by)), onnxir.Float32, onnxir.Axis{Size: 1})
			return write(&g)
		}
	}
	for _, c := range []struct {
		operator string
		by, want float32
		log      string
	}{
		{"Mul", 2.001, 2.001, ""},
		{"Mul", 2.1, 2, "from the CPU's"},
		{"Mul", float32(math.NaN()), 2, "from the CPU's"},
		{"Mul", float32(math.Inf(1)), 2, "from the CPU's"},
		{"com.microsoft.Unheard", 2, 2, "Unheard"},
	} {
		session, err := s.rt.Engine().Open(t.Context(), engine.Source{Build: graph("Mul", 2), Tuning: engine.Tuning{
			Probes: []map[string]tensor.Tensor{{"x": tensor.Vector([]float32{3})}},
			Forms:  map[string]engine.Form{"cuda": {Build: graph(c.operator, c.by)}},
		}}, engine.SessionOptions{Inputs: []string{"x"}, Outputs: []string{"y"}, Device: "cuda"})
		if err != nil {
			t.Fatal(err)
		}
		got := []float32{0}
		in := engine.Buffer{Shape: []int64{1}, Floats: engine.BlockOf([]float32{1})}
		out := engine.Buffer{Shape: []int64{1}, Floats: engine.BlockOf(got)}
		err = errors.Join(session.Run(t.Context(), []engine.Buffer{in}, []engine.Buffer{out}, false), session.Close())
		if err != nil || got[0] != c.want {
			t.Errorf("with a form of %s by %v: got %v, %v, want %v", c.operator, c.by, got, err, c.want)
		}
		s.expectLog(t, c.log)
	}
}

func TestBuiltModelsOnAGPU(t *testing.T) {
	s := newStandIn(t)
	load := func(kind, model, keys, output string) (*dag.Plan, error) {
		return dagtest.Load(t, fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {input_ids: "int64[-1]", attention_mask: "int64[-1]"},
			steps: [{name: m, kind: %s, model: %q, %s}], outputs: {y: m.%s}}}}`,
			kind, filepath.Join(testenv.Root(), "backends", kind, "testdata", model), keys, output),
			transformer.Kind(s.rt), generate.Kind(s.rt))
	}
	for _, c := range []struct{ kind, model, keys, log string }{
		{"transformer", "bert-sequence", "device: cuda", "device=cuda form=fused"},
		{"transformer", "mpnet-sequence", "device: tensorrt, max_batch_size: 1", "device=tensorrt form=padded arithmetic="},
		{"transformer", "bert-sequence", "precision: fp16, packed_attention: false", "device=cuda form=fused"},
		// The graph has passed the operator's schema, and only then does the CPU find that it has no kernel.
		{"transformer", "bert-sequence", "precision: fp16", "Failed to find kernel for com.microsoft.PackedMultiHeadAttention"},
		{"transformer", "modernbert-sequence", "device: cuda", "Could not find an implementation for PackedMultiHeadAttention"},
		{"transformer", "bert-sequence", "precision: int8", "device=cpu"},
		{"generate", "flan", "max_new_tokens: 5, device_id: 3, max_device_bytes: 4000000", "device=cuda"},
		{"generate", "flan", "max_new_tokens: 1, max_batch_size: 1, precision: fp16", "device=cuda"},
		{"generate", "flan", "max_new_tokens: 5, precision: int8", "device=cpu"},
	} {
		output := map[string]string{"transformer": "logits", "generate": "ids"}[c.kind]
		plan, err := load(c.kind, c.model, c.keys, output)
		if err != nil {
			t.Fatalf("%s: %v", c.keys, err)
		}
		s.expectLog(t, c.log)
		if strings.Contains(c.keys, "device_id") && (s.cuda["device_id"] != "3" || s.cuda["gpu_mem_limit"] != "2000000") {
			t.Errorf("each of generate's two sessions should get the device and half of the bytes, but got %v", s.cuda)
		}
		if _, err := dagtest.Ask(t, plan, `{"input_ids": [3,4,5], "attention_mask": [1,1,0]}`); err != nil {
			t.Errorf("%s: %v", c.keys, err)
		}
	}
	_, err := load("transformer", "bert-sequence", "device: cuda, precision: int8", "logits")
	dagtest.ExpectError(t, err, "int8 runs only on the CPU")
	_, err = load("transformer", "modernbert-sequence", "device: tensorrt", "logits")
	dagtest.ExpectError(t, err, "no graph for TensorRT")
	_, err = load("generate", "flan", "device: cuda, precision: int8", "ids")
	dagtest.ExpectError(t, err, "int8 runs only on the CPU")
}

func TestABatchThatRunsOutOfMemoryIsSplit(t *testing.T) {
	s := newStandIn(t)
	// It asks ONNX Runtime's allocator for a petabyte if its rows add up to more than 4.
	model := testenv.ONNX(t, `g (int64[N] x) => (int64[N] y) <int64[1] most = {4}, int64[1] few = {1}, int64[1] many = {281474976710656}> {
		total = ReduceSum(x)  over = Greater(total, most)  size = Where(over, many, few)
		room = ConstantOfShape(size)  top = ReduceMax(room)  zero = Cast<to=7>(top)  y = Add(x, zero) }`)
	plan := dagtest.Open(t, config(model, "x: int64", "device: cuda", "y: m.y"), onnx.Kind(s.rt))
	request := &dag.Request{Partial: true}
	for _, x := range []int64{1, 2, 3, 5, 4, 1, 2, 3} {
		request.Rows = append(request.Rows, dag.Row{Values: []tensor.Tensor{tensor.Scalar(x)}})
	}
	rows, err := plan.Run(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	for i, row := range rows {
		if x := request.Rows[i].Values[0].Int64s()[0]; x > 4 {
			dagtest.ExpectError(t, row.Err, "the GPU has too little memory free")
		} else if row.Err != nil || row.Values[0].Int64s()[0] != x {
			t.Errorf("row %d gave %v", i, row)
		}
	}
	if warnings := strings.Count(s.log.String(), "ran out of GPU memory"); warnings != 1 {
		t.Errorf("%d warnings, want one", warnings)
	}
	dagtest.Expect(t, plan, `{"x": 4}`, `{"y": 4}`)
}

func TestACallDoesNotFailForTheMemoryOfAnother(t *testing.T) {
	call := engine.NewGPUMemory()
	var (
		running  atomic.Int32
		both, in sync.WaitGroup
	)
	in.Add(2)
	for range 2 {
		both.Go(func() {
			first := true
			err := call(func() error {
				beside := running.Add(1) > 1
				defer running.Add(-1)
				if first {
					first = false
					beside = true
					in.Done()
					in.Wait()
				}
				if beside {
					return errors.New("Available memory of 1 is smaller than requested bytes of 2")
				}
				return nil
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	both.Wait()
}
