// Package draw shows compiled plans as text, DOT, Mermaid and SVG.
package draw

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// Signature returns one line with what a plan takes and gives.
func Signature(plan *dag.Plan) string {
	if plan.Records() {
		return plan.Name() + "(Data) -> Data"
	}
	return fmt.Sprintf("%s(%s) -> %s", plan.Name(), strings.Join(ports(plan, plan.Inputs()), ", "), strings.Join(ports(plan, plan.Outputs()), ", "))
}

func edgeType(plan *dag.Plan, edge dag.Edge) string {
	if edge.Summary != "" {
		return typeName(plan, edge.Type) + " (pooled by " + edge.Summary + ")"
	}
	return typeName(plan, edge.Type)
}

func typeName(plan *dag.Plan, t tensor.Type) string {
	if plan.Records() && t.DType == tensor.Bytes {
		return "Data"
	}
	return t.String()
}

func ports(plan *dag.Plan, all []dag.Port) (lines []string) {
	for _, port := range all {
		switch {
		case port.Optional:
			lines = append(lines, fmt.Sprintf("%s?: %s", port.Name, typeName(plan, port.Type)))
		case !port.Hidden:
			lines = append(lines, fmt.Sprintf("%s: %s", port.Name, typeName(plan, port.Type)))
		}
	}
	return lines
}

// Text lists each plan's steps, with what they read and give.
func Text(plans []*dag.Plan) string {
	var text strings.Builder
	for i, plan := range plans {
		if i > 0 {
			text.WriteString("\n")
		}
		text.WriteString(Signature(plan) + "\n")
		steps, edges := plan.Describe()
		reads := func(step string) {
			for _, edge := range edges {
				if edge.To == step {
					fmt.Fprintf(&text, "    %s <- %s: %s\n", edge.Input, strings.TrimPrefix(edge.From+"."+edge.Output, "."), edgeType(plan, edge))
				}
			}
		}
		for _, step := range steps {
			fmt.Fprintf(&text, "  %s\n", strings.Join(title(step), ", "))
			reads(step.Name)
			fmt.Fprintf(&text, "    -> %s\n", strings.Join(ports(plan, step.Outputs), ", "))
		}
		text.WriteString("  outputs\n")
		reads("")
	}
	return text.String()
}

func title(step dag.StepInfo) []string {
	lines := []string{fmt.Sprintf("%s (%s)", step.Name, step.Kind)}
	if step.When != "" {
		lines = append(lines, "when "+strings.Join(strings.Fields(step.When), " "))
	}
	if step.PiecesOf != "" {
		lines = append(lines, "for each piece of "+step.PiecesOf)
	}
	return lines
}

// picture is a plan as boxes and arrows. Every arrow points to a later box.
type picture struct {
	name   string
	boxes  []box
	arrows []*arrow
}

type box struct {
	lines []string
	step  string // empty for an input or an output
}

// arrow carries all the tensors from one box to another.
type arrow struct {
	from, to int
	lines    []string
}

func newPicture(plan *dag.Plan) picture {
	steps, edges := plan.Describe()
	p := picture{name: plan.Name()}
	inputs := map[string]int{}
	byStep := map[string]int{}
	outputs := map[string]int{}
	add := func(index map[string]int, name string, b box) {
		index[name] = len(p.boxes)
		p.boxes = append(p.boxes, b)
	}
	for _, port := range plan.Inputs() {
		add(inputs, port.Name, box{lines: ports(plan, []dag.Port{port})})
	}
	for _, step := range steps {
		add(byStep, step.Name, box{title(step), step.Name})
	}
	for _, port := range plan.Outputs() {
		if !port.Hidden {
			add(outputs, port.Name, box{lines: ports(plan, []dag.Port{port})})
		}
	}
	between := map[[2]int]*arrow{}
	for _, edge := range edges {
		from := byStep[edge.From]
		to := byStep[edge.To]
		if edge.From == "" {
			from = inputs[edge.Output]
		}
		if edge.To == "" {
			to = outputs[edge.Input]
		}
		a := between[[2]int{from, to}]
		if a == nil {
			a = &arrow{from: from, to: to}
			between[[2]int{from, to}] = a
			p.arrows = append(p.arrows, a)
		}
		if line := fmt.Sprintf("%s: %s", edge.Output, edgeType(plan, edge)); !slices.Contains(a.lines, line) {
			a.lines = append(a.lines, line)
		}
	}
	return p
}

// DOT returns a graph for Graphviz, with a cluster for each plan.
func DOT(plans []*dag.Plan) string {
	label := func(lines ...string) string {
		return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "&", "&amp;").Replace(strings.Join(lines, "\n")) + `"`
	}
	var text strings.Builder
	text.WriteString("digraph tutti {\n")
	for i, plan := range plans {
		p := newPicture(plan)
		fmt.Fprintf(&text, "  subgraph cluster_%d {\n    label=%s\n", i, label(p.name))
		for id, b := range p.boxes {
			shape := "oval"
			if b.step != "" {
				shape = "box"
			}
			fmt.Fprintf(&text, "    n%d_%d [shape=%s, label=%s]\n", i, id, shape, label(b.lines...))
		}
		for _, a := range p.arrows {
			fmt.Fprintf(&text, "    n%d_%d -> n%[1]d_%[3]d [label=%s]\n", i, a.from, a.to, label(a.lines...))
		}
		text.WriteString("  }\n")
	}
	return text.String() + "}\n"
}

// Mermaid returns a flowchart, with a subgraph for each plan.
func Mermaid(plans []*dag.Plan) string {
	label := func(lines ...string) string {
		escape := strings.NewReplacer("#", "#35;", `"`, "#34;", "<", "#60;", ">", "#62;", "&", "#38;", "`", "#96;", "\n", "<br>")
		return `"` + escape.Replace(strings.Join(lines, "\n")) + `"`
	}
	var text strings.Builder
	text.WriteString("flowchart TD\n")
	for i, plan := range plans {
		p := newPicture(plan)
		fmt.Fprintf(&text, "  subgraph e%d[%s]\n", i, label(p.name))
		for id, b := range p.boxes {
			shape := "[" + label(b.lines...) + "]"
			if b.step == "" {
				shape = "(" + shape + ")"
			}
			fmt.Fprintf(&text, "    n%d_%d%s\n", i, id, shape)
		}
		for _, a := range p.arrows {
			fmt.Fprintf(&text, "    n%d_%d -->|%s| n%[1]d_%[4]d\n", i, a.from, label(a.lines...), a.to)
		}
		text.WriteString("  end\n")
	}
	return text.String()
}
