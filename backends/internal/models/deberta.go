package models

import (
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
)

var debertaLayerNames = layerNames{
	path:            "encoder.layer.%d",
	query:           "attention.self.query_proj",
	key:             "attention.self.key_proj",
	value:           "attention.self.value_proj",
	attentionOutput: "attention.output.dense",
	attentionNorm:   "attention.output.LayerNorm",
	up:              "intermediate.dense",
	down:            "output.dense",
	outputNorm:      "output.LayerNorm",
}

// Encode is DeBERTa's encoder: BERT's, with disentangled attention, and in v2 with a convolution beside the first layer.
func (d *deberta) Encode(root nn.Module) nn.Value {
	embedded := d.embed(root.Sub("embeddings"))
	attention := root.DisentangledAttention(d.attention(), nn.Disentangled{
		Buckets:  d.buckets(),
		Products: d.products(),
		Project:  d.positionProjections(root),
	})

	x := d.layer(root, 0, embedded, attention)
	if d.ConvolutionSize > 0 {
		m := root.Sub("encoder.conv")
		nearby := m.Convolution("conv", d.Width, d.ConvolutionSize, d.ConvolutionGroups).Forward(embedded)
		nearby = m.Activate(activations[d.ConvolutionActivation], attention.Kept(0, nearby))
		x = d.layerNorm(m, "LayerNorm").OfSum(x, nearby)
	}
	for i := 1; i < d.Layers; i++ {
		x = d.layer(root, i, x, attention)
	}
	return x
}

// embed is BERT's, but each table other than the words' is optional, and they may be narrower than the states.
func (d *deberta) embed(m nn.Module) nn.Value {
	width := d.embeddingWidth()
	x := m.Embedding("word_embeddings", d.Vocabulary, width).Forward(m.TokenIDs())
	if d.HasPositionTable() {
		x = m.Add(x, m.Embedding("position_embeddings", d.Positions(), width).Forward(m.Positions()))
	}
	if d.hasTokenTypes {
		x = m.Add(x, m.Embedding("token_type_embeddings", d.TokenTypes, width).Forward(m.TokenTypes()))
	}
	if width != d.Width {
		x = m.WithBiases(false).Linear(width, d.Width, "embed_proj").Forward(x)
	}
	return d.layerNorm(m, "LayerNorm").Forward(x)
}

// positionProjections returns the function that gives each layer's keys and queries of the relative positions.
func (d *deberta) positionProjections(root nn.Module) func(layer int) (keys, queries nn.Value) {
	if !d.Relative {
		return func(int) (_, _ nn.Value) { return "", "" }
	}
	positions := root.RelativePositions("encoder.rel_embeddings", d.buckets(), d.Width)
	if slices.Contains(d.PositionNorms, "layer_norm") {
		positions = positions.Normalized(root, "encoder.LayerNorm", d.Epsilon)
	}
	prefix := "attention.self.pos_"
	if d.SharesProjections {
		prefix = "attention.self."
	}

	return func(i int) (keys, queries nn.Value) {
		layer := root.Sub(d.names.path, i)
		if slices.Contains(d.Products, contentToPosition) {
			keys = positions.Project(layer, prefix+"key_proj")
		}
		if slices.Contains(d.Products, positionToContent) {
			queries = positions.Project(layer, prefix+"query_proj")
		}
		return keys, queries
	}
}
