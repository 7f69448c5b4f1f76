package nn

import "github.com/tutti-gateway/tutti/backends/internal/onnxir"

// real returns a scalar in the type of the states.
func (g *graph) real(value float32) Value { return g.Real(g.stateType, value) }

func (g *graph) transpose(x Value, order ...int) Value {
	return g.With(onnxir.Ints("perm", order...)).Op("Transpose", x)
}

func (g *graph) concat(axis int, parts ...Value) Value {
	return g.With(onnxir.Int("axis", axis)).Op("Concat", parts...)
}

// gather indexes an axis other than the first, for which a plain Gather does.
func (g *graph) gather(axis int, x, indices Value) Value {
	return g.With(onnxir.Int("axis", axis)).Op("Gather", x, indices)
}

func (g *graph) unsqueeze(x Value, axes ...int) Value { return g.Op("Unsqueeze", x, g.Ints(axes...)) }

// shapeFrom returns the sizes of x's axes, from one of them on.
func (g *graph) shapeFrom(x Value, axis int) Value {
	return g.With(onnxir.Int("start", axis)).Op("Shape", x)
}

// countTo counts from 0 to below the scalar n.
func (g *graph) countTo(n Value) Value { return g.Op("Range", g.Scalar(0), n, g.Scalar(1)) }

// countAlong counts the places of the axis whose size is in shape, a vector of one number.
func (g *graph) countAlong(shape Value) Value { return g.countTo(g.Op("Squeeze", shape)) }

// splitInThree parts queries, keys and values that lie side by side along an axis.
func (g *graph) splitInThree(x Value, axis int) (queries, keys, values Value) {
	keys = x + "_keys"
	values = x + "_values"
	split := g.With(onnxir.Int("axis", axis), onnxir.Int("num_outputs", 3))
	queries = split.OpInto([]Value{keys, values}, "Split", x)
	return queries, keys, values
}

// addBias returns x + bias, or x if bias is empty.
func (g *graph) addBias(x, bias Value) Value {
	if bias == "" {
		return x
	}
	return g.Op("Add", x, bias)
}
