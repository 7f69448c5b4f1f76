package formula

import (
	"math"
	"reflect"
	"strconv"

	"github.com/tutti-gateway/tutti/tensor"
)

var (
	anyType    = reflect.TypeFor[any]()
	boolType   = reflect.TypeFor[bool]()
	intType    = reflect.TypeFor[int]()
	floatType  = reflect.TypeFor[float64]()
	stringType = reflect.TypeFor[string]()
)

// goType returns the type that an expression sees for a tensor.
func goType(dtype tensor.DType, rank int) reflect.Type {
	switch {
	case dtype.IsText():
		return listOf(stringType, rank)
	case dtype == tensor.Bool:
		return listOf(boolType, rank)
	case dtype.IsInteger():
		return listOf(intType, rank)
	default:
		return listOf(floatType, rank)
	}
}

func listOf(element reflect.Type, rank int) reflect.Type {
	for range rank {
		element = reflect.SliceOf(element)
	}
	return element
}

// elementOf undoes listOf.
func elementOf(t reflect.Type) (element reflect.Type, rank int) {
	for ; t.Kind() == reflect.Slice; t = t.Elem() {
		rank++
	}
	return t, rank
}

// goValue returns a tensor as a value of its goType, or nil if the tensor is absent.
func goValue(t tensor.Tensor) any {
	switch dtype := t.DType(); {
	case t.Absent():
		return nil
	case t.Rank() > 1:
		list := reflect.MakeSlice(goType(dtype, t.Rank()), t.Dim(0), t.Dim(0))
		for i := range t.Dim(0) {
			list.Index(i).Set(reflect.ValueOf(goValue(t.Index(i))))
		}
		return list.Interface()
	case dtype.IsText():
		return convertValues(t, tensor.Values[string](t), identity)
	case dtype == tensor.Bool:
		return convertValues(t, tensor.Values[bool](t), identity)
	case dtype.IsInteger():
		return convertValues(t, t.Int64s(), func(n int64) int { return int(n) })
	case dtype == tensor.FP64:
		return convertValues(t, t.Float64s(), identity)
	default:
		return convertValues(t, t.Float32s(), widen)
	}
}

func identity[T any](value T) T { return value }

// convertValues returns a scalar's value, or a copy of a vector's.
func convertValues[From, To any](t tensor.Tensor, values []From, convert func(From) To) any {
	if t.Rank() == 0 {
		return convert(values[0])
	}
	list := make([]To, len(values))
	for i, value := range values {
		list[i] = convert(value)
	}
	return list
}

// widen returns the number that a reply shows for f. The exact value of the float32 0.7 would fail "score >= 0.7".
func widen(f float32) float64 {
	wide := float64(f)
	if wide != math.Trunc(wide) {
		var digits [24]byte
		wide, _ = strconv.ParseFloat(string(strconv.AppendFloat(digits[:0], wide, 'e', -1, 32)), 64) // AppendFloat has just written them
	}
	return wide
}
