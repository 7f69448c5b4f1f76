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
		return nil, withoutSource(err)
	}
	ast.Walk(&tree.Node, &nameFlattener{})
	return tree.Node, nil
}

// nameFlattener makes one variable of STEP.OUTPUT, and of $env["any name"].
type nameFlattener struct{}

func (*nameFlattener) Visit(node *ast.Node) {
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

// visitor makes an ast.Visitor of a function that only reads.
type visitor func(ast.Node)

func (v visitor) Visit(node *ast.Node) { v(*node) }

// namesIn returns the identifiers below root, each once, without those of functions and of let's variables.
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
		binary, ok := node.(*ast.BinaryNode)
		if !ok {
			return
		}
		if binary.Operator == "??" || isNil(binary.Left) || isNil(binary.Right) {
			names = append(names, namesIn(binary)...)
		}
	}))
	return names
}

func isNil(node ast.Node) bool {
	_, ok := node.(*ast.NilNode)
	return ok
}
