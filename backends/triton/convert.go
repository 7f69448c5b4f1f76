package triton

import (
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// toModel puts a row's values into the model's order, with the model's types and length.
func (b *binding) toModel(row, into []tensor.Tensor) (err error) {
	for i := range b.inputs {
		port := b.inputs[i].port
		if port < 0 || row[port].Absent() {
			continue
		}
		into[i], err = b.convertInput(i, row[port])
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *binding) convertInput(index int, value tensor.Tensor) (_ tensor.Tensor, err error) {
	declared := &b.model.Inputs[index]
	if value.DType().IsText() {
		value = value.As(tensor.Bytes)
	} else {
		value, err = value.Cast(declared.Type.DType)
	}
	if err != nil {
		return tensor.Tensor{}, dag.Errorf(dag.Invalid, "input %q: %w", declared.Name, err)
	}

	padValue := b.inputs[index].padValue
	if padValue.Absent() {
		return value, nil
	}
	if value.Dim(0) > b.fixedTokens {
		return tensor.Tensor{}, dag.Errorf(dag.Invalid,
			"input %q has %d tokens, and the model takes %d: give the tokenizer max_length: %[3]d",
			declared.Name, value.Dim(0), b.fixedTokens)
	}
	return value.Pad(b.fixedTokens, padValue)
}

// fromModel puts the wanted outputs of the model's answer to a row into the order of the step's ports, with their types.
// The answer may have other outputs, which another caller in the batch asked for.
func (b *binding) fromModel(row, answer []tensor.Tensor, wanted []bool, into []tensor.Tensor, ports []dag.Port) error {
	for i := range b.outputs {
		if !wanted[i] || answer[i].Absent() {
			continue
		}
		value, err := b.trimPadding(i, answer[i], row)
		if err != nil {
			return err
		}
		port := b.outputs[i].port
		into[port], err = conform(value, ports[port].Type)
		if err != nil {
			return fmt.Errorf("output %q: %w", b.ports[i].Name, err)
		}
	}
	return nil
}

// trimPadding cuts the axes that the key trim names to the tokens of the row. The batcher has cut a candidate axis.
func (b *binding) trimPadding(index int, value tensor.Tensor, row []tensor.Tensor) (tensor.Tensor, error) {
	output := &b.outputs[index]
	if len(output.trim) == 0 || output.hasCandidateAxis() || row[b.tokenPort].Absent() {
		return value, nil
	}
	tokens := row[b.tokenPort].Dim(0)
	for _, axis := range output.trim {
		if value.Dim(axis) < tokens {
			return value, fmt.Errorf("output %q is %s for %d tokens, so axis %d is not theirs: correct trim",
				b.ports[index].Name, value, tokens, axis)
		}
		value = value.Slice(axis, 0, tokens)
	}
	return value, nil
}

// conform casts a value to a port's type. A scalar and a list of one element stand for each other.
func conform(value tensor.Tensor, want tensor.Type) (_ tensor.Tensor, err error) {
	if want.DType == tensor.String {
		value, err = v2codec.Text(value)
		if err != nil {
			return value, fmt.Errorf("%w: if it is not meant to be text, list it under the step's key bytes", err)
		}
	} else if !want.DType.IsText() {
		value, err = value.Cast(want.DType)
		if err != nil {
			return value, err
		}
	}

	if value.Len() == 1 && !want.AnyRank && value.Rank()+want.Rank() == 1 {
		value, err = value.Reshape(ones(want.Rank())...)
		if err != nil {
			return value, err
		}
	}
	if !want.Holds(value) {
		return value, fmt.Errorf("expected %s, but got %s", want, value)
	}
	return value, nil
}

// ones returns the shape of a rank that has one element.
func ones(rank int) []int { return slices.Repeat([]int{1}, rank) }

// newRequest returns the message for a batch.
func (b *binding) newRequest(rows batch.Batch, parameters callParameters) (*kserve.Request, error) {
	request := &kserve.Request{Inputs: make([]kserve.Tensor, 0, len(b.inputs))}
	for i, value := range rows.Inputs {
		declared := &b.model.Inputs[i]
		if like := b.inputs[i].zerosLike; value.Absent() && like >= 0 && !rows.Inputs[like].Absent() {
			value = tensor.Zeros(declared.Type.DType, rows.Inputs[like].Shape()...)
		}
		if !value.Absent() {
			request.Inputs = append(request.Inputs, kserve.Tensor{Name: declared.Name, Value: value})
		}
	}
	if len(request.Inputs) == 0 {
		return nil, dag.Errorf(dag.Invalid, "the row has none of the model's inputs")
	}
	for i, wanted := range rows.Outputs {
		if wanted {
			request.Outputs = append(request.Outputs, kserve.Output{Name: b.model.Outputs[i].Name})
		}
	}
	return request, parameters.addTo(request, b.model.Batched)
}

// outputsOf returns a response's tensors in the model's order.
func (b *binding) outputsOf(response *kserve.Response) []tensor.Tensor {
	values := make([]tensor.Tensor, len(b.outputs))
	for i, output := range b.model.Outputs {
		values[i] = response.Output(output.Name)
	}
	return values
}
