package nn

import "github.com/tutti-gateway/tutti/backends/internal/onnxir"

// An Activation is a function that is applied to each number.
type Activation struct {
	operator      string
	approximation string // of Gelu
}

// The activations.
var (
	ReLU     = Activation{operator: "Relu"}
	Tanh     = Activation{operator: "Tanh"}
	GELU     = Activation{operator: "Gelu", approximation: "none"}
	TanhGELU = Activation{operator: "Gelu", approximation: "tanh"}
	SiLU     = Activation{operator: "Swish"}
)

// Activate applies an activation.
func (m Module) Activate(a Activation, x Value) Value { return m.graph.activate(a, x) }

func (g *graph) activate(a Activation, x Value) Value {
	if a == SiLU { // whose own operator needs a later opset
		return g.Op("Mul", x, g.Op("Sigmoid", x))
	}
	if a.approximation == "" {
		return g.Op(a.operator, x)
	}
	return g.With(onnxir.String("approximate", a.approximation)).Op(a.operator, x)
}
