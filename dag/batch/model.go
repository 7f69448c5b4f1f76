package batch

import (
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// Model is what a model declares of its tensors, with the row axis if it has one.
type Model struct {
	Inputs, Outputs []Tensor
	// RowsFirst vouches that a variable first axis with no telling name is the rows.
	RowsFirst bool
	// MixesRows says that a row's answer depends on the others in its call.
	MixesRows bool
}

// Tensor is one input or output of a model.
type Tensor struct {
	Name     string
	DType    tensor.DType
	Axes     []Axis
	AnyRank  bool // the model does not say, and Axes is unused
	Optional bool
	// AnyFiller says that the model never reads this input where its mask is zero, so that it may be padded with zeros
	// if its source has no pad value. The model's step must itself refuse a row whose mask has another length.
	AnyFiller bool
}

// Axis is one axis of a model's tensor. Axes of one name have one size in a call.
type Axis struct {
	Size int // or tensor.Variable
	Name string
	// Max, if not zero, is the most that a variable axis of an input may have.
	Max int
}

// Type returns the type of the whole tensor.
func (t Tensor) Type() tensor.Type {
	whole := tensor.Type{DType: t.DType, AnyRank: t.AnyRank}
	for _, axis := range t.Axes {
		whole.Shape = append(whole.Shape, axis.Size)
	}
	return whole
}

// Ports returns the ports of a step before it is bound. Their shapes depend on how the step is wired.
func (m Model) Ports() (inputs, outputs []dag.Port) {
	for _, t := range m.Inputs {
		inputs = append(inputs, dag.Port{Name: t.Name, Type: tensor.AnyShape(t.DType), Optional: t.Optional})
	}
	for _, t := range m.Outputs {
		outputs = append(outputs, dag.Port{Name: t.Name, Type: tensor.AnyShape(t.DType)})
	}
	return inputs, outputs
}
