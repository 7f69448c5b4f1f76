package formula

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/tensor"
)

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
		c.shape[axis] = max(size, 0) // an empty list says nothing of the axes inside it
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

// collect returns a result's elements as a vector.
func (c *collector) collect(result any) (tensor.Tensor, error) {
	if err := c.walk(result, 0); err != nil {
		return tensor.Tensor{}, err
	}
	switch {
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
	isList := list.Kind() == reflect.Slice
	wantsList := axis < len(c.shape)
	switch {
	case isList != wantsList:
		return errors.New("it has another number of axes")
	case !isList:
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
	number, isNumber := asNumber(value)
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

func asNumber(value any) (float64, bool) {
	if whole, ok := value.(int); ok {
		return float64(whole), true
	}
	number, ok := value.(float64)
	return number, ok
}
