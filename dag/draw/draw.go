// Package draw shows compiled plans as text, DOT, Mermaid and SVG.
package draw

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// Subject is a plan to draw.
type Subject struct {
	*dag.Plan
	Notation
}

// Notation spells what a plan takes and gives.
type Notation interface {
	// Signature returns one line with the plan's name, inputs and outputs.
	Signature(plan *dag.Plan) string
	TypeName(t tensor.Type) string
}

// Ports is the usual Notation, which gives each port with its type as a config spells it.
type Ports struct{}

// Signature implements Notation.
func (p Ports) Signature(plan *dag.Plan) string {
	inputs := strings.Join(ports(p, plan.Inputs()), ", ")
	outputs := strings.Join(ports(p, plan.Outputs()), ", ")
	return fmt.Sprintf("%s(%s) -> %s", plan.Name(), inputs, outputs)
}

// TypeName implements Notation.
func (Ports) TypeName(t tensor.Type) string { return t.String() }

func edgeType(notation Notation, edge dag.Edge) string {
	if edge.Summary != "" {
		return notation.TypeName(edge.Type) + " (pooled by " + edge.Summary + ")"
	}
	return notation.TypeName(edge.Type)
}

func ports(notation Notation, all []dag.Port) (lines []string) {
	for _, port := range all {
		switch {
		case port.Optional:
			lines = append(lines, fmt.Sprintf("%s?: %s", port.Name, notation.TypeName(port.Type)))
		case !port.Hidden:
			lines = append(lines, fmt.Sprintf("%s: %s", port.Name, notation.TypeName(port.Type)))
		}
	}
	return lines
}

// Text lists each plan's steps, with what they read and give.
func Text(plans []Subject) string {
	var text strings.Builder
	for i, plan := range plans {
		if i > 0 {
			text.WriteString("\n")
		}
		text.WriteString(plan.Signature(plan.Plan) + "\n")
		steps, edges := plan.Describe()
		reads := func(step string) {
			for _, edge := range edges {
				if edge.To == step {
					fmt.Fprintf(&text, "    %s <- %s: %s\n", edge.Input, strings.TrimPrefix(edge.From+"."+edge.Output, "."), edgeType(plan.Notation, edge))
				}
			}
		}
		for _, step := range steps {
			fmt.Fprintf(&text, "  %s\n", strings.Join(title(step), ", "))
			reads(step.Name)
			fmt.Fprintf(&text, "    -> %s\n", strings.Join(ports(plan.Notation, step.Outputs), ", "))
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

func newPicture(plan Subject) picture {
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
		add(inputs, port.Name, box{lines: ports(plan.Notation, []dag.Port{port})})
	}
	for _, step := range steps {
		add(byStep, step.Name, box{title(step), step.Name})
	}
	for _, port := range plan.Outputs() {
		if !port.Hidden {
			add(outputs, port.Name, box{lines: ports(plan.Notation, []dag.Port{port})})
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
		if line := fmt.Sprintf("%s: %s", edge.Output, edgeType(plan.Notation, edge)); !slices.Contains(a.lines, line) {
			a.lines = append(a.lines, line)
		}
	}
	return p
}

// DOT returns a graph for Graphviz, with a cluster for each plan.
func DOT(plans []Subject) string {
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
func Mermaid(plans []Subject) string {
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
