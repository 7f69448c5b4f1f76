package models

import (
	"github.com/tutti-gateway/tutti/backends/internal/nn"
)

// Encode is ModernBERT's encoder. It has no biases, its positions are rotations, and most of its layers attend only
// within a window.
func (m *modernBERT) Encode(root nn.Module) nn.Value {
	root = root.WithBiases(false)
	attention := map[string]nn.Attention{
		globalLayer: m.rotaryAttention(root, globalLayer, 0),
		localLayer:  m.rotaryAttention(root, localLayer, m.Window/2),
	}

	tokens := root.Embedding("embeddings.tok_embeddings", m.Vocabulary, m.Width).Forward(root.TokenIDs())
	normed := m.layerNorm(root, "embeddings.norm").Forward(tokens)
	x := nn.NewResidual(normed)

	for i := range m.Layers {
		layer := root.Sub("layers.%d", i)

		if i > 0 { // the first layer has no norm of its own
			normed = x.Norm(m.layerNorm(layer, "attn_norm"))
		}
		qkv := layer.Linear(m.Width, 3*m.Width, "attn.Wqkv")
		x.Add(attention[m.layerType(i)].Forward(i, normed, qkv, layer.Linear(m.Width, m.Width, "attn.Wo")))

		normed = x.Norm(m.layerNorm(layer, "mlp_norm"))
		gate, up := layer.Linear(m.Width, 2*m.InnerWidth, "mlp.Wi").Halves()
		feedForward := nn.GatedFeedForward{
			Gate:       gate,
			Up:         up,
			Activation: activations[m.Activation],
			Down:       layer.Linear(m.InnerWidth, m.Width, "mlp.Wo"),
		}
		x.Add(feedForward.Forward(normed))
	}
	return x.Norm(m.layerNorm(root, "final_norm"))
}

func (m *modernBERT) rotaryAttention(root nn.Module, layerType string, reach int) nn.Attention {
	config := m.attention()
	config.Rotary = m.rope(layerType).rotary(config.HeadSize)
	config.Reach = reach
	return root.SelfAttention(config)
}

// Classify is the same for all of ModernBERT's heads.
func (m *modernBERT) Classify(root nn.Module, x nn.Value) nn.Value {
	x = root.WithBiases(m.ClassifierBias).Linear(m.Width, m.Width, "head.dense").Forward(x)
	x = root.Activate(activations[m.ClassifierActivation], x)
	x = m.layerNorm(root.WithBiases(false), "head.norm").Forward(x)
	return root.Linear(m.Width, m.labels, "classifier").Forward(x)
}
