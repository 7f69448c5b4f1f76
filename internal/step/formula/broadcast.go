package formula

import (
	"fmt"
	"math"
	"reflect"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/vm/runtime"
)

// operators are those that work on lists too. Each is also a function, under a name that cannot be typed.
var operators = map[string]*builtin.Function{
	"+":  elementwise(2, 2, nil, checked(runtime.Add)),
	"-":  elementwise(2, 2, nil, checked(runtime.Subtract)),
	"*":  elementwise(2, 2, nil, checked(runtime.Multiply)),
	"%":  elementwise(2, 2, intType, func(x []any) any { return runtime.Modulo(x[0], x[1]) }),
	"/":  elementwise(2, 2, floatType, func(x []any) any { return runtime.Divide(x[0], x[1]) }),
	"**": elementwise(2, 2, floatType, func(x []any) any { return runtime.Exponent(x[0], x[1]) }),
	"^":  elementwise(2, 2, floatType, func(x []any) any { return runtime.Exponent(x[0], x[1]) }),
}

// checked makes an operator give an error where integers would wrap around.
func checked(operator func(a, b any) any) func([]any) any {
	return func(x []any) any {
		result := operator(x[0], x[1])
		if n, isInt := result.(int); isInt {
			near := runtime.ToFloat64(operator(runtime.ToFloat64(x[0]), runtime.ToFloat64(x[1])))
			if math.Abs(near-float64(n)) > 1<<62 {
				return faultf("an integer is out of the range of int64")
			}
		}
		return result
	}
}

// broadcaster turns arithmetic on lists and on integers into calls. Each pass makes types known to the next.
type broadcaster struct{ changed bool }

func (b *broadcaster) Reset() { b.changed = false }

func (b *broadcaster) ShouldRepeat() bool { return b.changed }

func (b *broadcaster) Visit(node *ast.Node) {
	var (
		operator    string
		left, right ast.Node
	)
	switch n := (*node).(type) {
	case *ast.BinaryNode:
		operator = n.Operator
		left = n.Left
		right = n.Right
	case *ast.UnaryNode:
		if n.Operator != "-" {
			return
		}
		operator = "*"
		left = &ast.IntegerNode{Value: -1}
		right = n.Node
	}
	if operators[operator] == nil {
		return
	}
	a := staticType(left)
	z := staticType(right)
	if a.Kind() == reflect.Slice || z.Kind() == reflect.Slice || a == intType && z == intType {
		call := &ast.CallNode{Callee: &ast.IdentifierNode{Value: operator}, Arguments: []ast.Node{left, right}}
		ast.Patch(node, call)
		b.changed = true
	}
}

// numeric returns the type that holds the elements of all the given types, and the most axes that one has.
func numeric(types []reflect.Type) (widest reflect.Type, rank int, err error) {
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

func checkCount(got, least, most int) error {
	if got < least || got > most {
		return fmt.Errorf("wrong number of arguments: %d", got)
	}
	return nil
}

// elementwise makes a function of numbers work on lists. With no result type, it gives the widest of its arguments'.
func elementwise(least, most int, result reflect.Type, f func(args []any) any) *builtin.Function {
	return &builtin.Function{
		Func: func(args ...any) (any, error) { return broadcast(args, f) },
		Validate: func(types []reflect.Type) (reflect.Type, error) {
			if err := checkCount(len(types), least, most); err != nil {
				return nil, err
			}
			element, rank, err := numeric(types)
			switch {
			case err != nil || element == anyType: // it may yet turn out to be a list
				return listOf(anyType, rank), err
			case result != nil:
				element = result
			}
			return listOf(element, rank), nil
		},
	}
}

// depth returns how deeply a value's lists nest.
func depth(value any) int {
	switch list := reflect.ValueOf(value); {
	case list.Kind() != reflect.Slice:
		return 0
	case list.Len() > 0:
		return 1 + depth(list.Index(0).Interface())
	default:
		_, rank := elementOf(list.Type())
		return rank
	}
}

// broadcast applies f to each element. An argument with fewer axes is matched to the last axes of the others.
func broadcast(args []any, f func([]any) any) (any, error) {
	rank := 0
	for _, arg := range args {
		rank = max(rank, depth(arg))
	}
	if rank == 0 {
		result := f(args)
		if err, failed := result.(error); failed {
			return nil, err
		}
		return result, nil
	}
	lists := make([]reflect.Value, len(args))
	length := -1
	for i, arg := range args {
		if depth(arg) < rank {
			continue
		}
		lists[i] = reflect.ValueOf(arg)
		if length >= 0 && length != lists[i].Len() {
			return nil, faultf("lists of %d and %d cannot be combined element by element", length, lists[i].Len())
		}
		length = lists[i].Len()
	}
	if length == 0 { // only its type can show the axes of an empty list
		return reflect.Zero(listOf(floatType, rank)).Interface(), nil
	}
	out := make([]any, length)
	items := append([]any(nil), args...)
	for at := range out {
		for i, list := range lists {
			if list.IsValid() {
				items[i] = list.Index(at).Interface()
			}
		}
		var err error
		out[at], err = broadcast(items, f)
		if err != nil {
			return nil, err
		}
	}
	return out, nil
}
