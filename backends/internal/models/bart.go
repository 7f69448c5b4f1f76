package models

import (
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
)

// bartFirstPosition is the row of each table of positions that a text's first token takes.
const bartFirstPosition = 2

var bartLayerNames = layerNames{
	path:            "layers.%d",
	query:           "self_attn.q_proj",
	key:             "self_attn.k_proj",
	value:           "self_attn.v_proj",
	attentionOutput: "self_attn.out_proj",
	attentionNorm:   "self_attn_layer_norm",
	up:              "fc1",
	down:            "fc2",
	outputNorm:      "final_layer_norm",
}

// Encode is BART as a classifier reads it. The encoder has BERT's layers. The decoder then reads the same text in one
// pass, one token behind, and its state at the text's last end token stands for the whole.
func (b *bart) Encode(root nn.Module) nn.Value {
	encoder := root.Sub("encoder")
	encoderWords, decoderWords := b.wordEmbeddings(root)
	sizes := b.attention()
	sizes.Layers = 0 // the decoder reads every token, so no layer of the encoder is the last
	encoded := b.layers(encoder, b.embed(encoder, encoderWords.Forward(root.TokenIDs())), root.SelfAttention(sizes))

	decoder := root.Sub("decoder")
	return b.decode(decoder, b.embed(decoder, decoderWords.Forward(root.ShiftedIDs(b.StartID))), encoded)
}

// wordEmbeddings returns the tables of the two halves. A checkpoint may hold a tied table under any one of three names.
func (b *bart) wordEmbeddings(root nn.Module) (encoder, decoder nn.Embedding) {
	find := func(names ...string) string {
		for _, name := range names {
			if root.Has(bartPrefix + name + ".weight") {
				return name
			}
		}
		return "shared"
	}
	encoderName := find("encoder.embed_tokens", "shared", "decoder.embed_tokens")
	decoderName := find("decoder.embed_tokens", "shared", "encoder.embed_tokens")
	encoder = root.Embedding(encoderName, b.Vocabulary, b.Width)
	if decoderName == encoderName {
		return encoder, encoder
	}
	return encoder, root.Embedding(decoderName, b.Vocabulary, b.Width)
}

// embed returns the normalized sum of each token's word and its position, in either half.
func (b *bart) embed(half nn.Module, words nn.Value) nn.Value {
	if b.ScalesWords {
		words = half.Scale(words, float32(math.Sqrt(float64(b.Width))))
	}
	positions := half.Embedding("embed_positions", bartFirstPosition+b.Positions(), b.Width)
	return b.layerNorm(half, "layernorm_embedding").OfSum(words, positions.Forward(half.PositionsFrom(bartFirstPosition)))
}

// decode runs the decoder's layers, which attend to the encoder's states between the two halves of BERT's layer.
func (b *bart) decode(decoder nn.Module, x, encoded nn.Value) nn.Value {
	headSize := b.Width / b.DecoderHeads
	self := decoder.SelfAttention(nn.AttentionConfig{Heads: b.DecoderHeads, HeadSize: headSize, Causal: true})
	cross := decoder.TextCrossAttention(nn.AttentionConfig{Layers: b.DecoderLayers, Heads: b.DecoderHeads, HeadSize: headSize})

	for i := range b.DecoderLayers {
		layer := decoder.Sub(b.names.path, i)
		x = b.attend(layer, i, x, self)

		m := layer.Sub("encoder_attn")
		qkv := m.Linear(b.Width, b.Width, "q_proj", "k_proj", "v_proj")
		update := cross.Forward(i, x, encoded, qkv, m.Linear(b.Width, b.Width, "out_proj"))
		x = nn.AddAndNorm(x, update, b.layerNorm(layer, "encoder_attn_layer_norm"))

		x = b.feedForward(layer, x, b.DecoderInnerWidth)
	}
	return x
}
