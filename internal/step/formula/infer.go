package formula

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/expr-lang/expr/ast"

	"github.com/tutti-gateway/tutti/tensor"
)

var resultDTypes = map[reflect.Kind]tensor.DType{
	reflect.Interface: tensor.Any,
	reflect.Bool:      tensor.Bool,
	reflect.Int:       tensor.Int64,
	reflect.Float64:   tensor.FP64,
	reflect.String:    tensor.String,
}

// Type returns the type of the expression's value, with Int64 and FP64 for numbers and every axis variable.
// Where the type cannot be inferred, the result is not Known.
func (p *Program) Type() (tensor.Type, error) {
	element, rank := elementOf(p.inferred)
	dtype, ok := resultDTypes[element.Kind()]
	if !ok {
		return tensor.Type{}, fmt.Errorf("its result is a %s: expected numbers, booleans or text", element)
	}
	return tensor.TypeOf(dtype, slices.Repeat([]int{tensor.Variable}, rank)...), nil
}

// staticType returns a node's type, also where the library's checker gives up: at the items of a list that is
// written out or mapped, and where an integer meets a float, as in "score ?? 0".
func staticType(node ast.Node) reflect.Type {
	if element, _ := elementOf(node.Type()); element != anyType {
		return node.Type()
	}
	switch n := node.(type) {
	case *ast.ConstantNode:
		return valueType(n.Value)
	case *ast.ArrayNode:
		return reflect.SliceOf(commonType(staticTypes(n.Nodes...)))
	case *ast.ConditionalNode:
		return commonType(staticTypes(n.Exp1, n.Exp2))
	case *ast.VariableDeclaratorNode:
		return staticType(n.Expr)
	case *ast.MemberNode:
		if list := staticType(n.Node); list.Kind() == reflect.Slice {
			return list.Elem()
		}
	case *ast.BinaryNode:
		if n.Operator == "??" {
			return commonType(staticTypes(n.Left, n.Right))
		}
		return callType(n, n.Operator, n.Left, n.Right)
	case *ast.CallNode:
		return callType(n, n.Callee.String(), n.Arguments...)
	case *ast.BuiltinNode:
		return builtinType(n)
	}
	return node.Type()
}

func staticTypes(nodes ...ast.Node) (types []reflect.Type) {
	for _, node := range nodes {
		types = append(types, staticType(node))
	}
	return types
}

func callType(call ast.Node, name string, arguments ...ast.Node) reflect.Type {
	function := cmp.Or(functions[name], operators[name], textFunctions[name])
	if function != nil && function.Validate != nil {
		if result, err := function.Validate(staticTypes(arguments...)); err == nil {
			return result
		}
	}
	return call.Type()
}

func builtinType(call *ast.BuiltinNode) reflect.Type {
	if len(call.Arguments) == 0 {
		return call.Type()
	}
	last := call.Arguments[len(call.Arguments)-1]
	if predicate, ok := last.(*ast.PredicateNode); ok {
		last = predicate.Node
	}
	switch call.Name {
	case "map":
		return reflect.SliceOf(staticType(last))
	case "filter", "sort", "sortBy", "reverse", "uniq", "take":
		if call.Map != nil { // the optimizer has folded a map into it
			return reflect.SliceOf(staticType(call.Map))
		}
		return staticType(call.Arguments[0])
	case "sum":
		element, _ := elementOf(staticType(last))
		return element
	}
	return call.Type()
}

func valueType(value any) reflect.Type {
	list, ok := value.([]any)
	if !ok {
		return cmp.Or(reflect.TypeOf(value), anyType)
	}
	var types []reflect.Type
	for _, item := range list {
		types = append(types, valueType(item))
	}
	return reflect.SliceOf(commonType(types))
}

// commonType returns the type that holds values of all the given types.
func commonType(types []reflect.Type) reflect.Type {
	types = slices.Compact(types)
	if len(types) == 1 {
		return types[0]
	}
	element, rank, err := numericType(types)
	hasOtherRank := func(t reflect.Type) bool {
		_, axes := elementOf(t)
		return axes != rank
	}
	if err != nil || len(types) == 0 || slices.ContainsFunc(types, hasOtherRank) {
		return anyType
	}
	return listOf(element, rank)
}
