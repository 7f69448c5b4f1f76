package transformer

import (
	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
)

// The layers here are fused in the forms for CUDA, where each operator is a pass over the GPU's memory and a Gemm first
// writes its bias over its output. On the CPU, ONNX Runtime's fused operators are the slower ones.

// activated applies a linear layer and the model's activation.
func (b *builder) activated(x value, l checkpoint.Layer) value {
	if b.fuses() && b.Activation == "gelu" && l.Bias() != "" {
		return b.Op("com.microsoft.BiasGelu", b.Exact(x, l.Unbiased()), l.Bias())
	}
	return onnxgraph.Activations[b.Activation](&b.Graph, b.Linear(x, l))
}

// normWeights returns a norm's scale and its shift, which is empty in a model without biases.
func (b *builder) normWeights(module string) (scale, shift value) {
	scale = b.Tensor(module+".weight", b.Width)
	if !b.family.rotary {
		shift = b.Tensor(module+".bias", b.Width)
	}
	return scale, shift
}

func (b *builder) norm(x value, module string) value {
	scale, shift := b.normWeights(module)
	return b.With(onnxgraph.Float("epsilon", b.Epsilon)).Op("LayerNormalization", x, scale, shift)
}

// normOfSum returns the norm of x + y.
func (b *builder) normOfSum(x, y value, module string) value {
	normed, _ := b.sumAndNorm(x, y, "", module)
	return normed
}

// addAndNorm adds a linear layer of x to the residual, and normalizes the sum.
// It returns the sum too, in a family whose norms come first.
func (b *builder) addAndNorm(residual, x value, l checkpoint.Layer, module string) (normed, sum value) {
	if b.fuses() {
		return b.sumAndNorm(b.Exact(x, l.Unbiased()), residual, l.Bias(), module)
	}
	return b.sumAndNorm(b.Linear(x, l), residual, "", module)
}

// sumAndNorm takes a bias only in a form that fuses.
func (b *builder) sumAndNorm(x, y, bias value, module string) (normed, sum value) {
	if !b.fuses() {
		sum = b.Op("Add", x, y)
		return b.norm(sum, module), sum
	}
	var more []value
	if b.family.normsFirst {
		sum = x + "_sum"
		more = []value{"", "", sum} // after the mean and the deviation
	}
	scale, shift := b.normWeights(module)
	operator := b.With(onnxgraph.Float("epsilon", b.Epsilon))
	return operator.OpInto(more, "com.microsoft.SkipLayerNormalization", x, y, scale, shift, bias), sum
}
