package draw

import (
	"fmt"
	"strings"
)

var dotEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "&", "&amp;")

func dotLabel(lines ...string) string {
	return `"` + dotEscaper.Replace(strings.Join(lines, "\n")) + `"`
}

// DOT returns a graph for Graphviz, with a cluster for each plan.
func DOT(plans []Subject) string {
	var text strings.Builder
	text.WriteString("digraph tutti {\n")
	for i, plan := range plans {
		d := newDiagram(plan)
		fmt.Fprintf(&text, "  subgraph cluster_%d {\n    label=%s\n", i, dotLabel(d.name))
		for id, b := range d.boxes {
			shape := "oval"
			if b.step != "" {
				shape = "box"
			}
			fmt.Fprintf(&text, "    n%d_%d [shape=%s, label=%s]\n", i, id, shape, dotLabel(b.lines...))
		}
		for _, a := range d.arrows {
			fmt.Fprintf(&text, "    n%d_%d -> n%d_%d [label=%s]\n", i, a.from, i, a.to, dotLabel(a.lines...))
		}
		text.WriteString("  }\n")
	}
	return text.String() + "}\n"
}
