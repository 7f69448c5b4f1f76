package passes

import (
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/tensor"
)

// FlattenOutput returns a pass that gives a value as two more outputs: its elements as a matrix, with half floats widened
// to fp32, and its shape. names are those of the two.
//
// The binding fails on an output that has no axes, or whose elements are half floats, and it can read these.
func FlattenOutput(name string, dtype tensor.DType) (_ Pass, names []string) {
	elements := onnxir.Prefix + "elements/" + name
	shape := onnxir.Prefix + "shape/" + name
	pass := func(g *onnxir.Graph) error {
		value := onnxir.Value(name)
		typ := onnxir.TypeOf(dtype)
		if dtype == tensor.FP16 || dtype == tensor.BF16 {
			typ = onnxir.Float32
			value = g.Cast(value, typ)
		}
		g.ExposeAs(elements, g.With(onnxir.Int("axis", 0)).Op("Flatten", value), typ)
		g.ExposeAs(shape, g.Op("Shape", value), onnxir.Int64)
		return nil
	}
	return pass, []string{elements, shape}
}
