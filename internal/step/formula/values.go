package formula

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/tensor"
)

var (
	anyType    = reflect.TypeFor[any]()
	boolType   = reflect.TypeFor[bool]()
	intType    = reflect.TypeFor[int]()
	floatType  = reflect.TypeFor[float64]()
	stringType = reflect.TypeFor[string]()
)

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
		return converted(t, tensor.Values[string](t), same)
	case dtype == tensor.Bool:
		return converted(t, tensor.Values[bool](t), same)
	case dtype.IsInteger():
		return converted(t, t.Int64s(), func(n int64) int { return int(n) })
	case dtype == tensor.FP64:
		return converted(t, t.Float64s(), same)
	default:
		return converted(t, t.Float32s(), widen)
	}
}

func same[T any](value T) T { return value }

// converted returns a scalar's value, or a copy of a vector's.
func converted[From, To any](t tensor.Tensor, values []From, convert func(From) To) any {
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
		wide, _ = strconv.ParseFloat(string(strconv.AppendFloat(digits[:0], wide, 'e', -1, 32)), 64) // our own digits
	}
	return wide
}

// Tensor turns a result of Eval into a tensor of the given type. Nil is absent.
func Tensor(result any, want tensor.Type) (tensor.Tensor, error) {
	if result == nil {
		return tensor.Tensor{}, nil
	}
	c := collector{dtype: want.DType, shape: slices.Clone(want.Shape)}
	flat, err := c.collect(result)
	if err != nil {
		return flat, fmt.Errorf("the result is not %s: %w", want, err)
	}
	for axis, size := range c.shape {
		c.shape[axis] = max(size, 0)
	}
	return flat.Reshape(c.shape...)
}

// collector flattens nested lists, and learns the variable sizes of their shape.
type collector struct {
	dtype  tensor.DType
	shape  []int
	texts  []string
	ints   []int64
	floats []float64
}

func (c *collector) collect(result any) (tensor.Tensor, error) {
	switch err := c.walk(result, 0); {
	case err != nil:
		return tensor.Tensor{}, err
	case c.dtype.IsText():
		return tensor.Vector(c.texts).As(c.dtype), nil
	case c.dtype.IsInteger():
		return tensor.Vector(c.ints).Cast(c.dtype)
	default:
		return tensor.Vector(c.floats).Cast(c.dtype)
	}
}

func (c *collector) walk(value any, axis int) error {
	list := reflect.ValueOf(value)
	switch {
	case (list.Kind() == reflect.Slice) != (axis < len(c.shape)):
		return errors.New("it has another number of axes")
	case axis == len(c.shape):
		return c.add(value)
	case c.shape[axis] == tensor.Variable:
		c.shape[axis] = list.Len()
	case c.shape[axis] != list.Len():
		return fmt.Errorf("it has a list of %d where one of %d belongs", list.Len(), c.shape[axis])
	}
	for i := range list.Len() {
		if err := c.walk(list.Index(i).Interface(), axis+1); err != nil {
			return err
		}
	}
	return nil
}

func (c *collector) add(value any) error {
	number, isNumber := float(value)
	whole, isInt := value.(int)
	text, isText := value.(string)
	truth, isBool := value.(bool)
	switch {
	case isText && c.dtype == tensor.String && !utf8.ValidString(text):
		return errors.New("it is not UTF-8")
	case isText && c.dtype.IsText():
		c.texts = append(c.texts, text)
	case isBool && c.dtype == tensor.Bool:
		if truth {
			number = 1
		}
		c.floats = append(c.floats, number)
	case isNumber && c.dtype.IsFloat():
		c.floats = append(c.floats, number)
	case isInt && c.dtype.IsInteger():
		c.ints = append(c.ints, int64(whole))
	case isNumber && c.dtype.IsInteger():
		if number != math.Trunc(number) || math.Abs(number) >= 1<<63 {
			return errors.New("it is not a whole number in range: round it, or declare a float type")
		}
		c.ints = append(c.ints, int64(number))
	default:
		return fmt.Errorf("it holds a value of type %T", value)
	}
	return nil
}

func float(value any) (float64, bool) {
	if whole, ok := value.(int); ok {
		return float64(whole), true
	}
	number, ok := value.(float64)
	return number, ok
}
