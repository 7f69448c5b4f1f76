// Package arrays has the kinds of step that convert, cut, join and compute with a row's tensors.
package arrays

import (
	"fmt"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

var anything = tensor.AnyShape(tensor.Any)

func output(t tensor.Type) []dag.Port { return []dag.Port{{Name: "output", Type: t}} }

// unary returns the signature of a step from input to output. The errors of result, which gives the output's type,
// are reported at key. Those of apply are the row's fault.
func unary(key string, result func(tensor.Type) (tensor.Type, error), apply func(tensor.Tensor) (tensor.Tensor, error)) dag.Signature {
	return signature(key, []dag.Port{{Name: "input", Type: anything}},
		func(inputs []dag.Port) (tensor.Type, error) { return result(inputs[0].Type) },
		func(values []tensor.Tensor) (tensor.Tensor, error) { return apply(values[0]) })
}

// signature is unary for any number of inputs.
func signature(key string, inputs []dag.Port, result func([]dag.Port) (tensor.Type, error), apply func([]tensor.Tensor) (tensor.Tensor, error)) dag.Signature {
	return dag.Signature{
		Inputs: inputs, Outputs: output(anything),
		Bind: func(inputs []dag.Port) ([]dag.Port, error) {
			t, err := result(inputs)
			if err != nil {
				return nil, dag.KeyErrorf(key, "%w", err)
			}
			return output(t), nil
		},
		Open: dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) (err error) {
			out.Values[0], err = apply(in.Values)
			if err != nil && dag.CodeOf(err) == dag.Internal {
				return dag.Errorf(dag.Invalid, "%w", err)
			}
			return err
		}).Open,
	}
}

// position resolves an index that may count from the end, and reports whether it is in range.
func position(index, size int) (int, bool) {
	if index < 0 {
		index += size
	}
	return index, index >= 0 && index < size
}

func axisOf(t tensor.Type, axis int) (int, error) {
	at, ok := position(axis, t.Rank())
	if !ok {
		return 0, fmt.Errorf("%s has no axis %d", t, axis)
	}
	return at, nil
}
