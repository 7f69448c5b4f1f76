package formula_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/step/formula"
	"github.com/tutti-gateway/tutti/tensor"
)

var row = map[string]tensor.Tensor{
	"n": tensor.Scalar[int32](3), "a.score": tensor.Scalar[float32](0.7), "text": tensor.Scalar("secret"),
	"v": tensor.Vector([]float32{3, -4}), "ids": tensor.Vector([]int64{1, 2, 3}), "m": tensor.New([]float64{1, 2, 4, 3}, 2, 2),
	"none": tensor.Vector([]float32{}), "nan": tensor.Vector([]float64{1, math.NaN(), 2}), "huge": tensor.Scalar[uint64](1 << 63),
	"my-step.out": tensor.Scalar(true), "log": tensor.Scalar(2.0), "count": tensor.Scalar[int64](2),
	"note": tensor.Scalar("It’s Zoë 🙂!"), "names": tensor.Vector([]string{"Zoë", "Éva"}),
	"files": tensor.Vector([]string{"éa"}).As(tensor.Bytes),
	"file":  tensor.Scalar("é\xffa").As(tensor.Bytes), "doc": tensor.Scalar(`{"name": "Éva", "items": [{"n": "é"}]}`),
}

// absent has the types of the tensors that the row lacks.
var absent = map[string]tensor.Type{
	"b.score": tensor.TypeOf(tensor.FP32), "b.index": tensor.TypeOf(tensor.Int64),
	"b.label": tensor.TypeOf(tensor.String), "b.list": tensor.TypeOf(tensor.FP32, 2),
}

func compile(source string) (*formula.Program, []tensor.Tensor, error) {
	names, err := formula.Names(source)
	if err != nil {
		return nil, nil, err
	}
	types := make([]tensor.Type, len(names))
	values := make([]tensor.Tensor, len(names))
	for i, name := range names {
		values[i] = row[name]
		types[i] = absent[name]
		if !values[i].Absent() {
			types[i] = values[i].Type()
		}
	}
	program, err := formula.Compile(source, types)
	return program, values, err
}

// eval returns the inferred type and the value as JSON.
func eval(t *testing.T, source string) (inferred, value string, err error) {
	t.Helper()
	program, values, err := compile(source)
	if err != nil {
		t.Errorf("%s: %v", source, err)
		return "", "", err
	}
	result, err := program.Eval(begin(t.Context(), t), values)
	if err != nil {
		return "", "", err
	}
	want, err := program.Type()
	if err != nil || !want.Known() {
		return want.String(), "", err
	}
	out, err := formula.Tensor(result, want)
	return want.String(), string(tensorjson.Append(nil, out)), err
}

func TestNames(t *testing.T) {
	const source = `let x = a.score; exp(x) > (b.score ?? n) && $env["my-step.out"] && text != nil && any(v, # > a.score)`
	if names, err := formula.Names(source); !slices.Equal(names, []string{"a.score", "b.score", "n", "my-step.out", "text", "v"}) {
		t.Errorf("names: %v %v", names, err)
	}
	if names := formula.Optional(source); !slices.Equal(names, []string{"b.score", "n", "text"}) {
		t.Errorf("optional: %v", names)
	}
}

func TestComparisonWithAnAbsentTensorIsFalse(t *testing.T) {
	for want, sources := range map[string][]string{
		"false": {
			"b.score > 0", "b.score <= 0", "b.score == 0", "b.score != 0", "b.index == 0", "b.index != n", `b.label != "x"`,
			"0 < b.score < 1", "a.score + b.score > 0", "sigmoid(b.score) > 0", "max(b.list * 2) > 0", "len(b.list) == 0", "b.list[0] > 0",
			`b.label in ["x"]`, `b.label not in ["x"]`, `b.label + "s" not in ["x"]`, "1 not in b.list", `b.label not contains "x"`,
			`b.label matches ""`, `b.label startsWith ""`, `b.label endsWith ""`, "b.score != nil", "(b.score ?? 0) != b.index",
			"b.score > 0 && a.score > 0", `text not in ["secret"]`,
		},
		"true": {
			"b.score > 0.5 || a.score > 0.5", "!(b.score > 0)", `not (b.label in ["x"])`, "b.score == nil", "(b.score ?? 1) > 0",
			"(b.score ?? a.score) > 0", "(a.score ?? b.score) > 0", `text not in ["x"]`, "(b.score != nil ? b.score : 1) > 0",
		},
	} {
		for _, source := range sources {
			if _, got, err := eval(t, source); got != want {
				t.Errorf("%s is %s (%v), and should be %s", source, got, err, want)
			}
		}
	}
	for _, source := range []string{"b.score + 1", "exp(b.score)", "v * b.list", "softmax(b.list)", "max(b.list)"} {
		if _, _, err := eval(t, source); !errors.Is(err, formula.ErrAbsent) {
			t.Errorf("%s: %v", source, err)
		}
	}
}

func TestValuesAndTypes(t *testing.T) {
	for source, want := range map[string]string{
		"a.score >= 0.7 && a.score <= 0.7": "bool true",
		`$env["my-step.out"]`:              "bool true",
		"log + count":                      "fp64 4",
		"exp(1) + log(10) + sqrt(n + 1)":   "fp64 7.020867",
		"[log2(8), log10(100), log1p(0)]":  "fp64[-1] [3,2,0]",
		"[sin(1), cos(1), tanh(1)]":        "fp64[-1] [0.841471,0.540302,0.761594]",
		"sigmoid([-1000, 0, 1000])":        "fp64[-1] [0,0.5,1]",
		"softmax([1000, 1001])":            "fp64[-1] [0.268941,0.731059]",
		"softmax(m)":                       "fp64[-1,-1] [[0.268941,0.731059],[0.731059,0.268941]]",
		"softmax(none)":                    "fp64[-1] []",
		"argmax(m)":                        "int64[-1] [1,0]",
		"[argmin(v), argmax(nan)]":         "int64[-1] [1,1]",
		"v / norm(v)":                      "fp64[-1] [0.6,-0.8]",
		"-v * 2 + 1":                       "fp64[-1] [-5,9]",
		"exp(v * 0) * 2 + v ** 2":          "fp64[-1] [11,18]",
		"(ids * 2 - 1) % n":                "int64[-1] [1,0,2]",
		"ids / 2":                          "fp64[-1] [0.5,1,1.5]",
		"m - v":                            "fp64[-1,-1] [[-2,6],[1,7]]",
		"v * [0.5, 2]":                     "fp64[-1] [1.5,-8]",
		"map(v, # * 2) + 1":                "fp64[-1] [7,-7]",
		"map(m, sum(# * v))":               "fp64[-1] [-5,0]",
		"let w = v * 2; w + w":             "fp64[-1] [12,-16]",
		"none * 2":                         "fp64[-1] []",
		"abs(-ids)":                        "int64[-1] [1,2,3]",
		"clip(v, 0, 1)":                    "fp64[-1] [1,0]",
		"round([0.5, 1.5, 2.6])":           "fp64[-1] [0,2,3]",
		"round(1.2345, 2)":                 "fp64 1.23",
		"floor(v / 2) + ceil(0.1)":         "fp64[-1] [2,-1]",
		"isnan(nan)":                       "bool[-1] [false,true,false]",
		"[max(nan), min(nan)]":             `fp64[-1] ["NaN","NaN"]`,
		"max(ids) + min(n, 9)":             "int64 6",
		"max(n, 0.5)":                      "fp64 3",
		"mean(m)":                          "fp64 2.5",
		"map(filter(ids, # > 1), # / 2)":   "fp64[-1] [1,1.5]",
		"sum(map(v, # * 2))":               "fp64 -2",
		"sort(v)[0]":                       "fp64 -4",
		"[[1, 2], [n, 0.5]]":               "fp64[-1,-1] [[1,2],[3,0.5]]",
		"(b.list ?? [1, 2]) * 2":           "fp64[-1] [2,4]",
		"(b.score ?? 0) + a.score":         "fp64 0.7",
		"sum(ids)":                         "int64 6",
		"n > 0 ? 1 : 0.5":                  "fp64 1",
		"b.score ?? 0":                     "fp64 0",
		`split(text, "c")`:                 `string[-1] ["se","ret"]`,
	} {
		wantType, wantValue, _ := strings.Cut(want, " ")
		if inferred, value, err := eval(t, source); inferred != wantType || !dagtest.Similar(value, wantValue, 1e-6) {
			t.Errorf("%s is %s %s (%v), and should be %s", source, inferred, value, err, want)
		}
	}
}

func TestFaultsOfARowQuoteNoText(t *testing.T) {
	for source, want := range map[string]string{
		"int(text)":       "does not suit the operation at character 1",
		"1 + float(text)": "does not suit the operation at character 5",
		"date(text)":      "does not suit",
		"fromJSON(text)":  "does not suit",
		"v + ids":         "lists of 2 and 3",
		"max(none)":       "the list is empty",
		"mean(none)":      "the list is empty",
		"argmax(none)":    "the list is empty",
		"v[n]":            "index out of range",
		"1 % (n - 3)":     "divide by zero",
		"huge > 0":        "out of the range of int64",
		"1..n * 1000000":  "memory budget",
	} {
		_, _, err := eval(t, source)
		dagtest.ExpectError(t, err, want)
		if err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", source, err)
		}
	}
}

func TestRefusedAtLoad(t *testing.T) {
	for source, want := range map[string]string{
		"now()":             "now",
		"text matches text": "a pattern in quotes",
		"exp(text)":         "expected numbers",
		"text + v":          "expected numbers",
		"sqrt(1, 2)":        "wrong number of arguments",
		"softmax(n)":        "expected a list",
		"max(v, 0)":         "use clip",
		"text > 1":          "mismatched types",
		"sigmod(1)":         "unknown name sigmod",
	} {
		_, _, err := compile(source)
		dagtest.ExpectError(t, err, want)
	}
	_, err := formula.Compile("x", []tensor.Type{tensor.AnyShape(tensor.FP32)})
	dagtest.ExpectError(t, err, "reshape it first")
}

func TestAnAbsentTensorHidesNoOtherFault(t *testing.T) {
	if _, _, err := eval(t, `(b.index ?? 0) + int(text)`); err == nil || errors.Is(err, formula.ErrAbsent) {
		t.Errorf("got %v", err)
	}
}

func TestEveryUseOfAnAbsentTensorSaysSo(t *testing.T) {
	for _, source := range []string{
		`-b.score`, `b.index % 2`, `2 ** b.score`, `abs(b.score)`, `int(b.score)`, `float(b.label)`,
		`round(b.score)`, `b.list[0]`, `v[b.index]`,
		`b.list[0:1]`, `v[b.index:]`, `len(b.label)`, `upper(b.label)`, `trim(b.label)`, `split(b.label, ",")`,
		`b.label + "x"`, `map(b.list, # * 2)`,
		`filter(b.list, # > 0)`, `sum(b.list)`, `mean(b.list)`, `sigmoid(b.score)`, `1..b.index`,
		`repeat(text, b.index)`, `hasPrefix(b.label, "a")`,
	} {
		if _, _, err := eval(t, source); err != nil && !errors.Is(err, formula.ErrAbsent) {
			t.Errorf("%s: %v", source, err)
		}
	}
}
