package batch

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	// bytesPerToken prices rows that are not tokens, such as images, against a token budget.
	bytesPerToken = 2048
	noMask        = -1
)

// errRowCount marks a model that loses track of its rows. No smaller batch is tried: none of its answers is trusted.
var errRowCount = errors.New("the model did not return one row for each")

// Layout says how rows become a model's tensors and come back, and which rows may share a call.
type Layout struct {
	inputs, outputs []port
	merges          bool // a call may have several rows
	mask            int  // the input whose length padded rows are grouped by, or noMask if none are padded
}

// port is a model's tensor, and how a row relates to it.
type port struct {
	Tensor
	row     tensor.Type // of one row
	wired   bool
	stacked bool          // the model's first axis is the rows; otherwise a row is the whole tensor
	filler  tensor.Tensor // of an input that is padded
	trim    []int         // the axes of an output's row that padding lengthens
}

// rowAxes returns the axes that one row has.
func (p *port) rowAxes() []Axis { return p.Axes[len(p.Axes)-p.row.Rank():] }

// Wired reports whether the model is given one of its inputs.
func (l *Layout) Wired(input int) bool { return l.inputs[input].wired }

// Padded reports whether an input is padded to the longest row of its batch.
func (l *Layout) Padded(input int) bool { return !l.inputs[input].filler.Absent() }

// pads reports whether rows of different lengths may share a call.
func (l *Layout) pads() bool { return l.mask != noMask }

// measure checks a row, and returns its cost in tokens.
func (l *Layout) measure(values []tensor.Tensor) (int, error) {
	cost := 1
	for i, value := range values {
		in := &l.inputs[i]
		if value.Absent() && in.Optional {
			continue
		}
		if !in.row.Holds(value) {
			return 0, dag.Errorf(dag.Invalid, "input %q: expected %s, but got %s", in.Name, in.row, value)
		}
		for at, axis := range in.rowAxes() {
			if axis.Max > 0 && value.Dim(at) > axis.Max {
				return 0, dag.Errorf(dag.Invalid, "input %q has %d %s, and the model takes at most %d",
					in.Name, value.Dim(at), axis.Name, axis.Max)
			}
		}
		if value.DType().IsInteger() {
			cost = max(cost, value.Len())
		} else {
			cost = max(cost, value.Size()/bytesPerToken)
		}
	}
	if l.pads() {
		cost = max(1, values[l.mask].Len())
	}
	return cost, nil
}

// canShareCall reports whether two rows have the same shapes, or can be padded to them.
func (l *Layout) canShareCall(a, b []tensor.Tensor) bool {
	haveTokens := l.pads() && a[l.mask].Len() > 0 && b[l.mask].Len() > 0
	for i := range a {
		if a[i].SameShape(b[i]) {
			continue
		}
		if !haveTokens || !l.Padded(i) || a[i].Absent() || b[i].Absent() {
			return false
		}
	}
	return true
}

// pack makes the model's inputs of some rows that can share a call.
func (l *Layout) pack(rows []*item, ragged bool) ([]tensor.Tensor, error) {
	inputs := make([]tensor.Tensor, len(l.inputs))
	column := make([]tensor.Tensor, len(rows))
	for i := range l.inputs {
		for row := range rows {
			column[row] = rows[row].values[i]
		}
		var err error
		inputs[i], err = l.inputs[i].pack(column, ragged)
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", l.inputs[i].Name, err)
		}
	}
	return inputs, nil
}

// pack makes one input of the model from each row's value of it.
func (p *port) pack(column []tensor.Tensor, ragged bool) (tensor.Tensor, error) {
	padded := !p.filler.Absent()
	switch {
	case column[0].Absent() || !p.stacked:
		return column[0], nil
	case padded && ragged:
		joined, err := tensor.Concat(0, column...)
		if err != nil {
			return tensor.Tensor{}, err
		}
		return tensor.Stack(joined)
	case padded:
		return tensor.StackPadded(p.filler, column...)
	}
	whole, err := tensor.Stack(column...)
	if err == nil && whole.Rank() < len(p.Axes) { // a column of scalars
		return whole.Reshape(len(column), 1)
	}
	return whole, err
}

// unpack gives each row its part of the model's outputs, without the padding.
func (l *Layout) unpack(rows []*item, inputs, outputs []tensor.Tensor, wanted []bool) error {
	if len(outputs) != len(l.outputs) {
		return fmt.Errorf("the model returned %d outputs, and declares %d", len(outputs), len(l.outputs))
	}
	for i, whole := range outputs {
		if !wanted[i] {
			continue
		}
		if err := l.outputs[i].checkOutput(whole, len(rows)); err != nil {
			return err
		}
		if err := l.unpackOutput(rows, inputs, i, whole); err != nil {
			return err
		}
	}
	return nil
}

// checkOutput holds a model's output to its declared type, and to the number of rows in the call.
func (p *port) checkOutput(whole tensor.Tensor, rows int) error {
	if p.stacked && whole.Rank() > 0 && whole.Dim(0) != rows {
		return fmt.Errorf("%w: output %q has %d rows for a batch of %d "+
			"(if its first axis is not the rows, wire the inputs with all their axes)", errRowCount, p.Name, whole.Dim(0), rows)
	}
	if !p.Type().Holds(whole) {
		return fmt.Errorf("output %q is %s, and the model declares %s", p.Name, whole, p.Type())
	}
	return nil
}

func (l *Layout) unpackOutput(rows []*item, inputs []tensor.Tensor, output int, whole tensor.Tensor) error {
	out := &l.outputs[output]
	for row, it := range rows {
		value := whole
		if out.stacked {
			value = whole.Index(row)
		}
		for _, axis := range out.trim {
			length := it.values[l.mask].Len()
			paddedLength := inputs[l.mask].Dim(1)
			if length == paddedLength {
				break
			}
			if value.Dim(axis) != paddedLength {
				return fmt.Errorf("output %q is %s for %d tokens, so its padding cannot be cut", out.Name, whole, paddedLength)
			}
			value = value.Slice(axis, 0, length)
		}
		it.answer.Values[output] = value
	}
	return nil
}

// answerIfEmpty fills the outputs of a row that has nothing in it, such as no boxes, where the declared axes show that
// they would all be empty. It reports whether they do. Many models fail on such a row, and none needs to see it.
func (l *Layout) answerIfEmpty(values, outputs []tensor.Tensor) bool {
	if !slices.ContainsFunc(values, func(t tensor.Tensor) bool { return !t.Absent() && t.Len() == 0 }) {
		return false
	}
	sizes, consistent := l.namedSizes(values)
	if !consistent {
		return false
	}
	for i := range l.outputs {
		out := &l.outputs[i]
		shape := slices.Clone(out.row.Shape)
		for at, axis := range out.rowAxes() {
			if size, known := sizes[axis.Name]; known && shape[at] == tensor.Variable {
				shape[at] = size
			}
		}
		if !slices.Contains(shape, 0) || slices.Contains(shape, tensor.Variable) {
			return false
		}
		outputs[i] = tensor.Zeros(out.DType, shape...)
	}
	return true
}

// namedSizes returns the size of each named axis in a row, and whether the row's inputs agree on them.
func (l *Layout) namedSizes(values []tensor.Tensor) (sizes map[string]int, consistent bool) {
	sizes = map[string]int{}
	for i, value := range values {
		for at, axis := range l.inputs[i].rowAxes() {
			if axis.Name == "" || value.Absent() {
				continue
			}
			if size, seen := sizes[axis.Name]; seen && size != value.Dim(at) {
				return nil, false
			}
			sizes[axis.Name] = value.Dim(at)
		}
	}
	return sizes, true
}
