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

	fixed int // the product of the sizes but -1
}

func (r *reshape) Check(context.Context, *dag.Site) (_ dag.Signature, err error) {
	var open int
	r.fixed, open, err = product(r.Shape)
	switch {
	case err != nil:
		err = dag.KeyErrorf("shape", "%w", err)
	case open > 1 || open == 1 && r.fixed == 0:
		err = dag.KeyErrorf("shape", "only one size may be -1, and not beside a 0")
	}
	return unary("shape", r.result, func(t tensor.Tensor) (tensor.Tensor, error) { return t.Reshape(r.Shape...) }), err
}

// product multiplies the fixed sizes of a shape, and counts the others.
func product(shape []int) (fixed, open int, err error) {
	sizes := slices.Clone(shape)
	for axis, size := range sizes {
		if size == tensor.Variable {
			sizes[axis] = 1
			open++
		}
	}
	fixed, err = tensor.Count(sizes)
	return fixed, open, err
}

func (r *reshape) result(t tensor.Type) (tensor.Type, error) {
	shape := slices.Clone(r.Shape)
	rest := slices.Index(r.Shape, tensor.Variable)
	count, open, err := product(t.Shape)
	fits := true
	switch {
	case t.AnyRank || err != nil:
	case open > 0:
		fits = rest >= 0 || r.fixed == 0 || count > 0 && r.fixed%count == 0
	case rest >= 0:
		shape[rest] = count / r.fixed
		fits = count%r.fixed == 0
	default:
		fits = count == r.fixed
	}
	if !fits {
		return t, fmt.Errorf("%s cannot take the shape %v", t, r.Shape)
	}
	return tensor.TypeOf(t.DType, shape...), nil
}
