package models

import (
	"github.com/tutti-gateway/tutti/backends/internal/nn"
)

var mpnetFamily = encoderFamily{
	title:          "MPNet",
	class:          "MPNet",
	prefix:         "mpnet.",
	keys:           bertKeys,
	activationKeys: []string{"hidden_act"},
	read: func(file configFile) (encoderNetwork, error) {
		m := &mpnet{bert{encoderConfig: usualEncoder, names: mpnetLayerNames, classifier: robertaClassifier}}
		return m, file.decode(m)
	},
}

// mpnet is RoBERTa with no token types, and with a bias in attention for the distance between two tokens.
type mpnet struct{ bert }

var mpnetLayerNames = layerNames{
	path:            "encoder.layer.%d",
	query:           "attention.attn.q",
	key:             "attention.attn.k",
	value:           "attention.attn.v",
	attentionOutput: "attention.attn.o",
	attentionNorm:   "attention.LayerNorm",
	up:              "intermediate.dense",
	down:            "output.dense",
	outputNorm:      "output.LayerNorm",
}

var mpnetBuckets = nn.Buckets{Count: 32, MaxDistance: 128, Bidirectional: true}

func (m *mpnet) Encode(root nn.Module) nn.Value {
	x := m.embed(root.Sub("embeddings"))
	attention := m.attention()
	attention.Bias = root.RelativeBias("encoder.relative_attention_bias", mpnetBuckets, m.Heads)
	return m.layers(root, x, root.SelfAttention(attention))
}
