package onnx_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/backends/internal/engine/library"
	"github.com/tutti-gateway/tutti/backends/onnx"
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

func TestEveryElementType(t *testing.T) {
	types := []struct{ onnx, ours, value string }{
		{"bool", "bool", "true"}, {"string", "string", `"é🙂"`},
		{"uint8", "uint8", "255"}, {"uint16", "uint16", "65535"},
		{"uint32", "uint32", "4294967295"}, {"uint64", "uint64", "18446744073709551615"},
		{"int8", "int8", "-128"}, {"int16", "int16", "-32768"},
		{"int32", "int32", "-2147483648"}, {"int64", "int64", "9223372036854775807"},
		{"float16", "fp16", "0.25"}, {"bfloat16", "bf16", "-1.5"}, {"float", "fp32", `"NaN"`}, {"double", "fp64", "1e300"},
	}
	for name, form := range map[string]struct{ axes, row, first, second string }{
		"rows":    {"[N,K]", "[-1]", "[%s]", "[%[1]s,%[1]s,%[1]s]"},
		"scalars": {"", "", "%s", "%s"},
	} {
		t.Run(name, func(t *testing.T) {
			var ins, outs, body, inputs, outputs, first, second string
			for _, c := range types {
				ins += fmt.Sprintf(",%s%s x_%s", c.onnx, form.axes, c.ours)
				outs += fmt.Sprintf(",%s%s y_%s", c.onnx, form.axes, c.ours)
				body += fmt.Sprintf("y_%s = Identity(x_%[1]s)\n", c.ours)
				inputs += fmt.Sprintf("x_%s: %[1]s%s, ", c.ours, form.row)
				outputs += fmt.Sprintf("x_%s: m.y_%[1]s, ", c.ours)
				first += fmt.Sprintf(`,"x_%s":`, c.ours) + fmt.Sprintf(form.first, c.value)
				second += fmt.Sprintf(`,"x_%s":`, c.ours) + fmt.Sprintf(form.second, c.value)
			}
			model := testenv.ONNX(t, fmt.Sprintf("g (%s) => (%s) {%s}", ins[1:], outs[1:], body))
			first = "{" + first[1:] + "}"
			second = "{" + second[1:] + "}"
			rows := []dagtest.Example{{In: first, Out: first}, {In: second, Out: second}}
			dagtest.Run(t, dagtest.Case{Config: config(model, inputs, "", outputs), Rows: rows}, kind)
		})
	}
}

func TestModels(t *testing.T) {
	for name, c := range map[string]struct {
		graph, inputs, outputs string
		rows                   []dagtest.Example
	}{
		"a fixed first axis, where merging would mix rows": {
			"g (float[1,2] x) => (float[1,2] y) { y = Softmax<axis=0>(x) }", "x: fp32[2]", "y: m.y",
			[]dagtest.Example{{In: `{"x": [1,2]}`, Out: `{"y": [1,1]}`}, {In: `{"x": [5,0]}`, Out: `{"y": [1,1]}`}},
		},
		"no row axis, and a scalar output": {
			"g (float[3] x, float k) => (float y) { s = ReduceSum<keepdims=0>(x)  y = Mul(s, k) }", "x: fp32[3], k: fp32", "y: m.y",
			[]dagtest.Example{{In: `{"x": [1,2,3], "k": 2}`, Out: `{"y": 12}`}, {In: `{"x": [1,0,0], "k": 1}`, Out: `{"y": 1}`}},
		},
		"an output that is listed twice": {
			"g (float[N] x) => (float16[N] y, float16[N] y) { y = Cast<to=10>(x) }", "x: fp32", "y: m.y",
			[]dagtest.Example{{In: `{"x": 1}`, Out: `{"y": 1}`}, {In: `{"x": 0.5}`, Out: `{"y": 0.5}`}},
		},
		"a column of scalars": {
			"g (float[N,1] x) => (float[N,1] y) { y = Neg(x) }", "x: fp32", "y: m.y",
			[]dagtest.Example{{In: `{"x": 1}`, Out: `{"y": [-1]}`}, {In: `{"x": 2}`, Out: `{"y": [-2]}`}},
		},
		"a row that the model refuses": {
			"g (int64[N] i) => (float[N] y) <float[2] table = {5, 6}> { y = Gather(table, i) }", "i: int64", "y: m.y",
			[]dagtest.Example{
				{In: `{"i": 0}`, Out: `{"y": 5}`},
				{In: `{"i": 9}`, Err: `step "m": the model failed on i int64[1]`},
				{In: `{"i": 1}`, Out: `{"y": 6}`},
			},
		},
		"a row of the wrong size": {
			"g (float[N,2] x) => (float[N,2] y) { y = Neg(x) }", "x: fp32[-1]", "y: m.y",
			[]dagtest.Example{
				{In: `{"x": [1,2]}`, Out: `{"y": [-1,-2]}`},
				{In: `{"x": [1]}`, Err: `input "x": expected fp32[2], but got fp32[1]`},
			},
		},
		"token types left out": {
			"g (int32[N,T] input_ids, int32[N,T] token_type_ids) => (int32[N,T] y) { y = Add(input_ids, token_type_ids) }",
			"input_ids: int32[-1]", "y: m.y",
			[]dagtest.Example{{In: `{"input_ids": [1,2]}`, Out: `{"y": [1,2]}`}, {In: `{"input_ids": [3]}`, Out: `{"y": [3]}`}},
		},
		"an input with a default": {
			"g (float[N] x, float[1] k = {3}) => (float[N] y) { y = Mul(x, k) }", "x: fp32", "y: m.y",
			[]dagtest.Example{{In: `{"x": 1}`, Out: `{"y": 3}`}, {In: `{"x": 2}`, Out: `{"y": 6}`}},
		},
		"dynamic quantization, which scales a whole batch at once": {
			"g (float[N,2] x) => (float[N,2] y) { q, s, z = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, s, z) }",
			"x: fp32[2]", "y: m.y",
			[]dagtest.Example{{In: `{"x": [0,0.255]}`, Out: `{"y": [0,0.255]}`}, {In: `{"x": [1020,0]}`, Out: `{"y": [1020,0]}`}},
		},
		"an empty list beside a full one": {
			"g (float[unk__1,2] a, float[unk__2,2] b) => (float[unk__3,2] y) { y = Concat<axis=0>(a, b) }",
			"a: fp32[-1,2], b: fp32[-1,2]", "y: m.y",
			[]dagtest.Example{
				{In: `{"a": [[1,2]], "b": []}`, Out: `{"y": [[1,2]]}`},
				{In: `{"a": [], "b": [[3,4]]}`, Out: `{"y": [[3,4]]}`},
			},
		},
		"text that the runtime would cut": {
			"g (string[N] x) => (string[N] y) { y = Identity(x) }", "x: string", "y: m.y",
			[]dagtest.Example{{In: `{"x": ""}`, Out: `{"y": ""}`}, {In: `{"x": "a\u0000b"}`, Err: "NUL"}},
		},
		"scikit-learn's probabilities": {
			`<ir_version: 9, opset_import: ["ai.onnx.ml": 3, "": 19]> g (float[N,2] x) => (seq(map(string, float)) y)
			{ y = ai.onnx.ml.ZipMap<classlabels_strings=["a", "b"]>(x) }`, "x: fp32[2]", "y: m.y",
			[]dagtest.Example{
				{In: `{"x": [0.25,0.75]}`, Out: `{"y": {"a":0.25,"b":0.75}}`},
				{In: `{"x": [1,0]}`, Out: `{"y": {"a":1,"b":0}}`},
			},
		},
		"those of a model that takes one row": {
			`<ir_version: 9, opset_import: ["ai.onnx.ml": 3, "": 19]> g (float[1,2] x) => (seq(map(int64, float)) y)
			{ y = ai.onnx.ml.ZipMap<classlabels_int64s=[4, 7]>(x) }`, "x: fp32[2]", "y: m.y",
			[]dagtest.Example{
				{In: `{"x": [0.25,0.75]}`, Out: `{"y": {"4":0.25,"7":0.75}}`},
				{In: `{"x": [1,0]}`, Out: `{"y": {"4":1,"7":0}}`},
			},
		},
		"those of a whole table": {
			`<ir_version: 9, opset_import: ["ai.onnx.ml": 3, "": 19]> g (float[?,1] x) => (seq(map(string, float)) y)
			{ y = ai.onnx.ml.ZipMap<classlabels_strings=["a"]>(x) }`, "x: fp32[-1,1]", "y: m.y",
			[]dagtest.Example{{In: `{"x": [[1],[2]]}`, Out: `{"y": [{"a":1},{"a":2}]}`}, {In: `{"x": [[3]]}`, Out: `{"y": [{"a":3}]}`}},
		},
		"a sequence of tensors": {
			"g (float[2] x) => (seq(float[1]) y) { y = SplitToSequence(x) }", "x: fp32[2]", "y: m.y",
			[]dagtest.Example{{In: `{"x": [1,2]}`, Out: `{"y": [[1],[2]]}`}, {In: `{"x": [3,4]}`, Out: `{"y": [[3],[4]]}`}},
		},
		"an input with a default, which some rows give": {
			"g (float[N] x, float[1] k = {3}) => (float[N] y) { y = Mul(x, k) }", "x: fp32, k: {type: fp32[1], optional: true}", "y: m.y",
			[]dagtest.Example{
				{In: `{"x": 1, "k": null}`, Out: `{"y": 3}`},
				{In: `{"x": 2, "k": [5]}`, Out: `{"y": 10}`},
				{In: `{"x": 2, "k": null}`, Out: `{"y": 6}`},
			},
		},
		"defaults that are text and a scalar": {
			`g (string[2] s = {"a", "é"}, int64 n = {7}) => (string[2] y, int64 z) { y = Identity(s)  z = Neg(n) }`,
			`s: {type: "string[2]", optional: true}, n: {type: int64, optional: true}`, "y: m.y, z: m.z",
			[]dagtest.Example{
				{In: `{"s": null, "n": 1}`, Out: `{"y": ["a","é"], "z": -1}`},
				{In: `{"s": ["b","c"], "n": null}`, Out: `{"y": ["b","c"], "z": -7}`},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			dagtest.Run(t, dagtest.Case{Config: config(testenv.ONNX(t, c.graph), c.inputs, "", c.outputs), Rows: c.rows}, kind)
		})
	}
}

func TestAnIndexOutOfRangeIsTheCallersFault(t *testing.T) {
	for _, body := range []string{
		"y = Gather(table, i)", "y = GatherElements(table, i)", "y = GatherND(table, i)", "y = ScatterElements(table, i, i)",
		"u = Unsqueeze(i, first)  y = ScatterND(table, u, i)", "s = SplitToSequence(table)  at = Squeeze(i)  y = SequenceAt(s, at)",
	} {
		model := testenv.ONNX(t, "g (int64[1] i) => (int64[] y) <int64[2] table = {5, 6}, int64[1] first = {0}> { "+body+" }")
		_, err := dagtest.Ask(t, dagtest.Open(t, config(model, "i: int64[1]", "", "y: m.y"), kind), `{"i": [9]}`)
		if dag.CodeOf(err) != dag.Invalid {
			t.Errorf("%s: %v", body, err)
		}
	}
}

func TestADetectorThatFindsNothing(t *testing.T) {
	detector := testenv.ONNX(t, `g (float[1,2,6] x, bool[1,2] keep) => (float[boxes,6] found) <int64[1] zero = {0}>
		{ a = Squeeze(x, zero)  k = Squeeze(keep, zero)  found = Compress<axis=0>(a, k) }`)
	// This one fails on an empty tensor, so it must not be called.
	next := testenv.ONNX(t, `g (float[n,6] found) => (float[n,6] y) <int64 zero = {0}>
		{ first = Gather(found, zero)  y = Sub(found, first) }`)
	plan := dagtest.Open(t, fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {x: fp32[2,6], keep: bool[2]},
		steps: [{name: a, kind: onnx, model: %q}, {name: b, kind: onnx, model: %q}], outputs: {found: a.found, y: b.y}}}}`,
		detector, next), kind)
	dagtest.Expect(t, plan, `{"x": [[1,1,1,1,1,1],[2,2,2,2,2,2]], "keep": [[false,false],[false,true]]}`,
		`{"found": [[], [[2,2,2,2,2,2]]], "y": [[], [[0,0,0,0,0,0]]]}`)
}

func TestRowsAreNotMergedOnAGuess(t *testing.T) {
	// Two rows that keep two and none would add up to one for each.
	filter := testenv.ONNX(t, `g (float[batch,2] x) => (float[Compressy_dim_0] y) <int64[1] flat = {-1}>
		{ all = Reshape(x, flat)  keep = Cast<to=9>(all)  y = Compress(all, keep) }`)
	_, err := dagtest.Ask(t, dagtest.Open(t, config(filter, "x: fp32[2]", "instances: 1", "y: m.y"), kind), `{"x": [[11,12],[0,0]]}`)
	dagtest.ExpectError(t, err, "has 2 rows for a batch of 1", "wire the inputs with all their axes")
	dagtest.Expect(t, dagtest.Open(t, config(filter, "x: fp32[1,2]", "", "y: m.y"), kind),
		`{"x": [[[11,12]],[[0,0]]]}`, `{"y": [[11,12],[]]}`)

	counter := testenv.ONNX(t, `g (float[?] x) => (int64[?] y) { n = Shape(x)  y = Expand(n, n) }`)
	for keys, want := range map[string]string{"instances: 1": `{"y": [1,1]}`, "instances: 1, batch: true": `{"y": [2,2]}`} {
		dagtest.Expect(t, dagtest.Open(t, config(counter, "x: fp32", keys, "y: m.y"), kind), `{"x": [0,0]}`, want)
	}
}

func TestExternalWeights(t *testing.T) {
	for _, element := range []string{"float", "float16"} { // the second is patched, and so loaded from memory
		model := testenv.ONNX(t, fmt.Sprintf("g (int64[N] i) => (%s[N] y) { v = Gather(table, i)  y = Cast<to=%d>(v) }",
			element, map[string]int{"float": 1, "float16": 10}[element]))
		testenv.Python(t, nil, "-c", `import sys, numpy, onnx
m = onnx.load(sys.argv[1])
m.graph.initializer.append(onnx.numpy_helper.from_array(numpy.arange(1000, dtype="float32"), "table"))
onnx.save(m, sys.argv[1], save_as_external_data=True, location="weights.bin")`, model)
		plan := dagtest.Open(t, config(model, "i: int64", "", "y: m.y"), onnx.Kind(onnx.NewRuntime(1, nil)))
		weights := filepath.Join(filepath.Dir(model), "weights.bin")
		if err := os.WriteFile(weights, make([]byte, 4000), 0o600); err != nil { // the loaded model must not notice
			t.Fatal(err)
		}
		dagtest.Expect(t, plan, `{"i": [3, 999]}`, `{"y": [3, 999]}`)
		if err := os.Remove(weights); err != nil {
			t.Fatal(err)
		}
		_, err := dagtest.Load(t, config(model, "i: int64", "", "y: m.y"), kind)
		dagtest.ExpectError(t, err, "weights.bin")
	}
}

func TestRefusalsAtLoad(t *testing.T) {
	model := testenv.ONNX(t, "g (int64[N,4] ids, int64[N,4] mask) => (int64[N,4] y) { y = Mul(ids, mask) }")
	whole, err := os.ReadFile(model)
	if err != nil {
		t.Fatal(err)
	}
	const both = "ids: int64[4], mask: int64[4]"
	for _, c := range []struct{ model, inputs, want string }{
		{model, "ids: int64[4]", `test.yaml:5: step "m": input "mask" (int64[...]) is not wired`},
		{model, "ids: int32[4], mask: int64[4]", `input "ids" needs int64[...], but ids is int32[4]`},
		{
			model, "ids: int64[3], mask: int64[4]",
			`"ids" needs int64[4] for each row (the model takes int64[-1,4]), but is wired to int64[3]`,
		},
		{
			testenv.ONNX(t, "g (float[steps,batch,1] x) => (float[steps,batch,1] y) { y = Neg(x) }"), "x: fp32[-1,1]",
			`"x" needs fp32[-1,-1,1], as its first axis is not for rows`,
		},
		{model + ".missing", both, "no such file"},
		{filepath.Dir(model), both, "is not a file"},
		{testenv.File(t, "cut.onnx", string(whole[:len(whole)/2])), both, "cut.onnx"},
		{testenv.ONNX(t, "g (int64[N,4] ids) => (int64[N,4] y) { y = NoSuchOperator(ids) }"), both, "the model cannot be loaded"},
		{testenv.ONNX(t, "g (complex64[N] ids) => (complex64[N] y) { y = Identity(ids) }"), both, `input "ids" has ONNX's element type 14`},
	} {
		_, err := dagtest.Load(t, config(c.model, c.inputs, "", "y: m.y"), kind)
		dagtest.ExpectError(t, err, c.want)
	}
}

func TestAskingForAGPUThatIsNotThere(t *testing.T) {
	if library.HasNVIDIADriver() {
		t.Skip("this machine has a GPU")
	}
	model := testenv.ONNX(t, "g (float[N] x) => (float[N] y) { y = Neg(x) }")
	dagtest.Expect(t, dagtest.Open(t, config(model, "x: fp32", "device: auto", "y: m.y"), kind), `{"x": 1}`, `{"y": -1}`)
	for _, device := range []string{"cuda", "tensorrt"} { // the library is loaded by now, so no GPU build is fetched
		_, err := dagtest.Load(t, config(model, "x: fp32", "device: "+device, "y: m.y"), kind)
		dagtest.ExpectError(t, err, "device "+device+" cannot run the model")
	}
}

func TestACallerWhoLeavesStopsTheModel(t *testing.T) {
	model := testenv.ONNX(t, `g (int64 turns) => (float[1] y) <float[1] zero = {0}, bool go = {1}> {
		y = Loop(turns, go, zero) <body = step (int64 i, bool c, float[1] sum) => (bool d, float[1] next)
			{ d = Identity(c)  next = Cos(sum) }> }`)
	plan := dagtest.Open(t, config(model, "turns: int64", "instances: 1", "y: m.y"), kind)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	endless := dag.Row{Values: []tensor.Tensor{tensor.Scalar[int64](1 << 60)}}
	if _, err := plan.Run(ctx, &dag.Request{Rows: []dag.Row{endless}}); dag.CodeOf(err) != dag.Timeout {
		t.Errorf("got %v", err)
	}
	dagtest.Expect(t, plan, `{"turns": 1}`, `{"y": [1]}`) // needs the one instance, so it hangs unless the loop has stopped
}
