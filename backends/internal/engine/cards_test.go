package engine_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/backends/generate"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/backends/transformer"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestAStepRunsOnEachOfItsCards(t *testing.T) {
	s := newStandIn(t)
	model := testenv.ONNX(t, negate)
	load := func(keys string) (*dag.Plan, error) {
		return dagtest.Load(t, config(model, "x: fp32", keys, "y: m.y"), onnx.Kind(onnx.NewRuntime(1, nil)))
	}
	expectRuns := func(keys string, log ...string) {
		t.Helper()
		plan, err := load(keys)
		if err != nil {
			t.Fatal(err)
		}
		dagtest.Expect(t, plan, `{"x": [1, 2, 3]}`, `{"y": [-1, -2, -3]}`)
		s.expectLog(t, log...)
	}
	expectRuns("device_ids: [2, 0], max_batch_size: 1", "device=cuda form=plain device_id=2", "device=cuda form=plain device_id=0")

	s.fault = func() error {
		if s.cuda["device_id"] != "1" {
			return errors.New("Invalid device ID")
		}
		return nil
	}
	expectRuns("device_ids: [0, 1]", "the model runs on the others", "device_id=1")
	expectRuns("device_ids: [0, 2]", "the model runs on the CPU", "device=cpu")
	for keys, want := range map[string]string{
		"device: cuda, device_ids: [1, 2]": "device_id 2",
		"device_ids: [1, 1]":               "listed twice",
		"device_ids: [-1]":                 "less than the least allowed",
		"device_id: 1, device_ids: [0]":    "not both",
	} {
		_, err := load(keys)
		dagtest.ExpectError(t, err, want)
	}
}

func TestWorkGoesToTheLeastBusyCard(t *testing.T) {
	open := func(_ string, card engine.Card) (int, error) { return card.ID, nil }
	replicas, err := engine.OpenReplicas(t.Context(), newStandIn(t).rt.Engine(), "cuda", engine.GPU{DeviceIDs: []int{4, 7}}, open)
	if err != nil {
		t.Fatal(err)
	}
	first, done := replicas.Pick(3)
	second, _ := replicas.Pick(1)
	third, _ := replicas.Pick(1)
	done()
	fourth, _ := replicas.Pick(1)
	if got := [4]int{first, second, third, fourth}; got != [4]int{4, 7, 7, 4} {
		t.Errorf("the work went to the cards %v", got)
	}
}

const tokenInputs = `input_ids: "int64[-1]", attention_mask: "int64[-1]"`

func builtConfig(kind, model, keys, output string) string {
	return fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {%s}, steps: [{name: m, kind: %s, model: %q, %s}], outputs: {y: m.%s}}}}`,
		tokenInputs, kind, filepath.Join(testenv.Root(), "backends", kind, "testdata", model), keys, output)
}

func TestOnlyATransformerIsRoundedToTF32(t *testing.T) {
	s := newStandIn(t)
	exported := testenv.ONNX(t,
		"g (int64[N,T] input_ids, int64[N,T] attention_mask) => (int64[N,T] y) { y = Mul(input_ids, attention_mask) }")
	kinds := []dag.Kind{onnx.Kind(s.rt), transformer.Kind(s.rt), generate.Kind(s.rt)}
	for text, want := range map[string]string{
		config(testenv.ONNX(t, negate), "x: fp32", "", "y: m.y"):                 "0",
		config(exported, tokenInputs, "", "y: m.y"):                              "1",
		config(exported, tokenInputs, "precision: fp32", "y: m.y"):               "0",
		builtConfig("transformer", "bert-sequence", "", "logits"):                "1",
		builtConfig("transformer", "bert-sequence", "precision: fp32", "logits"): "0",
		builtConfig("generate", "flan", "", "ids"):                               "1",
		builtConfig("generate", "flan", "precision: fp32", "ids"):                "0",
	} {
		s.cuda = nil
		dagtest.Open(t, text, kinds...)
		if got := s.cuda["use_tf32"]; got != want {
			t.Errorf("use_tf32 is %q, want %s, for %s", got, want, text)
		}
	}
}

// A step's precision is part of its cache's keys.
func TestPrecisionAutoIsTF32OnlyWhereAGPUMayBeUsed(t *testing.T) {
	newStandIn(t)
	for device, want := range map[string]string{"cpu": "fp32", "auto": "auto", "cuda": "auto"} {
		var got engine.Precision
		if _, err := got.Resolve(device, "auto"); got.Key != want || err != nil {
			t.Errorf("on %s: got %s, %v, want %s", device, got.Key, err, want)
		}
	}
}

func TestCuDNNIsNeededOnlyForItsOperators(t *testing.T) {
	s := newStandIn(t)
	engine.OnLoadingCuDNN(func() error { return errors.New("libcudnn.so.9 cannot be loaded") })
	for body, needs := range map[string]string{
		"y = Softmax(x)":                     "",
		"y = ReduceMean<axes=[-1]>(x)":       "",
		"y = ReduceMean<axes=[1]>(x)":        "ReduceMean",
		"y = MaxPool<kernel_shape = [1]>(x)": "MaxPool",
		"y = Conv(x, x)":                     "Conv",
	} {
		model := testenv.ONNX(t, `<ir_version: 9, opset_import: ["": 13]> g (float[N,1,1] x) => (float[N,?,?] y) { `+body+" }")
		_, err := dagtest.Load(t, config(model, `x: "fp32[1,1]"`, "device: cuda", "y: m.y"), onnx.Kind(s.rt))
		if needs != "" {
			dagtest.ExpectError(t, err, "its operator "+needs+" needs cuDNN", "libcudnn.so.9")
		} else if err != nil {
			t.Errorf("%s: %v", body, err)
		}
	}
}

// The provider does not look for it again.
func TestCuDNNIsLoadedBeforeTheFirstSession(t *testing.T) {
	s := newStandIn(t)
	s.fault = func() error { return errors.New("a session came before cuDNN") }
	engine.OnLoadingCuDNN(func() error {
		s.fault = func() error { return nil }
		return nil
	})
	dagtest.Open(t, config(testenv.ONNX(t, negate), "x: fp32", "device: cuda", "y: m.y"), onnx.Kind(s.rt))
}

func TestTensorRTsProfileKeepsToTheTokenBudget(t *testing.T) {
	s := newStandIn(t)
	model := testenv.ONNX(t, "g (int64[batch,length] x) => (int64[batch,length] y) { y = Neg(x) }")
	for keys, want := range map[string]string{
		"tensorrt_max_axes: {length: 512}":                        "x:32x512",
		"tensorrt_max_axes: {length: 16}":                         "x:256x16",
		"tensorrt_max_axes: {length: 512}, max_batch_tokens: 100": "x:1x512",
		"tensorrt_max_axes: {length: 512, batch: 50}":             "x:50x512",
	} {
		dagtest.Open(t, config(model, `x: "int64[-1]"`, "device: tensorrt, "+keys, "y: m.y"), onnx.Kind(s.rt))
		if got := s.tensorRT["trt_profile_max_shapes"]; got != want {
			t.Errorf("%s gave %s, want %s", keys, got, want)
		}
	}

	// The model answers with the rows of its batch, which must be no more than the engine takes.
	counter := testenv.ONNX(t,
		"g (int64[batch,length] x) => (int64[batch,length] y) { s = Shape(x)  rows = Shape<end=1>(x)  y = Expand(rows, s) }")
	keys := "device: tensorrt, tensorrt_max_axes: {length: 4}, max_batch_tokens: 8"
	plan := dagtest.Open(t, config(counter, `x: "int64[-1]"`, keys, "y: m.y"), onnx.Kind(s.rt))
	dagtest.Expect(t, plan, `{"x": [[1], [1], [1], [1]]}`, `{"y": [[2], [2], [2], [2]]}`)
}

func TestGenerateKeepsItsCacheInTheSessionsMemoryAndFreesIt(t *testing.T) {
	s := newStandIn(t)
	const prompts = `{"input_ids": [[3,4,5], [6], [7,8,9,3,4,5,6], [4,4]], "attention_mask": [[1,1,1], [1], [1,1,1,1,1,1,1], [1,1]]}`
	open := func(rt *onnx.Runtime, keys string) *dag.Plan {
		text := builtConfig("generate", "flan", "max_new_tokens: 40, max_batch_size: 3, "+keys, "ids")
		return dagtest.Open(t, text, generate.Kind(rt))
	}
	want, err := dagtest.Ask(t, open(onnx.NewRuntime(1, nil), "device: cpu"), prompts)
	if err != nil {
		t.Fatal(err)
	}
	plan := open(s.rt, "device: cuda, device_ids: [0, 1]")
	before := engine.BytesInUse(t, s.rt.Engine())
	dagtest.Expect(t, plan, prompts, want)
	for deadline := time.Now().Add(time.Minute); engine.BytesInUse(t, s.rt.Engine()) != before; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d bytes are in use, and %d were before the request", engine.BytesInUse(t, s.rt.Engine()), before)
		}
	}
}

func TestLookupsAreCheckedOnAGPU(t *testing.T) {
	model := testenv.ONNX(t, `g (int64[N] x) => (float[N] y)
		<float[3] words = {1, 2, 3}, float[4] places = {10, 20, 30, 40}, int64 one = {1}>
		{ a = Gather(words, x)  next = Add(x, one)  b = Gather(places, next)  y = Add(a, b) }`)
	plan := dagtest.Open(t, config(model, "x: int64", "device: cuda", "y: m.y"), onnx.Kind(newStandIn(t).rt))
	dagtest.Expect(t, plan, `{"x": [0, 2]}`, `{"y": [21, 43]}`)
	_, err := dagtest.Ask(t, plan, `{"x": [0, 3]}`)
	dagtest.ExpectError(t, err, "row 1", "out of range for the model's table of 3")
}

func TestLookupsInASubgraphAreCheckedOrKeptOffTheGPU(t *testing.T) {
	s := newStandIn(t)
	branching := func(lookup string) string {
		return testenv.ONNX(t, `g (int64[N] x) => (float[N] y) <float[3] table = {1, 2, 3}, bool yes = {1}> {
			y = If(yes) <then_branch = a () => (float[N] found) { `+lookup+` },
				else_branch = b () => (float[N] same) { same = Cast<to=1>(x) }> }`)
	}
	plan := dagtest.Open(t, config(branching("found = Gather(table, x)"), "x: int64", "device: cuda", "y: m.y"), onnx.Kind(s.rt))
	dagtest.Expect(t, plan, `{"x": 2}`, `{"y": 3}`)
	_, err := dagtest.Ask(t, plan, `{"x": 3}`)
	dagtest.ExpectError(t, err, "out of range for the model's table of 3")

	computed := branching("twice = Add(x, x)  found = Gather(table, twice)")
	_, err = dagtest.Load(t, config(computed, "x: int64", "device: cuda", "y: m.y"), onnx.Kind(s.rt))
	dagtest.ExpectError(t, err, `computes the indices "twice"`)
	dagtest.Expect(t, dagtest.Open(t, config(computed, "x: int64", "", "y: m.y"), onnx.Kind(s.rt)), `{"x": 1}`, `{"y": 3}`)
	s.expectLog(t, "the model runs on the CPU", "device=cpu")
}
