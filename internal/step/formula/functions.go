package formula

import (
	"math"
	"slices"

	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/vm/runtime"
)

// functions are added to the language. Some replace the library's own, which take no lists, or pass over NaN and empty
// lists. Like the library's, they may panic on a value of the wrong type: running a program turns that into an error.
var functions = map[string]*builtin.Function{
	"exp":     floatFunction(math.Exp),
	"log":     floatFunction(math.Log),
	"log2":    floatFunction(math.Log2),
	"log10":   floatFunction(math.Log10),
	"log1p":   floatFunction(math.Log1p),
	"sqrt":    floatFunction(math.Sqrt),
	"sin":     floatFunction(math.Sin),
	"cos":     floatFunction(math.Cos),
	"tanh":    floatFunction(math.Tanh),
	"ceil":    floatFunction(math.Ceil),
	"floor":   floatFunction(math.Floor),
	"sigmoid": floatFunction(func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }),
	"abs":     elementwise(1, 1, nil, func(x []any) any { return builtin.Abs(x[0]) }),
	"isnan":   elementwise(1, 1, boolType, func(x []any) any { return math.IsNaN(runtime.ToFloat64(x[0])) }),
	"round":   elementwise(1, 2, floatType, round),
	"clip":    elementwise(3, 3, nil, func(x []any) any { return lesser(greater(x[0], x[1]), x[2]) }),
	"softmax": vectorFunction(floatType, 1, softmax),
	"norm":    vectorFunction(floatType, 0, norm),
	"argmax":  vectorFunction(intType, 0, func(v []float64) (any, error) { return positionOf(v, slices.Max) }),
	"argmin":  vectorFunction(intType, 0, func(v []float64) (any, error) { return positionOf(v, slices.Min) }),
	"max":     aggregateFunction(nil, func(values []any) any { return reduce(values, greater) }),
	"min":     aggregateFunction(nil, func(values []any) any { return reduce(values, lesser) }),
	"mean":    aggregateFunction(floatType, mean),
}

func addFunctions(config *conf.Config) {
	for _, table := range []map[string]*builtin.Function{functions, operators, textFunctions} {
		for name, function := range table {
			named := *function
			named.Name = name
			config.Functions[name] = &named
		}
	}
}

func toFloat(value any) float64 { return runtime.ToFloat64(value) }

// round takes halves to the even side, as NumPy does.
func round(x []any) any {
	scale := 1.0
	if len(x) == 2 {
		scale = math.Pow(10, toFloat(x[1]))
	}
	return math.RoundToEven(toFloat(x[0])*scale) / scale
}

// greater returns the greater of two numbers, or NaN if either is NaN.
func greater(a, b any) any {
	if runtime.Less(a, b) || math.IsNaN(toFloat(b)) {
		return b
	}
	return a
}

// lesser returns the lesser of two numbers, or NaN if either is NaN.
func lesser(a, b any) any {
	if runtime.More(a, b) || math.IsNaN(toFloat(b)) {
		return b
	}
	return a
}

func reduce(values []any, f func(a, b any) any) any {
	result := values[0]
	for _, value := range values {
		result = f(result, value)
	}
	return result
}

func mean(values []any) any {
	sum := 0.0
	for _, value := range values {
		sum += toFloat(value)
	}
	return sum / float64(len(values))
}

var errEmpty = safeErrorf("the list is empty")

// softmax overwrites vector with its softmax, and returns it.
func softmax(vector []float64) (any, error) {
	if len(vector) == 0 {
		return vector, nil
	}
	largest := slices.Max(vector)
	sum := 0.0
	for i, x := range vector {
		vector[i] = math.Exp(x - largest)
		sum += vector[i]
	}
	for i := range vector {
		vector[i] /= sum
	}
	return vector, nil
}

func norm(vector []float64) (any, error) {
	sum := 0.0
	for _, x := range vector {
		sum += x * x
	}
	return math.Sqrt(sum), nil
}

// positionOf returns the first place of an extreme, or of a NaN if there is one.
func positionOf(vector []float64, extreme func([]float64) float64) (any, error) {
	if len(vector) == 0 {
		return nil, errEmpty
	}
	want := extreme(vector)
	return slices.IndexFunc(vector, func(x float64) bool { return x == want || math.IsNaN(x) }), nil
}
