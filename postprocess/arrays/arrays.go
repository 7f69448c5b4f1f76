// Package arrays has the kinds of step that convert, cut, join and compute with a row's tensors.
//
// Each kind has a file, with two methods that mirror each other: outputType checks types at load, and apply computes a row.
package arrays

import (
	"fmt"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

var anyType = tensor.AnyShape(tensor.Any)

func outputPorts(t tensor.Type) []dag.Port { return []dag.Port{{Name: "output", Type: t}} }

// unaryStep is naryStep for a step whose only port is named input.
func unaryStep(
	key string,
	outputType func(input tensor.Type) (tensor.Type, error),
	apply func(req *dag.Request, input tensor.Tensor) (tensor.Tensor, error),
) dag.Signature {
	return naryStep(key, []dag.Port{{Name: "input", Type: anyType}},
		func(inputs []dag.Port) (tensor.Type, error) { return outputType(inputs[0].Type) },
		func(req *dag.Request, values []tensor.Tensor) (tensor.Tensor, error) { return apply(req, values[0]) })
}

// naryStep returns the signature of a step that computes one output from its inputs. An error of outputType is reported
// at the config key. An error of apply fails the row, as dag.Invalid unless it has a code of its own.
func naryStep(
	key string,
	inputs []dag.Port,
	outputType func(inputs []dag.Port) (tensor.Type, error),
	apply func(req *dag.Request, values []tensor.Tensor) (tensor.Tensor, error),
) dag.Signature {
	return dag.Signature{
		Inputs:  inputs,
		Outputs: outputPorts(anyType),
		Bind: func(inputs []dag.Port) ([]dag.Port, error) {
			t, err := outputType(inputs)
			if err != nil {
				return nil, dag.KeyErrorf(key, "%w", err)
			}
			return outputPorts(t), nil
		},
		Open: dag.PerRow(func(req *dag.Request, in dag.Row, out *dag.Row) (err error) {
			out.Values[0], err = apply(req, in.Values)
			return blameRow(err)
		}).Open,
	}
}

// blameRow makes an error dag.Invalid, unless it is nil or has a code of its own.
func blameRow(err error) error {
	if err != nil && dag.CodeOf(err) == dag.Internal {
		return dag.Errorf(dag.Invalid, "%w", err)
	}
	return err
}

// resolveIndex resolves an index that may count from the end, and reports whether it is in range.
func resolveIndex(index, size int) (int, bool) {
	if index < 0 {
		index += size
	}
	return index, index >= 0 && index < size
}

// resolveAxis resolves an axis of t that may count from the end.
func resolveAxis(t tensor.Type, axis int) (int, error) {
	at, ok := resolveIndex(axis, t.Rank())
	if !ok {
		return 0, fmt.Errorf("%s has no axis %d", t, axis)
	}
	return at, nil
}
