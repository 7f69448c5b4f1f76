// Package operators makes ONNX operators of backends/internal/kernels. Each has a file, with both the method that adds it
// to a graph and the function that computes it. backends/internal/engine registers them with ONNX Runtime.
//
// Start with Writer, in writer.go.
//
// The inputs of a call may come from a user's file, so each operator checks their shapes before a kernel sees them.
package operators

import (
	"fmt"
	"unsafe"

	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// The operators' names in a graph.
const (
	LinearName    = onnxir.OwnDomain + ".Linear"
	AttentionName = onnxir.OwnDomain + ".Attention"
	NormName      = onnxir.OwnDomain + ".Norm"
	MeanName      = onnxir.OwnDomain + ".Mean"

	AppendName          = onnxir.OwnDomain + ".Append"
	CachedAttentionName = onnxir.OwnDomain + ".CachedAttention"
)

// An Operator has one output, in fp32.
type Operator struct {
	Name string
	// Inputs are their types. All but the first Required may be left out.
	Inputs   []onnxir.Type
	Required int
	// Bind reads a node's attributes, and returns what computes that node. Calls of it may be concurrent.
	Bind func(Attributes) func(*Call) error
}

// All lists the operators.
var All = []Operator{
	linearOperator, attentionOperator, disentangledOperator, normOperator, meanOperator, sparsePoolOperator,
	appendOperator, cachedAttentionOperator,
}

// Attributes are those of a node. One that it lacks is zero.
type Attributes interface {
	Int(name string) int
	Float(name string) float32
}

// A Call is one run of a node. Its memory is ONNX Runtime's, and is valid until the run returns.
type Call struct {
	Inputs []Tensor
	// Allocate returns the memory of the output.
	Allocate func(shape []int64) ([]float32, error)
	Threads  kernels.Threads
	// Audit receives the errors that are measured under Plan.Audit.
	Audit func(layer int, distance float64)
}

// A Tensor is an input of a call. The zero value is one that is left out.
type Tensor struct {
	Given bool
	Shape []int64
	Data  unsafe.Pointer
}

// elements returns a tensor's data, or nil if it is left out.
func elements[T any](t Tensor) []T {
	if !t.Given {
		return nil
	}
	count := 1
	for _, size := range t.Shape {
		count *= int(size)
	}
	return unsafe.Slice((*T)(t.Data), count)
}

// width returns the size of the last axis, or -1 if there is none.
func (t Tensor) width() int {
	if len(t.Shape) == 0 {
		return -1
	}
	return int(t.Shape[len(t.Shape)-1])
}

// withWidth returns the tensor's shape with another last axis.
func (t Tensor) withWidth(width int) []int64 {
	last := len(t.Shape) - 1
	return append(t.Shape[:last:last], int64(width))
}

func misfit(name string, t Tensor) error {
	return fmt.Errorf("its input %s has the shape %v, which does not fit the others", name, t.Shape)
}

func flag(name string, set bool) onnxir.Attribute {
	if set {
		return onnxir.Int(name, 1)
	}
	return onnxir.Int(name, 0)
}
