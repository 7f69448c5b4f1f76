package models

import (
	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// Encode reads a text once with Llama's decoder. Mistral adds a window to it, Qwen2 biases, and Qwen3 a norm of each head.
func (l *llama) Encode(root nn.Module) nn.Value {
	root = root.WithBiases(false)
	attention := l.attentionByType(root, l.rmsNorm)
	x := nn.NewResidual(root.Embedding("embed_tokens", l.Vocabulary, l.Width).Forward(root.TokenIDs()))

	for i := range l.Layers {
		layer := root.Sub("layers.%d", i)

		normed := x.Norm(l.rmsNorm(layer, "input_layernorm", l.Width))
		x.Add(l.attend(attention, i, layer, normed))

		normed = x.Norm(l.rmsNorm(layer, "post_attention_layernorm", l.Width))
		x.Add(l.feedForward(layer).Forward(normed))
	}
	return x.Norm(l.rmsNorm(root, "norm", l.Width))
}

// A normMaker returns the named norm below a module.
type normMaker func(m nn.Module, name string, width int) nn.RMSNorm

func (l *llama) rmsNorm(m nn.Module, name string, width int) nn.RMSNorm {
	return m.RMSNorm(name, width, l.Epsilon)
}

// attentionByType returns the attention of each type of layer that the model has.
func (l *llama) attentionByType(root nn.Module, norm normMaker) map[string]nn.Attention {
	config := nn.AttentionConfig{
		Layers:   l.Layers,
		Heads:    l.Heads,
		HeadSize: l.HeadSize,
		KeyHeads: l.KeyHeads,
		Scale:    l.scoreScale,
		Causal:   l.Causal,
	}
	if l.hasHeadNorms {
		config.HeadNorms = func(i int) (queries, keys nn.RMSNorm) {
			m := root.Sub("layers.%d.self_attn", i)
			return norm(m, "q_norm", l.HeadSize), norm(m, "k_norm", l.HeadSize)
		}
	}

	byType := map[string]nn.Attention{}
	for _, layerType := range l.LayerTypes {
		if _, made := byType[layerType]; !made {
			config.Rotary = l.ropes[layerType].rotary(l.HeadSize)
			config.Reach = l.reach(layerType)
			byType[layerType] = root.SelfAttention(config)
		}
	}
	return byType
}

// attend returns what the attention of layer i adds to the states.
func (l *llama) attend(byType map[string]nn.Attention, i int, layer nn.Module, x nn.Value) nn.Update {
	m := layer.Sub("self_attn").WithBiases(l.AttentionBias || l.hasProjectionBiases)
	qkv := nn.SideBySide(
		m.Linear(l.Width, l.Heads*l.HeadSize, "q_proj"),
		m.Linear(l.Width, l.KeyHeads*l.HeadSize, "k_proj"),
		m.Linear(l.Width, l.KeyHeads*l.HeadSize, "v_proj"),
	)
	output := m.WithBiases(l.AttentionBias).Linear(l.Heads*l.HeadSize, l.Width, "o_proj")
	return byType[l.LayerTypes[i]].Forward(i, x, qkv, output)
}

func (l *llama) feedForward(layer nn.Module) nn.GatedFeedForward {
	m := layer.Sub("mlp").WithBiases(l.FeedForwardBias)
	return nn.GatedFeedForward{
		Gate:       m.Linear(l.Width, l.InnerWidth, "gate_proj"),
		Up:         m.Linear(l.Width, l.InnerWidth, "up_proj"),
		Activation: activations[l.Activation],
		Down:       m.Linear(l.InnerWidth, l.Width, "down_proj"),
	}
}

func (l *llama) Classify(root nn.Module, x nn.Value) nn.Value {
	if l.head != modelconfig.NextToken {
		return root.WithBiases(l.head == modelconfig.TokenClassification).Linear(l.Width, l.labels, "score").Forward(x)
	}
	table := "lm_head"
	if l.TiesEmbeddings && !root.Has("lm_head.weight") {
		table = "embed_tokens"
	}
	return root.LinearRows(l.Width, l.Vocabulary, table, l.nextTokens).Forward(x)
}
