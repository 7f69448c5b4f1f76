package arrays_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/internal/testenv/steptest"
	"github.com/tutti-gateway/tutti/postprocess/arrays"
)

// unary has the input's type, the keys, the output's type, an input, and its output or else a ! and its error.
type unary [5]string

func run(t *testing.T, kind dag.Kind, cases ...unary) {
	t.Helper()
	for _, c := range cases {
		want, isError := strings.CutPrefix(c[4], "!")
		if !isError {
			want = `{"output": ` + want + `}`
		}
		steptest.Of(kind, fmt.Sprintf("input: %q", c[0]), c[1], "output:"+c[2]).Run(t, `{"input": `+c[3]+`}`, want)
	}
}

func TestCast(t *testing.T) {
	run(t, arrays.CastKind,
		unary{"fp32[2]", "to: int32", "int32[2]", "[1.9,-1.9]", "[1,-1]"},
		unary{"fp32", "to: int64", "int64", `"NaN"`, "!out of the range of int64"},
		unary{"int64[-1]", "to: uint8", "uint8[-1]", "[1,256]", "!element 1 is out of the range of uint8"},
		unary{"int64[-1]", "to: bool", "bool[-1]", "[0,-2]", "[false,true]"},
		unary{"bool", "to: fp16", "fp16", "true", "1"},
		unary{"fp32[1,-1]", "to: string", "string[1,-1]", `[[0.1,3,"NaN"]]`, `[["0.1","3","NaN"]]`},
		unary{"bool", "to: bytes", "bytes", "true", `{"b64": "dHJ1ZQ=="}`},
		unary{"string[-1]", "to: fp32", "fp32[-1]", `[" 1e-1\n","-inf"]`, `[0.1,"-Infinity"]`},
		unary{"string", "to: uint64", "uint64", `"18446744073709551615"`, "18446744073709551615"},
		unary{"string", "to: int16", "int16", `"010"`, "10"},
		unary{"string", "to: int8", "int8", `"128"`, "!out of the range of int8"},
		unary{"string", "to: int64", "int64", `"secret"`, "!element 0 cannot be read as int64: invalid syntax"},
		unary{"string", "to: bool", "bool", `"True"`, "true"},
		unary{"string", "to: bytes", "bytes", `"é"`, `{"b64": "w6k="}`},
		unary{"bytes", "to: string", "string", `{"b64": "w6k="}`, `"é"`},
		unary{"bytes", "to: string", "string", `{"b64": "/w=="}`, "!not UTF-8"},
		unary{"bytes", "to: string, base64: true", "string", `{"b64": "/w=="}`, `"/w=="`},
		unary{"string", "to: bytes, base64: true", "bytes", `"/w=="`, `{"b64": "/w=="}`},
		unary{"string", "to: bytes, base64: true", "bytes", `"?"`, "!not base64"})
}

func TestReshape(t *testing.T) {
	run(t, arrays.ReshapeKind,
		unary{"fp32[1]", "shape: []", "fp32", "[2]", "2"},
		unary{"string", "shape: [1, 1]", "string[1,1]", `"a"`, `[["a"]]`},
		unary{"int64[2,3]", "shape: [-1, 2]", "int64[3,2]", "[[1,2,3],[4,5,6]]", "[[1,2],[3,4],[5,6]]"},
		unary{"int64[-1,2]", "shape: -1", "int64[-1]", "[]", "[]"},
		unary{"int64[-1]", "shape: [-1, 2]", "int64[-1,2]", "[1,2,3]", "!int64[3] cannot take the shape"},
		unary{"int64[-1]", "shape: []", "int64", "[]", "!cannot take the shape"})
}

func TestSlice(t *testing.T) {
	const grid = "[[1,2,3],[4,5,6]]"
	run(t, arrays.SliceKind,
		unary{"int64[-1,3]", "index: 0", "int64[3]", grid, "[1,2,3]"},
		unary{"int64[-1,3]", `index: "..., -1"`, "int64[-1]", grid, "[3,6]"},
		unary{"int64[2,3]", `index: "::-1, 1:99"`, "int64[2,2]", grid, "[[5,6],[2,3]]"},
		unary{"int64[2,3]", `index: "1, 2"`, "int64", grid, "6"},
		unary{"string[-1]", `index: "1:-1"`, "string[-1]", `["a"]`, "[]"},
		unary{"string[-1]", "index: -2", "string", `["a"]`, "!position -2 is outside axis 0 of string[1]"})
}

func TestSliceAgreesWithNumPy(t *testing.T) {
	lines := testenv.Python(t, nil, "-c", `
import json, random, numpy as np
random.seed(1)
a = np.arange(24).reshape(2, 4, 3)
end = lambda: random.choice(["", *map(str, range(-5, 6))])
cut = lambda: random.choice([str(random.randrange(-2, 2)), f"{end()}:{end()}", f"{end()}:{end()}:{random.choice([-3, -2, -1, 1, 2])}"])
print(json.dumps(a.tolist()))
for _ in range(500):
    cuts = [cut() for _ in range(random.randint(1, 3))]
    if random.random() < 0.3:
        cuts.insert(random.randint(0, len(cuts)), "...")
    part = eval(f"a[{','.join(cuts)}]")
    print(",".join(cuts), "int64" + str(list(part.shape)).replace(" ", "").replace("[]", ""), json.dumps(part.tolist()), sep="|")`)
	input, cases, _ := strings.Cut(strings.TrimSpace(string(lines)), "\n")
	for line := range strings.SplitSeq(cases, "\n") {
		c := strings.Split(line, "|")
		plan := dagtest.Open(t, steptest.Of(arrays.SliceKind, `input: "int64[2,4,3]"`, fmt.Sprintf("index: %q", c[0]), "output").Config(),
			arrays.SliceKind)
		if got := plan.Outputs()[0].Type.String(); got != c[1] {
			t.Errorf("%s is %s, and should be %s", c[0], got, c[1])
		}
		dagtest.Expect(t, plan, `{"input": `+input+`}`, `{"output": `+c[2]+`}`)
	}
}

func TestTake(t *testing.T) {
	steptest.Of(arrays.TakeKind, `input: "string[-1]", indexes: "int32[-1]"`, "", "output:string[-1]").Run(t,
		`{"input": ["a","b"], "indexes": [1,-2,1]}`, `{"output": ["b","a","b"]}`,
		`{"input": [], "indexes": []}`, `{"output": []}`,
		`{"input": ["a"], "indexes": [1]}`, "index 1 is outside axis 0 of string[1]")
	steptest.Of(arrays.TakeKind, `input: "fp32[2,-1]", indexes: uint64`, "axis: -1", "output:fp32[2]").Run(t,
		`{"input": [[1,2],[3,4]], "indexes": 1}`, `{"output": [2,4]}`,
		`{"input": [[1],[3]], "indexes": 18446744073709551615}`, "out of the range")
	step := steptest.Of(arrays.TakeKind, `input: "fp64[1,-1]", indexes: "int8[-1]"`, "", "output")
	zeros := strings.Repeat("0,", 3000) + "0"
	_, err := dagtest.Ask(t, dagtest.Open(t, step.Config(), step.Kind), `{"input": [[`+zeros+`]], "indexes": [`+zeros+`]}`)
	dagtest.ExpectError(t, err, "limit of 64 MiB")
	if dag.CodeOf(err) != dag.TooLarge {
		t.Errorf("not marked as too large: %v", err)
	}
}

func TestConcat(t *testing.T) {
	const both = "inputs: {second: b, first: a}"
	steptest.Of(arrays.ConcatKind, `a: "fp32[2]", b: fp32`, both, "output:fp32[3]").Run(t, `{"a": [1,2], "b": 3}`, `{"output": [3,1,2]}`)
	steptest.Of(arrays.ConcatKind, `a: "string[-1,1]", b: "string[-1,-1]"`, both, "output:string[-1,1]").Run(t,
		`{"a": [["x"]], "b": [["y"]]}`, `{"output": [["y"],["x"]]}`, `{"a": [["x"]], "b": []}`, `{"output": [["x"]]}`,
		`{"a": [], "b": []}`, `{"output": []}`, `{"a": [], "b": [["y","z"]]}`, "does not fit",
		`{"a": [["x"]], "b": [["y","z"]]}`, "does not fit")
	steptest.Of(arrays.ConcatKind, `a: "int8[-1,1]", b: "int8[-1,2]"`, both+", axis: -1", "output:int8[-1,3]").Run(t,
		`{"a": [[1],[2]], "b": [[3,4],[5,6]]}`, `{"output": [[3,4,1],[5,6,2]]}`, `{"a": [], "b": [[3,4]]}`, "does not fit")
}

func TestWrongConfigs(t *testing.T) {
	const inputs = `input: "fp32[2,3]", open: "fp32[-1,4]", indexes: int64`
	for _, c := range []struct {
		kind       dag.Kind
		keys, want string
	}{
		{arrays.CastKind, "to: float32", `unknown value "float32"`},
		{arrays.CastKind, "to: bytes, base64: true", "between string and bytes"},
		{arrays.ReshapeKind, "shape: [4]", "fp32[2,3] cannot take the shape [4]"},
		{arrays.ReshapeKind, "shape: [-1, 4]", "cannot take the shape"},
		{arrays.ReshapeKind, "shape: [6], inputs: {input: open}", "cannot take the shape"},
		{arrays.ReshapeKind, "shape: [-1, -1]", "only one size"},
		{arrays.SliceKind, "index: 2", "position 2 is outside axis 0"},
		{arrays.SliceKind, `index: ":, :, 0"`, "the axis of rows is not counted"},
		{arrays.SliceKind, `index: "::0"`, "cannot be 0"},
		{arrays.SliceKind, `index: "..., ..."`, "one ellipsis"},
		{arrays.TakeKind, "axis: 2", "has no axis 2"},
		{arrays.ConcatKind, "", "name the tensors"},
		{arrays.ConcatKind, "inputs: {a: input, b: indexes}", "cast them to one element type"},
		{arrays.ConcatKind, "inputs: {a: input, b: open}", "may differ only on axis 0"},
		{arrays.ExprKind, "expr: 1 +", "expr: unexpected token"},
		{arrays.ExprKind, "expr: indxes + 1", `did you mean "indexes"`},
		{arrays.ExprKind, "expr: 'indxes ?? 1'", `"indxes" is not wired`},
		{arrays.ExprKind, "expr: indexes, type: string", "its result is int64, but type says string"},
		{arrays.ExprKind, "expr: input * 2, type: fp32", "its result is fp32[-1,-1], but type says fp32"},
		{arrays.ExprKind, `expr: 'indexes > 0 ? 1 : "a"'`, "cannot be inferred"},
		{arrays.ExprKind, "expr: '{a: indexes}'", "expected numbers, booleans or text"},
	} {
		steptest.Refused(t, c.kind, inputs, c.keys, c.want)
	}
}

func TestExpr(t *testing.T) {
	run(t, arrays.ExprKind,
		unary{"int32", "expr: input * 2 + 1", "int64", "3", "7"},
		unary{"int64", "expr: input / 2", "fp32", "3", "1.5"},
		unary{"fp64", "expr: sigmoid(input)", "fp64", "0", "0.5"},
		unary{"fp32[2]", "expr: max(softmax(input / 2))", "fp32", "[0, 2]", "0.7310586"},
		unary{"fp32[-1]", "expr: 'map(input, # >= 0.7)'", "bool[-1]", "[0.7, 0.6]", "[true, false]"},
		unary{"fp32[-1]", "expr: 'filter(input, # > 1)'", "fp32[-1]", "[1]", "[]"},
		unary{"fp32[-1]", "expr: sum(input)", "fp32", "[]", "0"},
		unary{"fp32[-1,2]", `expr: input * 2, type: "fp16[-1,2]"`, "fp16[-1,2]", "[]", "[]"},
		unary{"fp32", "expr: 'input > 0.5 ? \"high\" : \"low\"'", "string", "0.6", `"high"`},
		unary{"fp32", "expr: 'input > 0 ? input : 0'", "fp32", "-1", "0"},
		unary{"fp32", "expr: 'input > 0 ? input : nil'", "fp32", "-1", "null"},
		unary{"fp32", "expr: '[input, 1]'", "fp32[-1]", "0.5", "[0.5, 1]"},
		unary{"fp32", "expr: round(input), type: int8", "int8", "2.6", "3"},
		unary{"fp32", "expr: input, type: int8", "int8", "2.6", "!not a whole number"},
		unary{"int64", "expr: input, type: uint8", "uint8", "-1", "!out of the range of uint8"},
		unary{"int64[-1]", `expr: input, type: "int64[2]"`, "int64[2]", "[1]", "!a list of 1 where one of 2 belongs"},
		unary{"int64[-1]", "expr: 'input[1]'", "int64", "[1]", "!index out of range"},
		unary{"string", "expr: upper(input) + \"!\"", "string", `"1+1"`, `"1+1!"`},
		unary{"bytes", "expr: input", "string", `{"b64": "/w=="}`, "!not UTF-8"})
	const inputs = "a: {type: fp32, optional: true}, b: {type: fp32, optional: true}"
	steptest.Of(arrays.ExprKind, inputs, "expr: 'a + (b ?? 0)'", "output:fp32").Run(t,
		`{"a": 1, "b": 2}`, `{"output": 3}`, `{"a": 1}`, `{"output": 1}`, `{"b": 2}`, `{"output": null}`)
	steptest.Of(arrays.ExprKind, inputs, "expr: '(a ?? b) + 1'", "output:fp32").Run(t,
		`{"b": 2}`, `{"output": 3}`, `{"a": null}`, `{"output": null}`)
}

func TestExprWiresStepOutputsAndWhenHasTheFunctions(t *testing.T) {
	plan := dagtest.Open(t, `
version: 1
ensembles:
  e:
    inputs: {logits: "fp32[2]"}
    steps:
      - {name: p, kind: expr, expr: softmax(logits)}
      - {name: best, kind: expr, expr: argmax(p.output), when: max(softmax(logits)) > 0.9}
    outputs: {best: best.output}`, arrays.ExprKind)
	dagtest.Expect(t, plan, `{"logits": [[0, 5], [0, 1]]}`, `{"best": [1, null]}`)
}

func TestExprCutsTextAtATokenizersOffsets(t *testing.T) {
	plan := dagtest.Open(t, `
version: 1
ensembles:
  e:
    inputs: {text: string, start: int64, end: int64}
    steps: [{name: s, kind: expr, expr: "text[:start] + '[PER]' + text[end:]", when: "text[start:end] == 'Anna'"}]
    outputs: {text: s.output}`, arrays.ExprKind)
	dagtest.Expect(t, plan, `{"text": "It’s Anna here", "start": 5, "end": 9}`, `{"text": "It’s [PER] here"}`)
}
