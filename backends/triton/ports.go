package triton

import (
	"slices"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// portsOf returns the step's ports for a model, before their shapes are known.
func (s *step) portsOf(model *servers.Signature) (inputs, outputs []dag.Port) {
	for _, input := range model.Inputs {
		dtype := input.Type.DType
		if dtype.IsInteger() {
			dtype = tensor.AnyInteger
		} else if dtype.IsFloat() {
			dtype = tensor.AnyFloat
		}
		inputs = append(inputs, dag.Port{Name: input.Name, Type: tensor.AnyShape(dtype), Optional: s.mayOmit(model, input)})
	}
	for _, output := range model.Outputs {
		outputs = append(outputs, dag.Port{Name: output.Name, Type: tensor.AnyShape(s.outputDType(output))})
	}
	return inputs, outputs
}

// mayOmit reports whether an input of a model need not be wired.
func (s *step) mayOmit(model *servers.Signature, input servers.Tensor) bool {
	return input.Optional || zerosLike(model, input) >= 0 || s.defaults[input.Name] != nil
}

// zerosLike returns, for a required token_type_ids, the input whose shape its zeros have when it is not wired.
// For any other input it returns -1.
func zerosLike(model *servers.Signature, input servers.Tensor) int {
	if input.Name != "token_type_ids" || input.Optional || !input.Type.DType.IsInteger() {
		return -1
	}
	return max(servers.Index(model.Inputs, "input_ids"), servers.Index(model.Inputs, "attention_mask"))
}

// outputDType takes a BYTES output for text, unless the key bytes lists it.
func (c *config) outputDType(output servers.Tensor) tensor.DType {
	if output.Type.DType.IsText() && !slices.Contains(c.Bytes, output.Name) {
		return tensor.String
	}
	return output.Type.DType
}

func portIndex(ports []dag.Port, name string) int {
	return slices.IndexFunc(ports, func(p dag.Port) bool { return p.Name == name })
}

// convertible reports whether the step casts values between two types.
func convertible(a, b tensor.DType) bool {
	switch {
	case a == b:
		return true
	case a.IsInteger():
		return b.IsInteger()
	case a.IsFloat():
		return b.IsFloat()
	default:
		return a.IsText() && b.IsText()
	}
}
