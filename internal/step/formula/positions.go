package formula

import (
	"cmp"
	"math"
	"slices"

	"github.com/expr-lang/expr/ast"
)

// positionRewriter makes every position in a text count code points, and every position in a tensor of bytes count
// bytes.
type positionRewriter struct {
	byteTensors []string // the tensors of bytes, which are strings in Go but are not text
	bindings    bindings
	calls       []*ast.CallNode // the calls that were put in
}

// bindings map each use of a let's variable to its value, and each # to the list whose item it is.
type bindings map[ast.Node]ast.Node

func (b bindings) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.VariableDeclaratorNode:
		b.bind(n.Expr, n.Value, func(use ast.Node) bool {
			variable, ok := use.(*ast.IdentifierNode)
			return ok && variable.Value == n.Name
		})
	case *ast.BuiltinNode:
		if len(n.Arguments) < 2 {
			return
		}
		if predicate, ok := n.Arguments[1].(*ast.PredicateNode); ok {
			b.bind(predicate, n.Arguments[0], isItem)
		}
	}
}

// isItem reports whether a node is #, the current item of a predicate's list.
func isItem(node ast.Node) bool {
	pointer, ok := node.(*ast.PointerNode)
	return ok && pointer.Name == ""
}

// bind records source for each use within a scope. A use that is bound already stays so, since inner scopes are visited
// first.
func (b bindings) bind(scope, source ast.Node, isUse func(ast.Node) bool) {
	ast.Find(scope, func(node ast.Node) bool {
		if b[node] == nil && isUse(node) {
			b[node] = source
		}
		return false
	})
}

func (p *positionRewriter) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.SliceNode:
		if p.mayBeText(n.Node) {
			ast.Patch(node, p.sliceCall(n))
		}
	case *ast.MemberNode:
		if _, isKey := n.Property.(*ast.StringNode); !isKey && p.mayBeText(n.Node) {
			ast.Patch(&n.Node, p.call(charactersName, n.Node))
		}
	case *ast.BuiltinNode:
		if len(n.Arguments) > 0 {
			p.visitBuiltin(node, n)
		}
	}
}

func (p *positionRewriter) visitBuiltin(node *ast.Node, n *ast.BuiltinNode) {
	subject := n.Arguments[0]
	if n.Name == "len" && p.isBytes(subject) && subject.Type() == stringType {
		ast.Patch(node, p.call(byteLengthName, n.Arguments...))
		return
	}
	if !p.mayBeText(subject) {
		return
	}
	switch n.Name {
	case "indexOf":
		ast.Patch(node, p.call(indexOfName, n.Arguments...))
	case "lastIndexOf":
		ast.Patch(node, p.call(lastIndexOfName, n.Arguments...))
	case "get", "first", "last":
		ast.Patch(&n.Arguments[0], p.call(charactersName, subject))
	}
}

func (p *positionRewriter) sliceCall(n *ast.SliceNode) ast.Node {
	name := sliceName
	if n.Optional {
		name = optionalSliceName
	}
	from := cmp.Or[ast.Node](n.From, &ast.IntegerNode{Value: 0})
	to := cmp.Or[ast.Node](n.To, &ast.IntegerNode{Value: math.MaxInt})
	return p.call(name, n.Node, from, to)
}

func (p *positionRewriter) call(name string, arguments ...ast.Node) ast.Node {
	call := &ast.CallNode{Callee: &ast.IdentifierNode{Value: name}, Arguments: arguments}
	p.calls = append(p.calls, call)
	return call
}

func mayBeString(node ast.Node) bool {
	t := staticType(node)
	return t == stringType || t == anyType
}

func (p *positionRewriter) mayBeText(node ast.Node) bool {
	return mayBeString(node) && !p.isBytes(node)
}

// isBytes reports whether a node is a tensor of bytes, or an item or a slice of one.
func (p *positionRewriter) isBytes(node ast.Node) bool {
	if source := p.bindings[node]; source != nil {
		return p.isBytes(source)
	}
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return slices.Contains(p.byteTensors, n.Value)
	case *ast.MemberNode:
		return p.isBytes(n.Node)
	case *ast.SliceNode:
		return p.isBytes(n.Node)
	}
	return false
}

// used reports whether one of the calls may get a text. Call it after compiling, when more types are known than Visit
// saw.
func (p *positionRewriter) used() bool {
	return slices.ContainsFunc(p.calls, func(call *ast.CallNode) bool { return mayBeString(call.Arguments[0]) })
}
