package models

import (
	"cmp"
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
)

// A maskedHead names the weights of a family's masked-language head: a linear layer, an activation, a norm, and a
// decoder with an output for each word.
type maskedHead struct {
	dense, norm, decoder string
	// sharedBias is where the decoder's bias is saved if it is tied, and table is what its weights are tied to.
	sharedBias, table string
	// activation is the name of one in config.json, or empty for that of the encoder's layers.
	activation string

	denseLacksBias, normLacksBias, decoderLacksBias bool
	isAlwaysTied                                    bool
}

const bertTable = "embeddings.word_embeddings.weight"

var (
	bertMaskedHead = maskedHead{
		dense:      "cls.predictions.transform.dense",
		norm:       "cls.predictions.transform.LayerNorm",
		decoder:    "cls.predictions.decoder",
		sharedBias: "cls.predictions.bias",
		table:      bertTable,
	}
	robertaMaskedHead = maskedHead{
		dense:      "lm_head.dense",
		norm:       "lm_head.layer_norm",
		decoder:    "lm_head.decoder",
		sharedBias: "lm_head.bias",
		table:      bertTable,
		activation: "gelu",
	}
)

// maskedHeads go by model_type. Each is given the keys of config.json.
var maskedHeads = map[string]func(maskedKeys) maskedHead{
	"bert":        func(maskedKeys) maskedHead { return bertMaskedHead },
	"roberta":     func(maskedKeys) maskedHead { return robertaMaskedHead },
	"xlm-roberta": func(maskedKeys) maskedHead { return robertaMaskedHead },
	"mpnet":       func(maskedKeys) maskedHead { return robertaMaskedHead },
	"deberta-v2":  debertaMaskedHead,
	"distilbert": func(maskedKeys) maskedHead {
		return maskedHead{dense: "vocab_transform", norm: "vocab_layer_norm", decoder: "vocab_projector", table: bertTable}
	},
	"modernbert": func(keys maskedKeys) maskedHead {
		return maskedHead{
			dense:            "head.dense",
			norm:             "head.norm",
			decoder:          "decoder",
			table:            "embeddings.tok_embeddings.weight",
			activation:       keys.ClassifierActivation,
			denseLacksBias:   !keys.ClassifierBias,
			normLacksBias:    true,
			decoderLacksBias: !keys.DecoderBias,
		}
	},
}

func debertaMaskedHead(keys maskedKeys) maskedHead {
	if keys.Legacy {
		return bertMaskedHead
	}
	const head = "lm_predictions.lm_head"
	return maskedHead{dense: head + ".dense", norm: head + ".LayerNorm", decoder: head, table: bertTable, isAlwaysTied: true}
}

// maskedKeys are the keys of config.json that shape a masked-language head.
type maskedKeys struct {
	Tied bool `json:"tie_word_embeddings"`
	// These are ModernBERT's.
	ClassifierActivation string `json:"classifier_activation"`
	ClassifierBias       bool   `json:"classifier_bias"`
	DecoderBias          bool   `json:"decoder_bias"`
	// These are DeBERTa's.
	Legacy         bool `json:"legacy"`
	EmbeddingWidth int  `json:"embedding_size"`
}

// addSparseHead gives an encoder the head that pools the logits of its masked-language head.
func addSparseHead(encoder *nn.Encoder, file configFile, c *encoderConfig, pooling nn.SparsePooling) error {
	headFor, known := maskedHeads[file.ModelType]
	if !known {
		return fmt.Errorf("the sparse head is not implemented for %s, and only for %s", file.ModelType, listNames(maskedHeads))
	}
	keys := maskedKeys{Tied: true, ClassifierActivation: "gelu", DecoderBias: true, Legacy: true, EmbeddingWidth: c.Width}
	if err := file.decode(&keys); err != nil {
		return err
	}
	if file.ModelType == "deberta-v2" && keys.EmbeddingWidth != c.Width {
		return fmt.Errorf("embedding_size is %d, and the sparse head is implemented only where that is hidden_size", keys.EmbeddingWidth)
	}
	head := headFor(keys)
	encoder.Identity += identityOf(keys) + identityOf(pooling)
	encoder.Sparse = &nn.SparseHead{
		Pooling: pooling,
		Predict: func(root nn.Module, x nn.Value) (nn.Value, nn.Decoder) {
			x = root.WithBiases(!head.denseLacksBias).Linear(c.Width, c.Width, head.dense).Forward(x)
			x = root.Activate(activations[cmp.Or(head.activation, c.Activation)], x)
			x = c.layerNorm(root.WithBiases(!head.normLacksBias), head.norm).Forward(x)
			return x, head.findDecoder(root, keys.Tied || head.isAlwaysTied)
		},
	}
	return nil
}

// findDecoder prefers the decoder's own tensors to those that it is tied to, as transformers 5 does where they differ.
func (h maskedHead) findDecoder(root nn.Module, tied bool) nn.Decoder {
	decoder := nn.Decoder{Weight: h.decoder + ".weight", Bias: h.decoder + ".bias"}
	if tied && !root.Has(decoder.Weight) {
		decoder.Weight = h.table
	}
	switch {
	case h.decoderLacksBias:
		decoder.Bias = ""
	case h.sharedBias != "" && !root.Has(decoder.Bias):
		decoder.Bias = h.sharedBias
	}
	return decoder
}
