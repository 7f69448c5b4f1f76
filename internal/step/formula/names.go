package formula

import (
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
)

// Names returns the tensors that an expression reads, each as INPUT or STEP.OUTPUT.
func Names(source string) ([]string, error) {
	root, err := parse(source)
	if err != nil {
		return nil, err
	}
	return namesIn(root), nil
}

// Optional returns those of the names whose absence an expression allows for, with ?? or by comparing with nil.
func Optional(source string) []string {
	root, err := parse(source)
	if err != nil {
		return nil
	}
	return optionalIn(root)
}

func parse(source string) (ast.Node, error) {
	tree, err := parser.Parse(source)
	if err != nil {
		return nil, plain(err)
	}
	ast.Walk(&tree.Node, &flattener{})
	return tree.Node, nil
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

func optionalIn(root ast.Node) (names []string) {
	ast.Walk(&root, visitor(func(node ast.Node) {
		if binary, ok := node.(*ast.BinaryNode); ok && (binary.Operator == "??" || isNil(binary.Left) || isNil(binary.Right)) {
			names = append(names, namesIn(binary)...)
		}
	}))
	return names
}

func isNil(node ast.Node) bool {
	_, ok := node.(*ast.NilNode)
	return ok
}

// guard makes a comparison false when a tensor in it is absent, unless the comparison itself allows for that.
// So "a.score > 0.5 || b.score > 0.5" holds where either branch ran and scored.
type guard struct {
	tensors []string
	// guarded has, for each node that was made, the comparison inside it.
	guarded map[ast.Node]*ast.BinaryNode
}

func newGuard(tensors []string) guard { return guard{tensors, map[ast.Node]*ast.BinaryNode{}} }

var comparisons = []string{"==", "!=", "<", "<=", ">", ">=", "in", "contains", "matches", "startsWith", "endsWith"}

func (g guard) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.BinaryNode:
		if slices.Contains(comparisons, n.Operator) {
			g.protect(node)
			g.guarded[*node] = n
		}
	case *ast.UnaryNode:
		// "a not in b" is one comparison, but is parsed as "not (a in b)" is. Only the place of the word differs.
		if inner := g.guarded[n.Node]; inner != nil && n.Location().From > inner.Left.Location().From {
			n.Node = inner
			g.protect(node)
		}
	}
}

func (g guard) protect(node *ast.Node) {
	optional := optionalIn(*node)
	for _, name := range namesIn(*node) {
		if slices.Contains(g.tensors, name) && !slices.Contains(optional, name) {
			present := &ast.BinaryNode{Operator: "!=", Left: &ast.IdentifierNode{Value: name}, Right: &ast.NilNode{}}
			ast.Patch(node, &ast.BinaryNode{Operator: "&&", Left: present, Right: *node})
		}
	}
}
