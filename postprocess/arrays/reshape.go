package arrays

import (
	"context"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// ReshapeKind is the step kind reshape.
var ReshapeKind = dag.Kind{
	Name: "reshape",
	Doc:  "Gives the elements of `input`, in the same order, as `output` under another shape.",
	New:  func() dag.Config { return &reshape{} },
}

type reshape struct {
	Shape []int `key:"shape,required" min:"-1" doc:"The shape of one row. One size may be -1, to take what is left. [] makes a single value of a list of one."`

	fixed int // the product of the sizes other than -1
}

func (r *reshape) Check(context.Context, *dag.Site) (_ dag.Signature, err error) {
	var variableAxes int
	r.fixed, variableAxes, err = product(r.Shape)
	switch {
	case err != nil:
		err = dag.KeyErrorf("shape", "%w", err)
	case variableAxes > 1, variableAxes == 1 && r.fixed == 0:
		err = dag.KeyErrorf("shape", "only one size may be -1, and not beside a 0")
	}
	apply := func(_ *dag.Request, t tensor.Tensor) (tensor.Tensor, error) { return t.Reshape(r.Shape...) }
	return unaryStep("shape", r.outputType, apply), err
}

// product returns the product of the fixed sizes of a shape, and the number of its variable axes.
func product(shape []int) (fixed, variableAxes int, err error) {
	sizes := slices.Clone(shape)
	for axis, size := range sizes {
		if size == tensor.Variable {
			sizes[axis] = 1
			variableAxes++
		}
	}
	fixed, err = tensor.Count(sizes)
	return fixed, variableAxes, err
}

func (r *reshape) outputType(t tensor.Type) (tensor.Type, error) {
	shape := slices.Clone(r.Shape)
	inferredAxis := slices.Index(r.Shape, tensor.Variable)
	count, variableAxes, err := product(t.Shape)
	countable := !t.AnyRank && err == nil
	if !countable { // only a row can tell whether it fits
		return tensor.TypeOf(t.DType, shape...), nil
	}
	var fits bool
	switch {
	case variableAxes > 0:
		divides := count > 0 && r.fixed%count == 0
		fits = inferredAxis >= 0 || r.fixed == 0 || divides
	case inferredAxis >= 0:
		shape[inferredAxis] = count / r.fixed
		fits = count%r.fixed == 0
	default:
		fits = count == r.fixed
	}
	if !fits {
		return t, fmt.Errorf("%s cannot take the shape %v", t, r.Shape)
	}
	return tensor.TypeOf(t.DType, shape...), nil
}
