package nn

import (
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
)

// ownKernel is the attention of kernelForm, in every layout but decodingLayout. It computes no padding, and holds no
// matrix of scores.
func (a attentionBuilder) ownKernel() kernel {
	shared := a.ownSettings()
	return kernel{attend: func(layer int, x Value, projection Linear) Value {
		settings := shared
		if a.HeadNorms != nil {
			queryNorm, keyNorm := a.HeadNorms(layer)
			settings.Rotary.QueryScale = queryNorm.scale
			settings.Rotary.KeyScale = keyNorm.scale
			settings.Rotary.Epsilon = queryNorm.epsilon
		}

		x = projection.Forward(x)
		switch a.layout {
		case imageLayout:
			x = a.Reshape(x, -1, a.image.tokens(), 3*a.width())
		case promptLayout:
			x = a.Reshape(x, 1, -1, 3*a.width())
		default:
			return a.kernels.Attention(settings, x, "", "")
		}
		return a.Reshape(a.kernels.Attention(settings, x, "", ""), -1, a.width())
	}}
}

// ownSettings returns what the operators of all layers share.
func (a attentionBuilder) ownSettings() operators.Attention {
	settings := operators.Attention{Heads: a.Heads, GroupSize: a.groupSize(), Scale: a.scoreScale(), Reach: a.Reach, Causal: a.Causal}
	if a.Bias != nil {
		settings.ByDistance = a.Bias.byDistance()
	}
	if a.Rotary != nil {
		settings.Rotary = operators.Rotary{Cosines: a.angleTable(math.Cos), Sines: a.angleTable(math.Sin)}
	}
	if a.layout == textLayout {
		settings.Starts = a.index(firstTokens)
		settings.Bias = a.unsqueeze(a.hide(a.index(closedSeen)), 1, 2)
	}
	return settings
}

// ownAnswerKernel is the cachedKernel of kernelForm.
func (a attentionBuilder) ownAnswerKernel() kernel {
	before := a.Input(answerCache.lengths(), onnxir.Int32, rowAxis)
	after := a.Op("Add", before, a.Cast(a.Scalar(1), onnxir.Int32))
	planes := a.declarePlanes(answerCache)
	byDistance := a.Bias.byDistance()
	return kernel{attend: func(layer int, x Value, projection Linear) Value {
		x = projection.Forward(x)
		cache := operators.Cache{Keys: a.exposePlane(answerCache, 2*layer), Values: a.exposePlane(answerCache, 2*layer+1), Lengths: after}
		operators.Append(&a.Graph, cache.Keys, planes[2*layer], before, x, 1)
		operators.Append(&a.Graph, cache.Values, planes[2*layer+1], before, x, 2)
		return operators.CachedAttention(&a.Graph, cache, x, a.scoreScale(), byDistance)
	}}
}

// ownPromptKernel is the crossKernel of kernelForm. It writes nothing, so the cache is not an output.
func (a attentionBuilder) ownPromptKernel() kernel {
	lengths := a.Input(promptCache.lengths(), onnxir.Int32, rowAxis)
	planes := a.declarePlanes(promptCache)
	return kernel{attend: func(layer int, x Value, projection Linear) Value {
		cache := operators.Cache{Keys: planes[2*layer], Values: planes[2*layer+1], Lengths: lengths}
		return operators.CachedAttention(&a.Graph, cache, projection.Forward(x), a.scoreScale(), "")
	}}
}
