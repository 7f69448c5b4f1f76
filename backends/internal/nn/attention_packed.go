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
	operator := a.With(onnxir.Int("num_heads", a.Heads), onnxir.Float("scale", a.scoreScale()))
	offsets := a.index(tokenOffsets)
	bounds := a.index(rowBounds)
	return func(queries, keys, values Value) Value {
		return operator.Op("com.microsoft.PackedMultiHeadAttention", queries, keys, values, "", offsets, bounds, bias)
	}
}

// packedBias returns packedMixer's bias for a.Bias, a.Causal or a.Reach, or "" if the attention has none of them.
func (a attentionBuilder) packedBias() Value {
	switch {
	case a.Bias != nil:
		return a.transpose(a.Bias.inText(a.distances(a.index(closedColumns))), 1, 0, 2, 3)
	case a.Causal || a.Reach != 0:
		return a.unsqueeze(a.hide(a.packedVisible()), 1)
	}
	return ""
}

// packedVisible says whether each query sees each key, under a.Causal and a.Reach.
func (a attentionBuilder) packedVisible() Value {
	columns := a.index(closedColumns)
	if a.Reach == 0 {
		return a.Op("LessOrEqual", a.unsqueeze(columns, 1), a.unsqueeze(columns, 2))
	}
	integer := func(n int) Value { return a.Cast(a.Scalar(n), onnxir.Int32) }
	ahead := a.Reach
	if a.Causal {
		ahead = 0
	}
	distances := a.distances(columns)
	return a.Op("And", a.Op("LessOrEqual", integer(-a.Reach), distances), a.Op("LessOrEqual", distances, integer(ahead)))
}

// packedMaskBias is packedBias for long texts, with masked tokens hidden too. Outside the packed form, a row's first
// token is packed even if it is masked.
func (a attentionBuilder) packedMaskBias() Value {
	seen := a.unsqueeze(a.index(closedSeen), 1)
	if a.Causal {
		return a.unsqueeze(a.hide(a.Op("And", seen, a.packedVisible())), 1)
	}
	square := a.concat(0, a.shapeFrom(seen, 2), a.Ints(1))
	return a.Op("Expand", a.unsqueeze(a.hide(seen), 1), square)
}
