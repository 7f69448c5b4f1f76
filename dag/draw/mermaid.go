package draw

import (
	"fmt"
	"strings"
)

var mermaidEscaper = strings.NewReplacer(
	"#", "#35;", `"`, "#34;", "<", "#60;", ">", "#62;", "&", "#38;", "`", "#96;", "\n", "<br>",
)

func mermaidLabel(lines ...string) string {
	return `"` + mermaidEscaper.Replace(strings.Join(lines, "\n")) + `"`
}

// Mermaid returns a flowchart, with a subgraph for each plan.
func Mermaid(plans []Subject) string {
	var text strings.Builder
	text.WriteString("flowchart TD\n")
	for i, plan := range plans {
		d := newDiagram(plan)
		fmt.Fprintf(&text, "  subgraph e%d[%s]\n", i, mermaidLabel(d.name))
		for id, b := range d.boxes {
			shape := "[" + mermaidLabel(b.lines...) + "]"
			if b.step == "" {
				shape = "(" + shape + ")"
			}
			fmt.Fprintf(&text, "    n%d_%d%s\n", i, id, shape)
		}
		for _, a := range d.arrows {
			fmt.Fprintf(&text, "    n%d_%d -->|%s| n%d_%d\n", i, a.from, mermaidLabel(a.lines...), i, a.to)
		}
		text.WriteString("  end\n")
	}
	return text.String()
}
