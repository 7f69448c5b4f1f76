// Package draw shows compiled plans as text, DOT, Mermaid and SVG.
//
// Start at Text. The other formats draw a diagram (diagram.go), which layout.go places on the page for SVG and the
// console.
package draw

import (
	"fmt"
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
	// TypeName spells the type of a port.
	TypeName(t tensor.Type) string
}

// Ports is the usual Notation, which gives each port with its type as a config spells it.
type Ports struct{}

// Signature implements Notation.
func (p Ports) Signature(plan *dag.Plan) string {
	inputs := strings.Join(portLines(p, plan.Inputs()...), ", ")
	outputs := strings.Join(portLines(p, plan.Outputs()...), ", ")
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

// portLines returns "NAME: TYPE" for each port that is not hidden, with a question mark after an optional name.
func portLines(notation Notation, ports ...dag.Port) (lines []string) {
	for _, port := range ports {
		switch {
		case port.Optional:
			lines = append(lines, fmt.Sprintf("%s?: %s", port.Name, notation.TypeName(port.Type)))
		case !port.Hidden:
			lines = append(lines, fmt.Sprintf("%s: %s", port.Name, notation.TypeName(port.Type)))
		}
	}
	return lines
}

// stepLines returns a step's name and kind, and a line for its condition and its fan-out, if it has them.
func stepLines(step dag.StepInfo) []string {
	lines := []string{fmt.Sprintf("%s (%s)", step.Name, step.Kind)}
	if step.When != "" {
		lines = append(lines, "when "+strings.Join(strings.Fields(step.When), " "))
	}
	if step.PiecesOf != "" {
		lines = append(lines, "for each piece of "+step.PiecesOf)
	}
	return lines
}
