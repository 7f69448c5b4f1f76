package nn

import "github.com/tutti-gateway/tutti/backends/internal/onnxir"

// The kernels here are for states that fill a rectangle, so that a Reshape takes them to their rows.

// paddedKernel is the attention of texts in the padded form. It has only standard operators.
func (a attentionBuilder) paddedKernel() kernel {
	shape := a.concat(0, a.Op("Shape", AttentionMask), a.Ints(a.Heads, a.HeadSize))
	byHead := func(x Value, order ...int) Value { return a.transpose(a.Op("Reshape", x, shape), order...) }
	bias := a.rectangleBias()
	scale := a.real(a.scoreScale())

	return kernel{attend: func(_ int, x Value, projection Linear) Value {
		queries, keys, values := a.splitInThree(projection.Forward(x), 1)
		scores := a.Op("MatMul", byHead(a.Op("Mul", queries, scale), 0, 2, 1, 3), byHead(keys, 0, 2, 3, 1))
		return a.joinHeads(a.weighValues(scores, bias, byHead(values, 0, 2, 1, 3)), 0, 2, 1, 3)
	}}
}

// imageKernel needs no mask. In the plain form it has only standard operators, so TensorRT takes that form.
func (a attentionBuilder) imageKernel() kernel {
	tokens := a.image.tokens()
	if a.form.fuses() {
		operator := a.With(onnxir.Int("num_heads", a.Heads))
		return kernel{attend: func(_ int, x Value, projection Linear) Value {
			part := func(i int) Value { return a.Reshape(projection.part(i, 3).Forward(x), -1, tokens, a.width()) }
			return a.Reshape(operator.Op("com.microsoft.MultiHeadAttention", part(0), part(1), part(2)), -1, a.width())
		}}
	}

	return kernel{attend: func(_ int, x Value, projection Linear) Value {
		x = a.Reshape(projection.Forward(x), -1, tokens, 3, a.Heads, a.HeadSize)
		byHead := func(part int, order ...int) Value { return a.transpose(a.gather(2, x, a.Scalar(part)), order...) }
		queries := a.Op("Mul", byHead(0, 0, 2, 1, 3), a.real(a.scoreScale()))
		scores := a.Op("MatMul", queries, byHead(1, 0, 2, 3, 1))
		return a.joinHeads(a.weighValues(scores, "", byHead(2, 0, 2, 1, 3)), 0, 2, 1, 3)
	}}
}

// promptKernel is the attention within a single prompt, which has no padding.
func (a attentionBuilder) promptKernel() kernel {
	places := a.countTo(a.Op("Size", a.tokenIDs))
	bias := a.Bias.atAnyDistance(a.Op("Sub", places, a.Reshape(places, -1, 1)))

	return kernel{attend: func(_ int, x Value, projection Linear) Value {
		x = a.transpose(a.Reshape(projection.Forward(x), -1, 3, a.Heads, a.HeadSize), 1, 2, 0, 3)
		part := func(i int) Value { return a.Op("Gather", x, a.Scalar(i)) }
		return a.joinHeads(a.dotProduct(part(0), part(1), part(2), bias), 1, 0, 2)
	}}
}

// joinHeads returns a row for each token. order is the transposition that puts the tokens before the heads.
func (a attentionBuilder) joinHeads(mixed Value, order ...int) Value {
	return a.Reshape(a.transpose(mixed, order...), -1, a.width())
}
