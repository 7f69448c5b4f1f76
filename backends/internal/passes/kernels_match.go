package passes

import (
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// madeBy returns the node that makes a value if it has that operator, and otherwise nil.
func (v *value) madeBy(operator string) *node {
	if v == nil || v.producer == nil || v.producer.operator != operator {
		return nil
	}
	return v.producer
}

// isFloats reports whether a value is a constant in fp32 with that many axes.
func (v *value) isFloats(rank int) bool {
	return v.isConstant() && v.rank == rank && onnxir.Type(v.constant.GetDataType()) == onnxir.Float32
}

// bothOrders returns a commutative node's two inputs, and the same swapped. It returns none for a nil node.
func (n *node) bothOrders() [][2]*value {
	if n == nil || len(n.inputs) != 2 {
		return nil
	}
	return [][2]*value{{n.inputs[0], n.inputs[1]}, {n.inputs[1], n.inputs[0]}}
}

// floatAttribute returns a real attribute, or its default.
func (n *node) floatAttribute(name string, otherwise float32) float32 {
	if attribute := onnxir.AttributeOf(n.proto, name); attribute != nil {
		return attribute.GetF()
	}
	return otherwise
}

// scalar returns the number of a value that is known to be one float, with no axes or with one.
func (r *recognizer) scalar(v *value) (float64, bool) {
	if v.size == 1 && (v.isFloats(0) || v.isFloats(1)) {
		values, err := r.graph.Floats(v.constant)
		if err != nil {
			return 0, false
		}
		return float64(values[0]), true
	}
	number, ok := r.scalars[v]
	return number, ok
}

// isScalar reports whether a value is a number, as nearly as fp32 can spell it.
func (r *recognizer) isScalar(v *value, want float64) bool {
	number, ok := r.scalar(v)
	return ok && math.Abs(number-want) <= 2e-7*math.Abs(want)
}

// recognizeScalar follows the arithmetic with which exporters get the scale of the scores from the size of a head.
func (r *recognizer) recognizeScalar(n *node, result *value) {
	if n.operator == "Cast" && n.attribute("to", 0) == int64(onnxir.Float32) {
		if sizes := r.sizesOf(n.input(0)); len(sizes) == 1 && sizes[0].isConstant() {
			r.scalars[result] = float64(sizes[0].factor)
		} else if number, ok := r.scalar(n.input(0)); ok {
			r.scalars[result] = number
		}
		return
	}
	if n.operator != "Sqrt" && n.operator != "Div" {
		return
	}
	first, ok := r.scalar(n.input(0))
	if ok && n.operator == "Sqrt" {
		r.scalars[result] = math.Sqrt(first)
	} else if second, both := r.scalar(n.input(1)); ok && both {
		r.scalars[result] = first / second
	}
}

// scaled returns the value that a node multiplies or divides by a known number, and the factor. It returns nil otherwise.
func (r *recognizer) scaled(n *node) (_ *value, factor float64) {
	switch {
	case n == nil:
	case n.operator == "Div":
		if divisor, ok := r.scalar(n.input(1)); ok {
			return n.input(0), 1 / divisor
		}
	case n.operator == "Mul":
		for _, pair := range n.bothOrders() {
			if factor, ok := r.scalar(pair[1]); ok {
				return pair[0], factor
			}
		}
	}
	return nil, 0
}
