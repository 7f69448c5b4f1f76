package models

import (
	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

var bertFamily = encoderFamily{
	title:          "BERT",
	class:          "Bert",
	prefix:         "bert.",
	keys:           bertKeys,
	activationKeys: []string{"hidden_act"},
	read: func(file configFile) (encoderNetwork, error) {
		b := &bert{encoderConfig: usualEncoder, names: bertLayerNames, classifier: bertClassifier}
		b.hasTokenTypes = true
		return b, file.decode(b)
	},
}

var bertKeys = encoderKeys.With(modelconfig.Keys{
	Fixed: map[string]string{"position_embedding_type": `"absolute"`, "relative_attention_num_buckets": "32"},
})

// bert is the network of BERT, and of the relatives that differ from it mostly in the names of their weights.
type bert struct {
	encoderConfig
	names      layerNames
	classifier sequenceClassifier
}

// layerNames are the names of one layer's modules. The path takes the layer's number.
type layerNames struct {
	path                           string
	query, key, value              string
	attentionOutput, attentionNorm string
	up, down, outputNorm           string
}

var bertLayerNames = layerNames{
	path:            "encoder.layer.%d",
	query:           "attention.self.query",
	key:             "attention.self.key",
	value:           "attention.self.value",
	attentionOutput: "attention.output.dense",
	attentionNorm:   "attention.output.LayerNorm",
	up:              "intermediate.dense",
	down:            "output.dense",
	outputNorm:      "output.LayerNorm",
}

// A sequenceClassifier is two linear layers over the first token, with an activation between them.
// hidden and output are their names in the checkpoint.
type sequenceClassifier struct {
	hidden     string
	activation nn.Activation
	output     string
}

var bertClassifier = sequenceClassifier{hidden: "pooler.dense", activation: nn.Tanh, output: "classifier"}

func (b *bert) Encode(root nn.Module) nn.Value {
	x := b.embed(root.Sub("embeddings"))
	return b.layers(root, x, root.SelfAttention(b.attention()))
}

// embed returns the normalized sum of the embeddings of each token, its type and its position.
func (b *bert) embed(m nn.Module) nn.Value {
	x := m.Embedding("word_embeddings", b.Vocabulary, b.Width).Forward(m.TokenIDs())
	if b.hasTokenTypes {
		x = m.Add(x, m.Embedding("token_type_embeddings", b.TokenTypes, b.Width).Forward(m.TokenTypes()))
	}
	positions := m.Embedding("position_embeddings", b.Positions(), b.Width).Forward(m.Positions())
	return b.layerNorm(m, "LayerNorm").OfSum(x, positions)
}

// layers runs the states through every layer.
func (b *bert) layers(root nn.Module, x nn.Value, attention nn.Attention) nn.Value {
	for i := range b.Layers {
		x = b.layer(root, i, x, attention)
	}
	return x
}

// layer is attention and then a feed-forward layer.
func (b *bert) layer(root nn.Module, i int, x nn.Value, attention nn.Attention) nn.Value {
	layer := root.Sub(b.names.path, i)
	return b.feedForward(layer, b.attend(layer, i, x, attention), b.InnerWidth)
}

func (b *bert) attend(layer nn.Module, i int, x nn.Value, attention nn.Attention) nn.Value {
	qkv := layer.Linear(b.Width, b.Width, b.names.query, b.names.key, b.names.value)
	output := layer.Linear(b.Width, b.Width, b.names.attentionOutput)
	return nn.AddAndNorm(x, attention.Forward(i, x, qkv, output), b.layerNorm(layer, b.names.attentionNorm))
}

func (b *bert) feedForward(layer nn.Module, x nn.Value, innerWidth int) nn.Value {
	feedForward := nn.FeedForward{
		Up:         layer.Linear(b.Width, innerWidth, b.names.up),
		Activation: activations[b.Activation],
		Down:       layer.Linear(innerWidth, b.Width, b.names.down),
	}
	return nn.AddAndNorm(x, feedForward.Forward(x), b.layerNorm(layer, b.names.outputNorm))
}

func (b *bert) Classify(root nn.Module, x nn.Value) nn.Value {
	switch b.head {
	case modelconfig.TokenClassification:
		return root.Linear(b.Width, b.labels, "classifier").Forward(x)
	case modelconfig.QuestionAnswering:
		return root.Linear(b.Width, b.labels, "qa_outputs").Forward(x)
	}
	x = root.Activate(b.classifier.activation, root.Linear(b.Width, b.Width, b.classifier.hidden).Forward(x))
	return root.Linear(b.Width, b.labels, b.classifier.output).Forward(x)
}
