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

	inputs []dag.Port // with the types that are wired to them
}

func (c *concat) Check(_ context.Context, site *dag.Site) (dag.Signature, error) {
	if len(site.Wired) == 0 {
		return dag.Signature{}, dag.KeyErrorf("inputs", "name the tensors to join, as in {a: first.output, b: second.output}")
	}
	var inputs []dag.Port
	for _, name := range site.Wired {
		inputs = append(inputs, dag.Port{Name: name, Type: anyType})
	}
	bind := func(inputs []dag.Port) (tensor.Type, error) {
		c.inputs = inputs
		return c.outputType(inputs)
	}
	return naryStep("inputs", inputs, bind, c.apply), nil
}

func (c *concat) outputType(inputs []dag.Port) (tensor.Type, error) {
	first := inputs[0]
	var joined []int
	anyRank := false
	for _, in := range inputs {
		if in.Type.DType != first.Type.DType {
			return anyType, fmt.Errorf("%s is %s and %s is %s: cast them to one element type",
				first.Name, first.Type, in.Name, in.Type)
		}
		if in.Type.AnyRank {
			anyRank = true
			continue
		}
		shape := slices.Clone(in.Type.Shape)
		if len(shape) == 0 {
			shape = []int{1}
		}
		axis, err := resolveAxis(tensor.TypeOf(in.Type.DType, shape...), c.Axis)
		if err != nil {
			return anyType, fmt.Errorf("%s: %w", in.Name, err)
		}
		if joined != nil && !joinShapes(shape, joined, axis) {
			return anyType, fmt.Errorf("%s is %s, which does not fit those before it: they may differ only on axis %d",
				in.Name, in.Type, c.Axis)
		}
		joined = shape
	}
	if anyRank {
		return tensor.AnyShape(first.Type.DType), nil
	}
	return tensor.TypeOf(first.Type.DType, joined...), nil
}

// joinShapes extends shape, in place, by another shape along an axis. It reports whether their other axes agree.
func joinShapes(shape, other []int, along int) bool {
	if len(shape) != len(other) {
		return false
	}
	for axis, size := range other {
		fixed := size != tensor.Variable && shape[axis] != tensor.Variable
		switch {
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

func (c *concat) apply(req *dag.Request, values []tensor.Tensor) (tensor.Tensor, error) {
	size := 0
	for _, value := range values { // which may all be one tensor
		size += value.Footprint()
	}
	if err := req.Charge(size); err != nil {
		return tensor.Tensor{}, err
	}
	inputs := slices.Clone(c.inputs)
	parts := make([]tensor.Tensor, 0, len(values))
	for i, part := range values {
		if part.Rank() == 0 {
			part, _ = part.Reshape(1) // always fits
		}
		// An empty list that came as JSON does not know its inner sizes, so it is left out, and its port's type stands for it.
		axis, _ := resolveIndex(c.Axis, part.Rank())
		if axis == 0 && part.Dim(0) == 0 && !inputs[i].Type.AnyRank {
			continue
		}
		inputs[i].Type = part.Type()
		parts = append(parts, part)
	}
	result, err := c.outputType(inputs)
	if err != nil {
		return tensor.Tensor{}, err
	}
	if len(parts) == 0 {
		for axis, size := range result.Shape {
			result.Shape[axis] = max(size, 0)
		}
		return tensor.Zeros(result.DType, result.Shape...), nil
	}
	axis, _ := resolveIndex(c.Axis, result.Rank())
	return tensor.Concat(axis, parts...)
}
