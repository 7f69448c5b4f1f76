package onnx_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// Without its guard, each Div here ends the process.
func TestTheLeastIntegerOverMinusOne(t *testing.T) {
	const all = "q = Div(a, b)  r = Mod(a, b)  f = Mod<fmod=1>(a, b)"
	const graph = `<ir_version: 9, opset_import: ["": %d, "own": 1]>
		g (TYPE[N] a, TYPE[N] b) => (TYPE[N] q, TYPE[N] r, TYPE[N] f) <bool yes = {1}> { %s } %s`
	branch := func(name string) string {
		return strings.ReplaceAll("#_branch = # () => (TYPE[N] #q, TYPE[N] #r, TYPE[N] #f) "+
			"{ #q = Div(a, b)  #r = Mod(a, b)  #f = Mod<fmod=1>(a, b) }", "#", name)
	}
	for name, c := range map[string]struct{ graph, keys string }{
		"inputs":         {fmt.Sprintf(graph, 19, all, ""), ""},
		"rewrite: false": {fmt.Sprintf(graph, 19, all, ""), "rewrite: false"},
		"an old opset": {
			fmt.Sprintf(graph, 10, "x = Identity(a)  n = Neg(b)  y = Neg(n)  "+strings.ReplaceAll(all, "a, b", "x, y"), ""), "",
		},
		"a subgraph": {fmt.Sprintf(graph, 13, "q, r, f = If(yes) <"+branch("then")+", "+branch("else")+">", ""), ""},
		"a function": {
			fmt.Sprintf(graph, 19, "q, r, f = own.All(a, b)",
				`<domain: "own", opset_import: ["": 19]> All (a, b) => (q, r, f) { `+all+" }"), "",
		},
	} {
		for element, least := range map[string]string{"int32": "-2147483648", "int64": "-9223372036854775808"} {
			t.Run(name+", "+element, func(t *testing.T) {
				model := testenv.ONNX(t, strings.ReplaceAll(c.graph, "TYPE", element))
				text := config(model, "a: "+element+", b: "+element, c.keys, "q: m.q, r: m.r, f: m.f")
				dagtest.Run(t, dagtest.Case{Config: text, Rows: []dagtest.Example{
					{In: `{"a": ` + least + `, "b": -1}`, Out: `{"q": ` + least + `, "r": 0, "f": 0}`},
					{In: `{"a": 7, "b": -1}`, Out: `{"q": -7, "r": 0, "f": 0}`},
					{In: `{"a": 7, "b": -2}`, Out: `{"q": -3, "r": -1, "f": 1}`},
					{In: `{"a": 7, "b": 0}`, Err: "by zero"},
				}}, kind)
			})
		}
	}
}

func TestAConstantMinusOne(t *testing.T) {
	model := testenv.ONNX(t, "g (int64[N] a) => (int64[N] r) <int64 b = {-1}> { r = Mod(a, b) }")
	dagtest.Expect(t, dagtest.Open(t, config(model, "a: int64", "", "r: m.r"), kind), `{"a": -9223372036854775808}`, `{"r": 0}`)
}

func TestAGuardOfUnknownTypeChangesNoAnswer(t *testing.T) {
	for _, c := range [][4]string{
		{"float", "fp32", `{"a": [3, 1, 1], "b": [-1, -0.0, 4]}`, `{"q": [-3, "-Infinity", 0.25]}`},
		{"uint64", "uint64", `{"a": [7], "b": [18446744073709551615]}`, `{"q": [0]}`},
		{"uint8", "uint8", `{"a": [255], "b": [255]}`, `{"q": [1]}`},
	} {
		model := testenv.ONNX(t, fmt.Sprintf(`<ir_version: 9, opset_import: ["": 19, "own": 1]>
			g (%s[N] a, %[1]s[N] b) => (%[1]s[N] q) { q = own.Over(a, b) }
			<domain: "own", opset_import: ["": 19]> Over (a, b) => (q) { q = Div(a, b) }`, c[0]))
		dagtest.Expect(t, dagtest.Open(t, config(model, "a: "+c[1]+", b: "+c[1], "", "q: m.q"), kind), c[2], c[3])
	}
}
