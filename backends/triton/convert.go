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

// toModel puts a row's values in the model's order, widths and length.
func (f *fit) toModel(row, values []tensor.Tensor) (err error) {
	for i, in := range f.inputs {
		declared := &f.model.Inputs[i]
		if in.port < 0 || row[in.port].Absent() {
			continue
		}
		value := row[in.port]
		if value.DType().IsText() {
			value = value.As(tensor.Bytes)
		} else {
			value, err = value.Cast(declared.Type.DType)
			if err != nil {
				return dag.Errorf(dag.Invalid, "input %q: %w", declared.Name, err)
			}
		}
		if !in.filler.Absent() {
			if value.Dim(0) > f.fixed {
				return dag.Errorf(dag.Invalid, "input %q has %d tokens, and the model takes %d: give the tokenizer max_length: %[3]d",
					declared.Name, value.Dim(0), f.fixed)
			}
			value, err = value.Pad(f.fixed, in.filler)
			if err != nil {
				return err
			}
		}
		values[i] = value
	}
	return nil
}

// fromModel puts the model's outputs for a row in the order and the types of the step's ports.
func (f *fit) fromModel(row, answer, values []tensor.Tensor, ports []dag.Port) (err error) {
	for i, out := range f.outputs {
		value := answer[i]
		if value.Absent() {
			continue
		}
		for _, axis := range out.trim {
			if row[f.tokens].Absent() || out.unnamed >= 0 { // the batcher has cut that
				continue
			}
			tokens := row[f.tokens].Dim(0)
			if value.Dim(axis) < tokens {
				return fmt.Errorf("output %q is %s for %d tokens, so axis %d is not theirs: correct trim", f.ports[i].Name, value, tokens, axis)
			}
			value = value.Slice(axis, 0, tokens)
		}
		values[out.port], err = conform(value, ports[out.port].Type)
		if err != nil {
			return fmt.Errorf("output %q: %w", f.ports[i].Name, err)
		}
	}
	return nil
}

func conform(value tensor.Tensor, want tensor.Type) (_ tensor.Tensor, err error) {
	switch {
	case want.DType == tensor.String:
		value, err = v2codec.Text(value)
		if err != nil {
			return value, fmt.Errorf("%w: if it is not meant to be text, list it under the step's key bytes", err)
		}
	case !want.DType.IsText():
		value, err = value.Cast(want.DType)
	}
	if err == nil && value.Len() == 1 && !want.AnyRank && value.Rank()+want.Rank() == 1 {
		value, err = value.Reshape(slices.Repeat([]int{1}, want.Rank())...)
	}
	if err == nil && !want.Holds(value) {
		err = fmt.Errorf("expected %s, but got %s", want, value)
	}
	return value, err
}

// request returns the call for a batch.
func (f *fit) request(b batch.Batch, e extras) (*kserve.Request, error) {
	request := &kserve.Request{Inputs: make([]kserve.Tensor, 0, len(f.inputs))}
	for i, value := range b.Inputs {
		declared := &f.model.Inputs[i]
		if like := f.inputs[i].zerosLike; value.Absent() && like >= 0 && !b.Inputs[like].Absent() {
			value = tensor.Zeros(declared.Type.DType, b.Inputs[like].Shape()...)
		}
		if !value.Absent() {
			request.Inputs = append(request.Inputs, kserve.Tensor{Name: declared.Name, Value: value})
		}
	}
	for i, wanted := range b.Outputs {
		if wanted {
			request.Outputs = append(request.Outputs, kserve.Output{Name: f.model.Outputs[i].Name})
		}
	}
	if len(request.Inputs) == 0 {
		return nil, dag.Errorf(dag.Invalid, "the row has none of the model's inputs")
	}
	return request, e.addTo(request, f.model.Batched)
}

// unpack returns a response's tensors in the model's order.
func (f *fit) unpack(response *kserve.Response) []tensor.Tensor {
	outputs := make([]tensor.Tensor, len(f.outputs))
	for i, out := range f.model.Outputs {
		outputs[i] = response.Output(out.Name)
	}
	return outputs
}
