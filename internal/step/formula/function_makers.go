package formula

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"

	"github.com/expr-lang/expr/builtin"
)

// floatFunction makes a function that applies f to each element.
func floatFunction(f func(float64) float64) *builtin.Function {
	return elementwise(1, 1, floatType, func(x []any) any { return f(toFloat(x[0])) })
}

// aggregateFunction makes a function of all the numbers in its arguments, of which there must be at least one. With no
// result type, the function gives the widest type of its arguments.
func aggregateFunction(result reflect.Type, f func(values []any) any) *builtin.Function {
	return &builtin.Function{
		Func: func(args ...any) (any, error) {
			values := appendFlat(nil, args)
			if len(values) == 0 {
				return nil, errEmpty
			}
			return f(values), nil
		},
		Validate: func(types []reflect.Type) (reflect.Type, error) {
			element, rank, err := numericType(types)
			if err != nil {
				return nil, err
			}
			if len(types) > 1 && rank > 0 {
				return nil, errors.New("expected one list, or several numbers: to bound each element, use clip")
			}
			return cmp.Or(result, element), checkArgumentCount(len(types), 1, math.MaxInt)
		},
	}
}

// appendFlat appends the elements of a value, however deeply its lists nest.
func appendFlat(values []any, value any) []any {
	list := reflect.ValueOf(value)
	if list.Kind() != reflect.Slice {
		return append(values, value)
	}
	for i := range list.Len() {
		values = appendFlat(values, list.Index(i).Interface())
	}
	return values
}

// vectorFunction makes a function that works along the last axis. axes is the rank of what f returns.
func vectorFunction(result reflect.Type, axes int, f func([]float64) (any, error)) *builtin.Function {
	return &builtin.Function{
		Func: func(args ...any) (any, error) { return alongLastAxis(args[0], f) },
		Validate: func(types []reflect.Type) (reflect.Type, error) {
			element, rank, err := numericType(types)
			err = errors.Join(err, checkArgumentCount(len(types), 1, 1))
			if err != nil || element == anyType {
				return listOf(anyType, min(rank, axes)), err
			}
			if rank == 0 {
				return nil, errors.New("expected a list, but got one number")
			}
			return listOf(result, rank-1+axes), nil
		},
	}
}

func alongLastAxis(value any, f func([]float64) (any, error)) (_ any, err error) {
	list := reflect.ValueOf(value)
	if listDepth(value) == 1 {
		vector := make([]float64, list.Len())
		for i := range vector {
			vector[i] = toFloat(list.Index(i).Interface())
		}
		return f(vector)
	}
	out := make([]any, list.Len())
	for i := range out {
		out[i], err = alongLastAxis(list.Index(i).Interface(), f)
		if err != nil {
			return nil, err
		}
	}
	return out, nil
}

// elementwise makes a function of numbers work on lists.
// With no result type, the function gives the widest type of its arguments.
func elementwise(least, most int, result reflect.Type, f func(args []any) any) *builtin.Function {
	return &builtin.Function{
		Func: func(args ...any) (any, error) { return broadcast(args, f) },
		Validate: func(types []reflect.Type) (reflect.Type, error) {
			if err := checkArgumentCount(len(types), least, most); err != nil {
				return nil, err
			}
			element, rank, err := numericType(types)
			if err != nil || element == anyType { // such an element may yet turn out to be a list
				return listOf(anyType, rank), err
			}
			return listOf(cmp.Or(result, element), rank), nil
		},
	}
}

// numericType returns the type that holds the elements of all the given types, and the most axes that one has.
func numericType(types []reflect.Type) (widest reflect.Type, rank int, err error) {
	widest = intType
	for _, t := range types {
		element, axes := elementOf(t)
		if element != intType && element != floatType && element != anyType {
			return nil, 0, fmt.Errorf("expected numbers, but got %s", t)
		}
		rank = max(rank, axes)
		if widest != anyType && element != intType {
			widest = element
		}
	}
	return widest, rank, nil
}

func checkArgumentCount(got, least, most int) error {
	if got < least || got > most {
		return fmt.Errorf("wrong number of arguments: %d", got)
	}
	return nil
}
