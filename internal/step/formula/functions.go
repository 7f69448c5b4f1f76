package formula

import (
	"errors"
	"math"
	"reflect"
	"slices"

	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/vm/runtime"
)

// functions are added to the language. Some replace its own, which take no lists or pass over NaN and empty ones.
// Like its own, they may panic on a value of the wrong type: the program's run turns that into an error.
var functions = map[string]*builtin.Function{
	"exp": ofFloat(math.Exp), "log": ofFloat(math.Log), "log2": ofFloat(math.Log2), "log10": ofFloat(math.Log10),
	"log1p": ofFloat(math.Log1p), "sqrt": ofFloat(math.Sqrt), "sin": ofFloat(math.Sin), "cos": ofFloat(math.Cos),
	"tanh": ofFloat(math.Tanh), "ceil": ofFloat(math.Ceil), "floor": ofFloat(math.Floor),
	"sigmoid": ofFloat(func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }),
	"abs":     elementwise(1, 1, nil, func(x []any) any { return builtin.Abs(x[0]) }),
	"isnan":   elementwise(1, 1, boolType, func(x []any) any { return math.IsNaN(runtime.ToFloat64(x[0])) }),
	"round":   elementwise(1, 2, floatType, round),
	"clip":    elementwise(3, 3, nil, func(x []any) any { return least(greatest(x[0], x[1]), x[2]) }),
	"softmax": ofVector(floatType, 1, softmax),
	"norm":    ofVector(floatType, 0, norm),
	"argmax":  ofVector(intType, 0, func(v []float64) (any, error) { return positionOf(v, slices.Max) }),
	"argmin":  ofVector(intType, 0, func(v []float64) (any, error) { return positionOf(v, slices.Min) }),
	"max":     ofAll(nil, func(all []any) any { return fold(all, greatest) }),
	"min":     ofAll(nil, func(all []any) any { return fold(all, least) }),
	"mean":    ofAll(floatType, mean),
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

func ofFloat(f func(float64) float64) *builtin.Function {
	return elementwise(1, 1, floatType, func(x []any) any { return f(number(x[0])) })
}

func number(value any) float64 { return runtime.ToFloat64(value) }

// round takes halves to the even side, as NumPy does.
func round(x []any) any {
	scale := 1.0
	if len(x) == 2 {
		scale = math.Pow(10, number(x[1]))
	}
	return math.RoundToEven(number(x[0])*scale) / scale
}

func greatest(a, b any) any {
	if runtime.Less(a, b) || math.IsNaN(number(b)) {
		return b
	}
	return a
}

func least(a, b any) any {
	if runtime.More(a, b) || math.IsNaN(number(b)) {
		return b
	}
	return a
}

func fold(all []any, f func(a, b any) any) any {
	result := all[0]
	for _, value := range all {
		result = f(result, value)
	}
	return result
}

func mean(all []any) any {
	sum := 0.0
	for _, value := range all {
		sum += number(value)
	}
	return sum / float64(len(all))
}

var errEmpty = faultf("the list is empty")

// ofAll makes a function of all the numbers in its arguments, of which there must be some.
func ofAll(result reflect.Type, f func(all []any) any) *builtin.Function {
	return &builtin.Function{
		Func: func(args ...any) (any, error) {
			all := appendFlat(nil, args)
			if len(all) == 0 {
				return nil, errEmpty
			}
			return f(all), nil
		},
		Validate: func(types []reflect.Type) (reflect.Type, error) {
			element, rank, err := numeric(types)
			switch {
			case err != nil:
				return nil, err
			case len(types) > 1 && rank > 0:
				return nil, errors.New("expected one list, or several numbers: to bound each element, use clip")
			case result != nil:
				element = result
			}
			return element, checkCount(len(types), 1, math.MaxInt)
		},
	}
}

func appendFlat(all []any, value any) []any {
	list := reflect.ValueOf(value)
	if list.Kind() != reflect.Slice {
		return append(all, value)
	}
	for i := range list.Len() {
		all = appendFlat(all, list.Index(i).Interface())
	}
	return all
}

// ofVector makes a function that works along the last axis, and leaves that many axes in its place.
func ofVector(result reflect.Type, axes int, f func([]float64) (any, error)) *builtin.Function {
	return &builtin.Function{
		Func: func(args ...any) (any, error) { return alongLast(args[0], f) },
		Validate: func(types []reflect.Type) (reflect.Type, error) {
			element, rank, err := numeric(types)
			switch err := errors.Join(err, checkCount(len(types), 1, 1)); {
			case err != nil || element == anyType:
				return listOf(anyType, min(rank, axes)), err
			case rank == 0:
				return nil, errors.New("expected a list, but got one number")
			}
			return listOf(result, rank-1+axes), nil
		},
	}
}

func alongLast(value any, f func([]float64) (any, error)) (_ any, err error) {
	list := reflect.ValueOf(value)
	if depth(value) == 1 {
		vector := make([]float64, list.Len())
		for i := range vector {
			vector[i] = number(list.Index(i).Interface())
		}
		return f(vector)
	}
	out := make([]any, list.Len())
	for i := range out {
		out[i], err = alongLast(list.Index(i).Interface(), f)
		if err != nil {
			return nil, err
		}
	}
	return out, nil
}

// softmax works in place.
func softmax(vector []float64) (any, error) {
	if len(vector) == 0 {
		return vector, nil
	}
	top := slices.Max(vector)
	sum := 0.0
	for i, x := range vector {
		vector[i] = math.Exp(x - top)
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
