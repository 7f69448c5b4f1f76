package draw

import (
	"fmt"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
)

// Text lists each plan's steps, with what they read and give.
func Text(plans []Subject) string {
	var text strings.Builder
	for i, plan := range plans {
		if i > 0 {
			text.WriteString("\n")
		}
		text.WriteString(plan.Signature(plan.Plan) + "\n")
		steps, edges := plan.Describe()
		for _, step := range steps {
			fmt.Fprintf(&text, "  %s\n", strings.Join(stepLines(step), ", "))
			writeEdgesTo(&text, step.Name, edges, plan.Notation)
			fmt.Fprintf(&text, "    -> %s\n", strings.Join(portLines(plan.Notation, step.Outputs...), ", "))
		}
		text.WriteString("  outputs\n")
		writeEdgesTo(&text, "", edges, plan.Notation)
	}
	return text.String()
}

// writeEdgesTo writes a line for each tensor that a step reads. The empty name stands for the plan's outputs.
func writeEdgesTo(text *strings.Builder, step string, edges []dag.Edge, notation Notation) {
	for _, edge := range edges {
		if edge.To == step {
			source := strings.TrimPrefix(edge.From+"."+edge.Output, ".")
			fmt.Fprintf(text, "    %s <- %s: %s\n", edge.Input, source, edgeType(notation, edge))
		}
	}
}
