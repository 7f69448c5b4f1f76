package nn

import "github.com/tutti-gateway/tutti/backends/internal/onnxir"

// packedKernel is the attention of texts in the packed form.
//
// Queries, keys and values have a product each, so that nothing is copied to part them, and only the queries get their
// bias. The keys' bias adds one number to all scores of a query, which the softmax takes out. The values' bias passes
// through the mixture unchanged, so the next layer can add it.
func (a attentionBuilder) packedKernel() kernel {
	mix := a.packedMixer(a.packedBias())
	attend := func(_ int, x Value, projection Linear) Value {
		query := projection.part(0, 3)
		queries := a.addBias(query.withoutBias().Forward(x), query.bias) // which is quicker than Gemm's own way
		keys := projection.part(1, 3).withoutBias().Forward(x)
		values := projection.part(2, 3).withoutBias().Forward(x)
		return mix(queries, keys, values)
	}
	return kernel{attend: attend, omitsValueBias: true}
}

// packedMixer computes no padding, and holds no matrix of scores. Only CUDA has its operator. bias may be empty.
func (a attentionBuilder) packedMixer(bias Value) mixer {
	operator := a.With(onnxir.Int("num_heads", a.Heads))
	offsets := a.index(tokenOffsets)
	bounds := a.index(rowBounds)
	return func(queries, keys, values Value) Value {
		return operator.Op("com.microsoft.PackedMultiHeadAttention", queries, keys, values, "", offsets, bounds, bias)
	}
}

// packedBias returns packedMixer's bias for a.Bias or a.Reach, or "" if the attention has neither.
func (a attentionBuilder) packedBias() Value {
	if a.Bias == nil && a.Reach == 0 {
		return ""
	}
	distances := a.distances(a.index(closedColumns))
	if a.Bias != nil {
		return a.transpose(a.Bias.inText(distances), 1, 0, 2, 3)
	}
	near := a.Op("LessOrEqual", a.Op("Abs", distances), a.Cast(a.Scalar(a.Reach), onnxir.Int32))
	return a.unsqueeze(a.hide(near), 1)
}

// packedMaskBias returns a bias for packedMixer that hides masked tokens. Outside the packed form, a row's first token
// is packed even if it is masked.
func (a attentionBuilder) packedMaskBias() Value {
	bias := a.unsqueeze(a.hide(a.index(closedSeen)), 1, 2)
	square := a.concat(0, a.shapeFrom(bias, 3), a.Ints(1))
	return a.Op("Expand", bias, square)
}
