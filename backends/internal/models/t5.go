package models

import (
	"fmt"
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
)

// Encode is T5's encoder, and the keys and values that the decoder makes of its last states.
func (t *t5) Encode(root nn.Module) nn.Value {
	root = root.WithBiases(false)
	encoder := root.Sub("encoder")
	x := t.embed(root)
	attention := t.selfAttention(encoder, t.EncoderLayers, true)

	for i := range t.EncoderLayers {
		block := encoder.Sub("block.%d", i)
		t.attend(x, attention, i, block.Sub("layer.0"), "SelfAttention", "q", "k", "v")
		t.feedForward(x, block.Sub("layer.1"))
	}
	states := x.Norm(t.norm(encoder, "final_layer_norm"))

	var keysAndValues []string
	for i := range t.DecoderLayers {
		module := fmt.Sprintf("decoder.block.%d.layer.1.EncDecAttention", i)
		keysAndValues = append(keysAndValues, module+".k", module+".v")
	}
	return root.Linear(t.Width, t.Heads*t.HeadSize, keysAndValues...).Forward(states)
}

// Decode is T5's decoder, with its output layer.
func (t *t5) Decode(root nn.Module) nn.Value {
	root = root.WithBiases(false)
	decoder := root.Sub("decoder")
	x := t.embed(root)
	toAnswer := t.selfAttention(decoder, t.DecoderLayers, false)
	toPrompt := decoder.CrossAttention(t.attention(t.DecoderLayers))

	for i := range t.DecoderLayers {
		block := decoder.Sub("block.%d", i)
		t.attend(x, toAnswer, i, block.Sub("layer.0"), "SelfAttention", "q", "k", "v")
		t.attend(x, toPrompt, i, block.Sub("layer.1"), "EncDecAttention", "q")
		t.feedForward(x, block.Sub("layer.2"))
	}
	states := x.Norm(t.norm(decoder, "final_layer_norm"))
	if *t.Scaled {
		states = root.Scale(states, float32(1/math.Sqrt(float64(t.Width))))
	}

	head := "lm_head"
	if t.Tied && !root.Has("lm_head.weight") {
		head = "shared"
	}
	return nn.LanguageHead(states, root.Linear(t.Width, t.Vocabulary, head))
}

func (t *t5) embed(root nn.Module) *nn.Residual {
	return nn.NewResidual(root.Embedding("shared", t.Vocabulary, t.Width).Forward(root.TokenIDs()))
}

func (t *t5) norm(m nn.Module, name string) nn.RMSNorm { return m.RMSNorm(name, t.Width, t.Epsilon) }

func (t *t5) attention(layers int) nn.AttentionConfig {
	return nn.AttentionConfig{Layers: layers, Heads: t.Heads, HeadSize: t.HeadSize, Scale: 1}
}

// selfAttention returns the self-attention of the encoder or the decoder. All its layers use the first one's relative bias.
func (t *t5) selfAttention(stack nn.Module, layers int, bidirectional bool) nn.Attention {
	buckets := nn.Buckets{Count: t.Buckets, MaxDistance: t.MaxDistance, Bidirectional: bidirectional}
	config := t.attention(layers)
	config.Bias = stack.RelativeBias("block.0.layer.0.SelfAttention.relative_attention_bias", buckets, t.Heads)
	return stack.SelfAttention(config)
}

// attend adds one block's attention to x. Its weights are in the layer's module of that name.
func (t *t5) attend(x *nn.Residual, attention nn.Attention, block int, layer nn.Module, name string, projections ...string) {
	normed := x.Norm(t.norm(layer, "layer_norm"))
	weights := layer.Sub("%s", name)
	inner := t.Heads * t.HeadSize
	x.Add(attention.Forward(block, normed, weights.Linear(t.Width, inner, projections...), weights.Linear(inner, t.Width, "o")))
}

// feedForward adds one block's feed-forward layer to x.
func (t *t5) feedForward(x *nn.Residual, layer nn.Module) {
	normed := x.Norm(t.norm(layer, "layer_norm"))
	dense := layer.Sub("DenseReluDense")
	if !*t.Gated {
		x.Add(nn.FeedForward{
			Up:         dense.Linear(t.Width, t.InnerWidth, "wi"),
			Activation: activations[t.Activation],
			Down:       dense.Linear(t.InnerWidth, t.Width, "wo"),
		}.Forward(normed))
		return
	}
	x.Add(nn.GatedFeedForward{
		Gate:       dense.Linear(t.Width, t.InnerWidth, "wi_0"),
		Up:         dense.Linear(t.Width, t.InnerWidth, "wi_1"),
		Activation: activations[t.Activation],
		Down:       dense.Linear(t.InnerWidth, t.Width, "wo"),
	}.Forward(normed))
}

// t5Spellings knows that a file keeps only one of the names of tied weights.
func t5Spellings(name string) []string {
	if name == "shared.weight" {
		return []string{name, "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"}
	}
	return []string{name}
}
