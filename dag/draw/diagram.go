package draw

import (
	"slices"
)

// diagram is a plan as boxes and arrows. Every arrow points to a later box.
type diagram struct {
	name   string
	boxes  []box
	arrows []*arrow
}

// box is an input, a step or an output.
type box struct {
	lines []string
	step  string // empty for an input or an output
}

// arrow stands for all the tensors that go from one box to another.
type arrow struct {
	from, to int // indexes of boxes
	lines    []string
}

func newDiagram(plan Subject) diagram {
	steps, edges := plan.Describe()
	d := diagram{name: plan.Name()}

	inputBoxes := map[string]int{}
	for _, port := range plan.Inputs() {
		inputBoxes[port.Name] = d.addBox(box{lines: portLines(plan.Notation, port)})
	}
	stepBoxes := map[string]int{}
	for _, step := range steps {
		stepBoxes[step.Name] = d.addBox(box{lines: stepLines(step), step: step.Name})
	}
	outputBoxes := map[string]int{}
	for _, port := range plan.Outputs() {
		if !port.Hidden {
			outputBoxes[port.Name] = d.addBox(box{lines: portLines(plan.Notation, port)})
		}
	}

	arrows := map[[2]int]*arrow{}
	for _, edge := range edges {
		from := stepBoxes[edge.From]
		if edge.From == "" {
			from = inputBoxes[edge.Output]
		}
		to := stepBoxes[edge.To]
		if edge.To == "" {
			to = outputBoxes[edge.Input]
		}

		ends := [2]int{from, to}
		if arrows[ends] == nil {
			arrows[ends] = &arrow{from: from, to: to}
			d.arrows = append(d.arrows, arrows[ends])
		}
		arrows[ends].addLine(edge.Output + ": " + edgeType(plan.Notation, edge))
	}
	return d
}

// addBox returns the index of the new box.
func (d *diagram) addBox(b box) int {
	d.boxes = append(d.boxes, b)
	return len(d.boxes) - 1
}

func (a *arrow) addLine(line string) {
	if !slices.Contains(a.lines, line) {
		a.lines = append(a.lines, line)
	}
}
