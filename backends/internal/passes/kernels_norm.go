package passes

import (
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
)

// A norm is a LayerNorm over the last axis. shift may be nil.
type norm struct {
	x, scale, shift *value
	epsilon         float32
}

func (r *recognizer) recognizeNorm(n *node, result *value) {
	switch n.operator {
	case "LayerNormalization":
		found := norm{x: n.input(0), scale: n.input(1), epsilon: n.floatAttribute("epsilon", 1e-5)}
		if shift := n.input(2); shift.name != "" {
			found.shift = shift
		}
		if n.attribute("axis", -1) == -1 && found.hasVectors() {
			r.norms[result] = found
		}
	case "Mul":
		for _, pair := range n.bothOrders() {
			found, ok := r.spelledNorm(pair[0])
			found.scale = pair[1]
			if ok && found.hasVectors() {
				r.norms[result] = found
			}
		}
	case "Add":
		for _, pair := range n.bothOrders() {
			found, ok := r.norms[pair[0]]
			isUnshifted := ok && found.shift == nil
			found.shift = pair[1]
			if isUnshifted && found.hasVectors() {
				r.norms[result] = found
			}
		}
	}
}

// hasVectors reports whether the scale and the shift have a number for each element of a row, and so do not broadcast.
func (n norm) hasVectors() bool {
	return n.scale.isFloats(1) && n.scale.size > 1 && (n.shift == nil || n.shift.isFloats(1) && n.shift.size == n.scale.size)
}

// spelledNorm recognizes (x - mean) / √(variance + epsilon), as opsets before 17 have it.
func (r *recognizer) spelledNorm(v *value) (norm, bool) {
	quotient := v.madeBy("Div")
	if quotient == nil {
		return norm{}, false
	}
	centered := quotient.input(0).madeBy("Sub")
	root := quotient.input(1).madeBy("Sqrt")
	if centered == nil || root == nil || inputOfMean(centered.input(1)) != centered.input(0) {
		return norm{}, false
	}
	for _, pair := range root.input(0).madeBy("Add").bothOrders() {
		square := inputOfMean(pair[0]).madeBy("Pow")
		epsilon, ok := r.scalar(pair[1])
		if ok && square != nil && square.input(0) == quotient.input(0) && r.isScalar(square.input(1), 2) {
			return norm{x: centered.input(0), epsilon: float32(epsilon)}, true
		}
	}
	return norm{}, false
}

// inputOfMean returns the value of whose last axis v is the mean, or nil.
func inputOfMean(v *value) *value {
	mean := v.madeBy("ReduceMean")
	if mean == nil || !slices.Equal(mean.axes(), []int64{-1}) || mean.attribute("keepdims", 1) != 1 {
		return nil
	}
	return mean.input(0)
}

func (w *kernelWriter) writeNorm(n norm) onnxir.Value {
	return w.operators.Norm(operators.Norm{Scale: w.write(n.scale), Shift: w.write(n.shift), Epsilon: n.epsilon}, w.write(n.x))
}
