package models

import (
	"cmp"
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// DistilBERT is BERT with no token types, and with its own names for the keys and the weights.
var distilBERTFamily = encoderFamily{
	title:  "DistilBERT",
	class:  "DistilBert",
	prefix: "distilbert.",
	keys: bertKeys.With(modelconfig.Keys{
		Followed: []string{"dim", "hidden_dim", "n_layers", "n_heads", "activation"},
		Harmless: []string{"sinusoidal_pos_embds"}, // the table of positions is among the weights either way
	}),
	activationKeys: []string{"activation"},
	checkValues:    checkDistilSpellings,
	read:           readDistilBERT,
}

var distilLayerNames = layerNames{
	path:            "transformer.layer.%d",
	query:           "attention.q_lin",
	key:             "attention.k_lin",
	value:           "attention.v_lin",
	attentionOutput: "attention.out_lin",
	attentionNorm:   "sa_layer_norm",
	up:              "ffn.lin1",
	down:            "ffn.lin2",
	outputNorm:      "output_layer_norm",
}

var distilClassifier = sequenceClassifier{hidden: "pre_classifier", activation: nn.ReLU, output: "classifier"}

func readDistilBERT(file configFile) (encoderNetwork, error) {
	b := &bert{encoderConfig: usualEncoder, names: distilLayerNames, classifier: distilClassifier}
	b.Layers = 6
	var own struct {
		Width      *int   `json:"dim"`
		InnerWidth *int   `json:"hidden_dim"`
		Layers     *int   `json:"n_layers"`
		Heads      *int   `json:"n_heads"`
		Activation string `json:"activation"`
	}
	if err := cmp.Or(file.decode(b), file.decode(&own)); err != nil {
		return nil, err
	}

	// transformers takes BERT's spelling of these three too.
	b.Width = *cmp.Or(own.Width, &b.Width)
	b.Layers = *cmp.Or(own.Layers, &b.Layers)
	b.Heads = *cmp.Or(own.Heads, &b.Heads)

	// BERT's spelling of these counts for nothing.
	b.InnerWidth = *cmp.Or(own.InnerWidth, &usualEncoder.InnerWidth)
	b.Activation = cmp.Or(own.Activation, usualEncoder.Activation)
	b.Epsilon = usualEncoder.Epsilon
	return b, nil
}

// checkDistilSpellings refuses a size that has one value in BERT's spelling, and another in DistilBERT's.
func checkDistilSpellings(values map[string]any) error {
	for _, keys := range [][2]string{{"hidden_size", "dim"}, {"num_hidden_layers", "n_layers"}, {"num_attention_heads", "n_heads"}} {
		usual := values[keys[0]]
		own := values[keys[1]]
		if usual != nil && own != nil && fmt.Sprint(usual) != fmt.Sprint(own) {
			return fmt.Errorf("%s sets %s to %.20v and %s to %.20v, which are one setting", modelconfig.File, keys[0], usual, keys[1], own)
		}
	}
	return nil
}
