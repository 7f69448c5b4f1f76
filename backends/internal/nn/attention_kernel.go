package nn

import "github.com/tutti-gateway/tutti/backends/internal/operators"

// ownKernel is the attention of kernelForm, in every layout but decodingLayout.
func (a attentionBuilder) ownKernel() kernel {
	mix := a.ownMixer()
	return kernel{attend: func(_ int, x Value, projection Linear) Value {
		x = projection.Forward(x)
		switch a.layout {
		case imageLayout:
			x = a.Reshape(x, -1, a.image.tokens(), 3*a.width())
		case promptLayout:
			x = a.Reshape(x, 1, -1, 3*a.width())
		default:
			return mix(x, "", "")
		}
		return a.Reshape(mix(x, "", ""), -1, a.width())
	}}
}

// ownMixer computes no padding, and holds no matrix of scores. Without keys and values, it takes them from beside the queries.
func (a attentionBuilder) ownMixer() mixer {
	settings := operators.Attention{Heads: a.Heads, Scale: a.scoreScale(), Reach: a.Reach}
	if a.Bias != nil {
		settings.ByDistance = a.Bias.byDistance()
	}
	if a.layout == textLayout {
		settings.Starts = a.index(firstTokens)
		settings.Bias = a.unsqueeze(a.hide(a.index(closedSeen)), 1, 2)
	}
	return func(queries, keys, values Value) Value { return a.kernels.Attention(settings, queries, keys, values) }
}
