package formula

import (
	"slices"

	"github.com/expr-lang/expr/ast"
)

// absenceGuard makes a comparison false when a tensor in it is absent, unless the comparison itself allows for that.
// So "a.score > 0.5 || b.score > 0.5" holds where either branch ran and scored.
type absenceGuard struct {
	tensors []string
	// guarded has, for each node that protect has made, the comparison inside it.
	guarded map[ast.Node]*ast.BinaryNode
}

func newAbsenceGuard(tensors []string) absenceGuard {
	return absenceGuard{tensors: tensors, guarded: map[ast.Node]*ast.BinaryNode{}}
}

var comparisons = []string{"==", "!=", "<", "<=", ">", ">=", "in", "contains", "matches", "startsWith", "endsWith"}

func (g absenceGuard) Visit(node *ast.Node) {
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

// protect puts "NAME != nil &&" before a comparison, for each tensor in it that must be present.
func (g absenceGuard) protect(node *ast.Node) {
	optional := optionalIn(*node)
	for _, name := range namesIn(*node) {
		if slices.Contains(g.tensors, name) && !slices.Contains(optional, name) {
			present := &ast.BinaryNode{Operator: "!=", Left: &ast.IdentifierNode{Value: name}, Right: &ast.NilNode{}}
			ast.Patch(node, &ast.BinaryNode{Operator: "&&", Left: present, Right: *node})
		}
	}
}
