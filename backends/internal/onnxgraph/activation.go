package onnxgraph

// An Activation adds itself to a graph.
type Activation func(*Graph, Value) Value

// Activations go by their names in transformers.
var Activations = map[string]Activation{
	"gelu":              gelu("none"),
	"gelu_new":          gelu("tanh"),
	"gelu_fast":         gelu("tanh"),
	"gelu_pytorch_tanh": gelu("tanh"),
	"relu":              func(g *Graph, x Value) Value { return g.Op("Relu", x) },
}

func gelu(approximation string) Activation {
	return func(g *Graph, x Value) Value { return g.With(String("approximate", approximation)).Op("Gelu", x) }
}
