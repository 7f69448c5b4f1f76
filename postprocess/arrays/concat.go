package arrays

import (
	"context"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// ConcatKind is the step kind concat.
var ConcatKind = dag.Kind{
	Name: "concat",
	Doc: "Joins the tensors that are wired under `inputs`, by any names and in that order, into `output`. They must be " +
		"of one element type. A single value counts as a list of one. To join texts into one text, use `template`.",
	New: func() dag.Config { return &concat{} },
}

type concat struct {
	Axis int `key:"axis" doc:"The axis of the row to join along. -1 is the last."`

	inputs []dag.Port // as bound
}

func (c *concat) Check(_ context.Context, site *dag.Site) (dag.Signature, error) {
	if len(site.Wired) == 0 {
		return dag.Signature{}, dag.KeyErrorf("inputs", "name the tensors to join, as in {a: first.output, b: second.output}")
	}
	var inputs []dag.Port
	for _, name := range site.Wired {
		inputs = append(inputs, dag.Port{Name: name, Type: anything})
	}
	bind := func(inputs []dag.Port) (tensor.Type, error) {
		c.inputs = inputs
		return c.result(inputs)
	}
	return signature("inputs", inputs, bind, c.apply), nil
}

func (c *concat) result(inputs []dag.Port) (tensor.Type, error) {
	first := inputs[0]
	var joined []int
	open := false
	for _, in := range inputs {
		if in.Type.DType != first.Type.DType {
			return anything, fmt.Errorf("%s is %s and %s is %s: cast them to one element type", first.Name, first.Type, in.Name, in.Type)
		}
		open = open || in.Type.AnyRank
		if in.Type.AnyRank {
			continue
		}
		shape := slices.Clone(in.Type.Shape)
		if len(shape) == 0 {
			shape = []int{1}
		}
		axis, err := axisOf(tensor.TypeOf(in.Type.DType, shape...), c.Axis)
		if err != nil {
			return anything, fmt.Errorf("%s: %w", in.Name, err)
		}
		if joined != nil && !extend(shape, joined, axis) {
			return anything, fmt.Errorf("%s is %s, which does not fit those before it: they may differ only on axis %d", in.Name, in.Type, c.Axis)
		}
		joined = shape
	}
	if open {
		return tensor.AnyShape(first.Type.DType), nil
	}
	return tensor.TypeOf(first.Type.DType, joined...), nil
}

// extend joins another shape to shape, in place, and reports whether they fit.
func extend(shape, other []int, along int) bool {
	if len(shape) != len(other) {
		return false
	}
	for axis, size := range other {
		switch fixed := min(size, shape[axis]) != tensor.Variable; {
		case axis == along && fixed:
			shape[axis] += size
		case axis == along:
			shape[axis] = tensor.Variable
		case fixed && size != shape[axis]:
			return false
		default:
			shape[axis] = max(size, shape[axis])
		}
	}
	return true
}

func (c *concat) apply(values []tensor.Tensor) (tensor.Tensor, error) {
	inputs := slices.Clone(c.inputs)
	parts := make([]tensor.Tensor, 0, len(values))
	for i, part := range values {
		if part.Rank() == 0 {
			part, _ = part.Reshape(1) // always fits
		}
		// An empty list that came as JSON does not know the sizes inside it, so it goes by its port's type.
		if axis, _ := position(c.Axis, part.Rank()); axis != 0 || part.Dim(0) > 0 || inputs[i].Type.AnyRank {
			inputs[i].Type = part.Type()
			parts = append(parts, part)
		}
	}
	result, err := c.result(inputs)
	if err != nil {
		return tensor.Tensor{}, err
	}
	if len(parts) == 0 {
		for axis, size := range result.Shape {
			result.Shape[axis] = max(size, 0)
		}
		return tensor.Zeros(result.DType, result.Shape...), nil
	}
	axis, _ := position(c.Axis, result.Rank())
	return tensor.Concat(axis, parts...)
}
