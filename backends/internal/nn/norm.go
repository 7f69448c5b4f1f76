package nn

import (
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
)

// A Norm is a LayerNorm or an RMSNorm.
type Norm interface {
	// Forward normalizes each token.
	Forward(x Value) Value
	// addAndNorm returns the norm of residual + update. It returns the sum too, at least if keepSum is set.
	addAndNorm(residual Value, update Update, keepSum bool) (normed, sum Value)
}

// A LayerNorm gives each token a mean of 0 and a variance of 1, and then scales and shifts it.
type LayerNorm struct {
	graph        *graph
	scale, shift Value // shift is empty in a module without biases
	epsilon      float32
}

// LayerNorm returns the named norm.
func (m Module) LayerNorm(name string, width int, epsilon float32) LayerNorm {
	return LayerNorm{
		graph:   m.graph,
		scale:   m.weight(name+".weight", width),
		shift:   m.optionalBias(name, width),
		epsilon: epsilon,
	}
}

// Forward normalizes each token.
func (n LayerNorm) Forward(x Value) Value {
	if n.graph.form == kernelForm {
		return n.graph.kernels.Norm(operators.Norm{Scale: n.scale, Shift: n.shift, Epsilon: n.epsilon}, x)
	}
	return n.graph.With(onnxir.Float("epsilon", n.epsilon)).Op("LayerNormalization", x, n.scale, n.shift)
}

// OfSum returns the norm of x + y.
func (n LayerNorm) OfSum(x, y Value) Value {
	if !n.graph.form.fuses() {
		return n.Forward(n.graph.Op("Add", x, y))
	}
	normed, _ := n.fused(x, y, "", false)
	return normed
}

func (n LayerNorm) addAndNorm(residual Value, update Update, keepSum bool) (normed, sum Value) {
	last := update.last
	if n.graph.form.fuses() && update.norm == nil {
		return n.fused(last.withoutBias().Forward(update.input), residual, last.bias, keepSum)
	}
	sum = update.addedTo(residual)
	return n.Forward(sum), sum
}

// fused normalizes x + y + bias in one operator. bias may be empty.
func (n LayerNorm) fused(x, y, bias Value, keepSum bool) (normed, sum Value) {
	var moreOutputs []Value
	if keepSum {
		sum = x + "_sum"
		moreOutputs = []Value{"", "", sum} // after the mean and the deviation
	}
	operator := n.graph.With(onnxir.Float("epsilon", n.epsilon))
	return operator.OpInto(moreOutputs, "com.microsoft.SkipLayerNormalization", x, y, n.scale, n.shift, bias), sum
}

// An RMSNorm divides each token by its root mean square, and then scales it.
type RMSNorm struct {
	graph   *graph
	scale   Value
	epsilon float32
}

// RMSNorm returns the named norm.
func (m Module) RMSNorm(name string, width int, epsilon float32) RMSNorm {
	return RMSNorm{graph: m.graph, scale: m.weight(name+".weight", width), epsilon: epsilon}
}

// PlusOne returns the norm for a checkpoint that stores how far each scale is from 1.
func (n RMSNorm) PlusOne() RMSNorm {
	n.scale = n.graph.Op("Add", n.scale, n.graph.real(1)) // ONNX Runtime computes it once, at load
	return n
}

// Forward normalizes each token.
func (n RMSNorm) Forward(x Value) Value {
	if n.graph.form == kernelForm {
		return n.graph.kernels.Norm(operators.Norm{Scale: n.scale, Epsilon: n.epsilon, RMS: true}, x)
	}
	return n.graph.With(onnxir.Float("epsilon", n.epsilon)).Op("SimplifiedLayerNormalization", x, n.scale)
}

func (n RMSNorm) addAndNorm(residual Value, update Update, _ bool) (normed, sum Value) {
	sum = update.addedTo(residual)
	return n.Forward(sum), sum
}
