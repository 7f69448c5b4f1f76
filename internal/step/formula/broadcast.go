package formula

import (
	"math"
	"reflect"
	"slices"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/vm/runtime"
)

// operators are the operators that work on lists too. Each is also a function, under a name that cannot be typed.
var operators = map[string]*builtin.Function{
	"+":  elementwise(2, 2, nil, checkOverflow(runtime.Add)),
	"-":  elementwise(2, 2, nil, checkOverflow(runtime.Subtract)),
	"*":  elementwise(2, 2, nil, checkOverflow(runtime.Multiply)),
	"%":  elementwise(2, 2, intType, func(x []any) any { return runtime.Modulo(x[0], x[1]) }),
	"/":  elementwise(2, 2, floatType, func(x []any) any { return runtime.Divide(x[0], x[1]) }),
	"**": elementwise(2, 2, floatType, func(x []any) any { return runtime.Exponent(x[0], x[1]) }),
	"^":  elementwise(2, 2, floatType, func(x []any) any { return runtime.Exponent(x[0], x[1]) }),
}

// checkOverflow makes an operator give an error where integers would wrap around.
func checkOverflow(operator func(a, b any) any) func([]any) any {
	return func(x []any) any {
		result := operator(x[0], x[1])
		if n, isInt := result.(int); isInt {
			// In floats the result is inexact, but a wrapped integer is much further off.
			approximate := runtime.ToFloat64(operator(runtime.ToFloat64(x[0]), runtime.ToFloat64(x[1])))
			if math.Abs(approximate-float64(n)) > 1<<62 {
				return safeErrorf("an integer is out of the range of int64")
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

	leftType := staticType(left)
	rightType := staticType(right)
	hasList := leftType.Kind() == reflect.Slice || rightType.Kind() == reflect.Slice
	mayOverflow := leftType == intType && rightType == intType
	if hasList || mayOverflow {
		call := &ast.CallNode{Callee: &ast.IdentifierNode{Value: operator}, Arguments: []ast.Node{left, right}}
		ast.Patch(node, call)
		b.changed = true
	}
}

// listDepth returns how deeply a value's lists nest.
func listDepth(value any) int {
	switch list := reflect.ValueOf(value); {
	case list.Kind() != reflect.Slice:
		return 0
	case list.Len() > 0:
		return 1 + listDepth(list.Index(0).Interface())
	default:
		_, rank := elementOf(list.Type())
		return rank
	}
}

// broadcast applies f to each element. An argument with fewer axes is matched to the last axes of the others.
func broadcast(args []any, f func([]any) any) (any, error) {
	rank := 0
	for _, arg := range args {
		rank = max(rank, listDepth(arg))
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
		if listDepth(arg) < rank {
			continue
		}
		lists[i] = reflect.ValueOf(arg)
		if length >= 0 && length != lists[i].Len() {
			return nil, safeErrorf("lists of %d and %d cannot be combined element by element", length, lists[i].Len())
		}
		length = lists[i].Len()
	}
	if length == 0 { // only its type can show the axes of an empty list
		return reflect.Zero(listOf(floatType, rank)).Interface(), nil
	}

	out := make([]any, length)
	items := slices.Clone(args)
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
