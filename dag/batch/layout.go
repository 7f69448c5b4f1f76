package batch

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// bytesPerToken prices rows that are not tokens, such as images, against a token budget.
const bytesPerToken = 2048

// errRowCount marks a model that loses track of its rows. No smaller batch is tried: none of its answers is trusted.
var errRowCount = errors.New("the model did not return one row for each")

// measure checks a row, and returns its cost in tokens.
func (l *Layout) measure(values []tensor.Tensor) (cost int, err error) {
	cost = 1
	for i, value := range values {
		in := &l.inputs[i]
		if value.Absent() && in.Optional {
			continue
		}
		if !in.row.Holds(value) {
			return 0, dag.Errorf(dag.Invalid, "input %q: expected %s, but got %s", in.Name, in.row, value)
		}
		for axis, a := range in.rowAxes() {
			if a.Max > 0 && value.Dim(axis) > a.Max {
				return 0, dag.Errorf(dag.Invalid, "input %q has %d %s, and the model takes at most %d", in.Name, value.Dim(axis), a.Name, a.Max)
			}
		}
		if value.DType().IsInteger() {
			cost = max(cost, value.Len())
		} else {
			cost = max(cost, value.Size()/bytesPerToken)
		}
	}
	if l.mask >= 0 {
		cost = max(1, values[l.mask].Len())
	}
	return cost, nil
}

func (p *port) rowAxes() []Axis { return p.Axes[len(p.Axes)-p.row.Rank():] }

// fit reports whether two rows may share a call.
func (l *Layout) fit(a, b []tensor.Tensor) bool {
	padded := l.mask >= 0 && a[l.mask].Len() > 0 && b[l.mask].Len() > 0
	for i := range a {
		if !a[i].SameShape(b[i]) && (!padded || l.inputs[i].filler.Absent() || a[i].Absent() || b[i].Absent()) {
			return false
		}
	}
	return true
}

// pack makes the model's inputs of some rows that fit each other.
func (l *Layout) pack(rows []*item, ragged bool) ([]tensor.Tensor, error) {
	inputs := make([]tensor.Tensor, len(l.inputs))
	column := make([]tensor.Tensor, len(rows))
	for i, in := range l.inputs {
		for row := range rows {
			column[row] = rows[row].values[i]
		}
		var err error
		switch {
		case column[0].Absent() || !in.stacked:
			inputs[i] = column[0]
		case !in.filler.Absent() && ragged:
			inputs[i], err = tensor.Concat(0, column...)
			if err == nil {
				inputs[i], err = tensor.Stack(inputs[i])
			}
		case !in.filler.Absent():
			inputs[i], err = tensor.StackPadded(in.filler, column...)
		default:
			inputs[i], err = tensor.Stack(column...)
			if err == nil && inputs[i].Rank() < len(in.Axes) {
				inputs[i], err = inputs[i].Reshape(len(rows), 1)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", in.Name, err)
		}
	}
	return inputs, nil
}

// unpack gives each row its part of the model's outputs, without the padding.
func (l *Layout) unpack(rows []*item, inputs, outputs []tensor.Tensor, wanted []bool) error {
	if len(outputs) != len(l.outputs) {
		return fmt.Errorf("the model returned %d outputs, and declares %d", len(outputs), len(l.outputs))
	}
	for i, out := range l.outputs {
		if !wanted[i] {
			continue
		}
		whole := outputs[i]
		if out.stacked && whole.Rank() > 0 && whole.Dim(0) != len(rows) {
			return fmt.Errorf("%w: output %q has %d rows for a batch of %d (if its first axis is not the rows, wire the inputs with all "+
				"their axes)", errRowCount, out.Name, whole.Dim(0), len(rows))
		}
		if !out.Type().Holds(whole) {
			return fmt.Errorf("output %q is %s, and the model declares %s", out.Name, whole, out.Type())
		}
		for row, it := range rows {
			value := whole
			if out.stacked {
				value = whole.Index(row)
			}
			for _, axis := range out.trim {
				length := it.values[l.mask].Len()
				padded := inputs[l.mask].Dim(1)
				if length == padded {
					break
				}
				if value.Dim(axis) != padded {
					return fmt.Errorf("output %q is %s for %d tokens, so its padding cannot be cut", out.Name, whole, padded)
				}
				value = value.Slice(axis, 0, length)
			}
			it.out.Values[i] = value
		}
	}
	return nil
}

// empty fills the outputs of a row that has nothing in it, such as no boxes, where the declared axes show that
// they would all be empty. Many models fail on such a row, and none needs to see it.
func (l *Layout) empty(values, outputs []tensor.Tensor) bool {
	if !slices.ContainsFunc(values, func(t tensor.Tensor) bool { return !t.Absent() && t.Len() == 0 }) {
		return false
	}
	sizes := map[string]int{}
	for i, value := range values {
		for axis, a := range l.inputs[i].rowAxes() {
			if a.Name == "" || value.Absent() {
				continue
			}
			if size, seen := sizes[a.Name]; seen && size != value.Dim(axis) {
				return false
			}
			sizes[a.Name] = value.Dim(axis)
		}
	}
	for i := range l.outputs {
		out := &l.outputs[i]
		shape := slices.Clone(out.row.Shape)
		for axis := range shape {
			if size, known := sizes[out.rowAxes()[axis].Name]; known && shape[axis] == tensor.Variable {
				shape[axis] = size
			}
		}
		if !slices.Contains(shape, 0) || slices.Contains(shape, tensor.Variable) {
			return false
		}
		outputs[i] = tensor.Zeros(out.DType, shape...)
	}
	return true
}
