// Package formula evaluates the expressions of a config over the tensors of one row.
//
// Only a config's text is ever compiled. A row's values enter as variables.
package formula

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/tutti-gateway/tutti/tensor"
)

// Names returns the tensors that an expression reads, each as INPUT or STEP.OUTPUT.
func Names(source string) ([]string, error) {
	tree, err := parser.Parse(source)
	if err != nil {
		return nil, plain(err)
	}
	ast.Walk(&tree.Node, &flattener{})
	return namesIn(tree.Node), nil
}

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	program *vm.Program
	names   []string
}

// Compile checks an expression against the types of the tensors that Names gave, in that order.
// Integers are int, floats are float64, text is string, and each axis is a slice.
func Compile(source string, types []tensor.Type, options ...expr.Option) (*Program, error) {
	names, err := Names(source)
	if err != nil {
		return nil, err
	}
	env := map[string]any{}
	for i, name := range names {
		if types[i].AnyRank {
			return nil, fmt.Errorf("%s has no fixed number of axes: reshape it first", name)
		}
		env[name] = reflect.Zero(goType(types[i].DType, types[i].Rank())).Interface()
	}
	// An answer must depend on its row alone, so there is no clock.
	options = append(options, expr.Env(env), expr.DisableBuiltin("now"), expr.Patch(&flattener{}), expr.Patch(guard{names}))
	program, err := expr.Compile(source, options...)
	if err != nil {
		return nil, plain(err)
	}
	return &Program{program, names}, nil
}

// Result returns the Go type of the expression's value, which is an interface type where it cannot be told.
func (p *Program) Result() reflect.Type { return p.program.Node().Type() }

// Eval computes the expression. An absent tensor is nil, and a comparison with one is false.
func (p *Program) Eval(values []tensor.Tensor) (any, error) {
	env := make(map[string]any, len(values))
	for i, value := range values {
		env[p.names[i]] = goValue(value)
	}
	result, err := expr.Run(p.program, env)
	return result, plain(err)
}

func goType(dtype tensor.DType, rank int) reflect.Type {
	switch {
	case rank > 0:
		return reflect.SliceOf(goType(dtype, rank-1))
	case dtype.IsText():
		return reflect.TypeFor[string]()
	case dtype == tensor.Bool:
		return reflect.TypeFor[bool]()
	case dtype.IsInteger():
		return reflect.TypeFor[int]()
	default:
		return reflect.TypeFor[float64]()
	}
}

func goValue(t tensor.Tensor) any {
	switch dtype := t.DType(); {
	case t.Absent():
		return nil
	case t.Rank() > 0:
		list := reflect.MakeSlice(goType(dtype, t.Rank()), t.Dim(0), t.Dim(0))
		for i := range t.Dim(0) {
			list.Index(i).Set(reflect.ValueOf(goValue(t.Index(i))))
		}
		return list.Interface()
	case dtype.IsText():
		return tensor.Values[string](t)[0]
	case dtype == tensor.Bool:
		return tensor.Values[bool](t)[0]
	case dtype.IsInteger():
		return int(t.Int64s()[0])
	default:
		return t.Float64s()[0]
	}
}

// plain drops the lines that quote the source.
func plain(err error) error {
	if fault, ok := errors.AsType[*file.Error](err); ok {
		return fmt.Errorf("%s (at character %d)", fault.Message, fault.From+1)
	}
	return err
}

// flattener makes one variable of STEP.OUTPUT, and of $env["any name"].
type flattener struct{}

func (*flattener) Visit(node *ast.Node) {
	member, ok := (*node).(*ast.MemberNode)
	if !ok || member.Method {
		return
	}
	step, isName := member.Node.(*ast.IdentifierNode)
	output, isText := member.Property.(*ast.StringNode)
	if isName && isText {
		ast.Patch(node, &ast.IdentifierNode{Value: strings.TrimPrefix(step.Value+"."+output.Value, "$env.")})
	}
}

type visitor func(ast.Node)

func (v visitor) Visit(node *ast.Node) { v(*node) }

func namesIn(root ast.Node) []string {
	var names, local []string
	ast.Walk(&root, visitor(func(node ast.Node) {
		switch n := node.(type) {
		case *ast.IdentifierNode:
			if !slices.Contains(names, n.Value) {
				names = append(names, n.Value)
			}
		case *ast.VariableDeclaratorNode:
			local = append(local, n.Name)
		case *ast.CallNode:
			if callee, ok := n.Callee.(*ast.IdentifierNode); ok {
				local = append(local, callee.Value)
			}
		}
	}))
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(local, name) })
}

// guard makes a comparison false when a tensor in it is absent, unless the comparison itself deals with nil.
// So "a.score > 0.5 || b.score > 0.5" holds where either branch ran and scored.
type guard struct{ tensors []string }

var comparisons = []string{"==", "!=", "<", "<=", ">", ">=", "in", "contains", "matches", "startsWith", "endsWith"}

func (g guard) Visit(node *ast.Node) {
	comparison, ok := (*node).(*ast.BinaryNode)
	if !ok || !slices.Contains(comparisons, comparison.Operator) || ast.Find(comparison, handlesNil) != nil {
		return
	}
	for _, name := range namesIn(comparison) {
		if slices.Contains(g.tensors, name) {
			present := &ast.BinaryNode{Operator: "!=", Left: &ast.IdentifierNode{Value: name}, Right: &ast.NilNode{}}
			ast.Patch(node, &ast.BinaryNode{Operator: "&&", Left: present, Right: *node})
		}
	}
}

func handlesNil(node ast.Node) bool {
	_, isNil := node.(*ast.NilNode)
	binary, isBinary := node.(*ast.BinaryNode)
	return isNil || isBinary && binary.Operator == "??"
}
