package arrays

import (
	"context"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/step/pick"
	"github.com/tutti-gateway/tutti/tensor"
)

// TakeKind is the step kind take.
var TakeKind = dag.Kind{
	Name: "take",
	Doc: "Gives as `output` the items of `input` at `indexes`, as `numpy.take` does. `indexes` is one integer or a " +
		"list of them, and a negative one counts from the end. The result may hold 64 MiB.",
	New: func() dag.Config { return &take{} },
}

type take struct {
	Axis int `key:"axis" doc:"The axis of the row to pick along. -1 is the last."`
}

func (k *take) Check(context.Context, *dag.Site) (dag.Signature, error) {
	inputs := []dag.Port{{Name: "input", Type: anyType}, {Name: "indexes", Type: tensor.AnyShape(tensor.AnyInteger)}}
	outputType := func(wired []dag.Port) (tensor.Type, error) { return k.outputType(wired[0].Type, wired[1].Type) }
	return naryStep("axis", inputs, outputType, k.apply), nil
}

func (k *take) outputType(t, indexes tensor.Type) (tensor.Type, error) {
	if t.AnyRank || indexes.AnyRank {
		return tensor.AnyShape(t.DType), nil
	}
	axis, err := resolveAxis(t, k.Axis)
	if err != nil {
		return t, err
	}
	return tensor.TypeOf(t.DType, slices.Concat(t.Shape[:axis], indexes.Shape, t.Shape[axis+1:])...), nil
}

func (k *take) apply(req *dag.Request, values []tensor.Tensor) (tensor.Tensor, error) {
	t := values[0]
	result, err := k.outputType(t.Type(), values[1].Type())
	if err != nil {
		return t, err
	}
	indexes, err := values[1].Cast(tensor.Int64)
	if err != nil {
		return t, fmt.Errorf("indexes: %w", err)
	}
	axis, _ := resolveIndex(k.Axis, t.Rank())
	positions := make([]int, indexes.Len())
	for i, index := range indexes.Int64s() {
		var ok bool
		positions[i], ok = resolveIndex(int(index), t.Dim(axis))
		if !ok {
			return t, fmt.Errorf("index %d is outside axis %d of %s", index, axis, t)
		}
	}
	t, err = pick.Along(req, t, axis, positions)
	if err != nil {
		return t, err
	}
	return t.Reshape(result.Shape...)
}
