package nn

import (
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/safetensors"
)

// A Value is a tensor of the graph that is being written.
type Value = onnxir.Value

// A Module is a place in the checkpoint's tree of weights, such as encoder.layer.3. Its methods make layers of the
// weights below it. A weight that is missing or has another shape fails the whole graph later, so they return no error.
type Module struct {
	graph  *graph
	prefix string
	biases bool
}

// Sub returns a module below m. Its path is formatted as by fmt.Sprintf.
func (m Module) Sub(path string, args ...any) Module {
	m.prefix += fmt.Sprintf(path, args...) + "."
	return m
}

// WithBiases says whether the linear layers and the norms below the module have biases. By default they do.
func (m Module) WithBiases(biases bool) Module {
	m.biases = biases
	return m
}

// Add returns x + y.
func (m Module) Add(x, y Value) Value { return m.graph.Op("Add", x, y) }

// Scale returns x times a constant.
func (m Module) Scale(x Value, factor float32) Value {
	return m.graph.Op("Mul", x, m.graph.real(factor))
}

// Has reports whether the checkpoint has a weight of exactly that name below the module.
func (m Module) Has(name string) bool { return m.graph.tensors.Has(m.prefix + name) }

func (m Module) find(name string, shape ...int) safetensors.Tensor {
	return m.graph.tensors.Find(m.prefix+name, shape...)
}

// weight adds one of the checkpoint's tensors to the graph, in the type of the states.
func (m Module) weight(name string, shape ...int) Value {
	return m.graph.addWeight(m.graph.stateType, shape, m.find(name, shape...))
}

// optionalBias adds the bias of a module below m, or returns "" if m's modules have none.
func (m Module) optionalBias(name string, size int) Value {
	if !m.biases {
		return ""
	}
	return m.weight(name+".bias", size)
}
