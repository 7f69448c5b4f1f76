package models

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// debertaFamily is DeBERTa v2 and v3, which have one model_type.
var debertaFamily = encoderFamily{
	title:  "DeBERTa",
	class:  "DebertaV2",
	prefix: "deberta.",
	keys: encoderKeys.With(modelconfig.Keys{
		Followed: []string{
			"relative_attention", "pos_att_type", "share_att_key", "position_buckets", "max_relative_positions", "norm_rel_ebd",
			"position_biased_input", "embedding_size", "attention_head_size", "conv_kernel_size", "conv_groups", "conv_act",
			"pooler_hidden_act", "pooler_hidden_size",
		},
		Harmless: []string{
			"legacy", // chooses between two heads for masked tokens
			// Other code left these in published files, and transformers reads none of them.
			"pooling", "classifiers_size", "tasks", "position_embedding_type",
		},
	}),
	activationKeys: []string{"hidden_act", "pooler_hidden_act", "conv_act"},
	read:           readDeBERTa,
}

// The products that pos_att_type may add to a score.
const (
	contentToPosition = "c2p"
	positionToContent = "p2c"
)

// deberta is what config.json says of a DeBERTa. deberta.go has its layers.
type deberta struct {
	bert
	EmbeddingWidth int `json:"embedding_size"`
	HeadSize       int `json:"attention_head_size"`

	Relative          bool     `json:"relative_attention"`
	Products          wordList `json:"pos_att_type"`
	SharesProjections bool     `json:"share_att_key"`
	PositionNorms     wordList `json:"norm_rel_ebd"`
	// Each of these two counts as left out if it is below 1.
	Buckets     int `json:"position_buckets"`
	MaxDistance int `json:"max_relative_positions"`

	ConvolutionSize       int    `json:"conv_kernel_size"`
	ConvolutionGroups     int    `json:"conv_groups"`
	ConvolutionActivation string `json:"conv_act"`

	PoolerWidth      int    `json:"pooler_hidden_size"`
	PoolerActivation string `json:"pooler_hidden_act"`
}

// A wordList is a list of strings, which the file may also write as one: "p2c|c2p".
type wordList []string

func (w *wordList) UnmarshalJSON(data []byte) error {
	var joined string
	if json.Unmarshal(data, &joined) != nil {
		return json.Unmarshal(data, (*[]string)(w))
	}
	for word := range strings.SplitSeq(strings.ToLower(joined), "|") {
		*w = append(*w, strings.TrimSpace(word))
	}
	return nil
}

func readDeBERTa(file configFile) (encoderNetwork, error) {
	// These are the values that transformers takes where the file is silent.
	d := &deberta{
		bert:                  bert{encoderConfig: usualEncoder, names: debertaLayerNames},
		ConvolutionGroups:     1,
		ConvolutionActivation: "tanh",
		PoolerActivation:      "gelu",
	}
	d.Vocabulary = 128100
	d.TokenTypes = 0
	d.Width = 1536
	d.InnerWidth = 6144
	d.Layers = 24
	d.Heads = 24
	d.Epsilon = 1e-7
	if err := file.decode(d); err != nil {
		return nil, err
	}

	d.hasTokenTypes = d.TokenTypes > 0
	d.TokenTypes = cmp.Or(d.TokenTypes, 1) // which the limits of all encoders ask for
	d.classifier = sequenceClassifier{hidden: "pooler.dense", activation: activations[d.PoolerActivation], output: "classifier"}
	if d.MaxDistance < 1 {
		d.MaxDistance = d.Positions()
	}
	return d, nil
}

func (d *deberta) check() error {
	err := checkSizes([]sizeLimit{
		{"embedding_size", d.embeddingWidth(), 1, 1 << 16},
		{"max_position_embeddings", d.Positions(), 1, 1 << 16},
		{"max_relative_positions", d.MaxDistance, 1, 1 << 16},
		{"conv_kernel_size", max(d.ConvolutionSize, 0), 0, 31},
		{"conv_groups", d.ConvolutionGroups, 1, 64},
	})
	switch {
	case err != nil:
		return err
	case d.HeadSize != 0 && d.HeadSize != d.Width/d.Heads:
		return fmt.Errorf("attention_head_size is %d, expected %d: hidden_size over num_attention_heads", d.HeadSize, d.Width/d.Heads)
	case d.head == modelconfig.SequenceClassification && cmp.Or(d.PoolerWidth, d.Width) != d.Width:
		return fmt.Errorf("pooler_hidden_size is %d, expected hidden_size, which is %d", d.PoolerWidth, d.Width)
	case d.ConvolutionSize > 0 && d.ConvolutionSize%2 == 0:
		return fmt.Errorf("conv_kernel_size is %d, expected an odd number", d.ConvolutionSize)
	case d.Width%d.ConvolutionGroups != 0:
		return fmt.Errorf("hidden_size %d is not a multiple of conv_groups %d", d.Width, d.ConvolutionGroups)
	case d.Relative && d.Buckets > 0 && (d.Buckets < 2 || d.Buckets > 1<<16 || d.Buckets/2 >= d.MaxDistance-1):
		return fmt.Errorf("position_buckets is %d, expected at least 2 and under twice the farthest distance, which is %d",
			d.Buckets, d.MaxDistance-1)
	case d.Relative && d.buckets().Span > maxDeBERTaSpan:
		return modelconfig.Unimplementedf("attention tells %d distances apart, and at most %d are implemented",
			d.buckets().Span, maxDeBERTaSpan)
	}
	return nil
}

// maxDeBERTaSpan bounds the products that attention holds for each token. Published models have 256 or 512.
const maxDeBERTaSpan = 1024

func (d *deberta) text() *nn.Text {
	text := d.encoderConfig.text()
	if d.head == modelconfig.SequenceClassification { // in transformers, a masked token sees no other
		text.MaxLeftPadding = new(0)
	}
	return text
}

func (d *deberta) embeddingWidth() int { return cmp.Or(d.EmbeddingWidth, d.Width) }

func (d *deberta) buckets() nn.LogBuckets {
	if d.Relative && d.Buckets > 0 {
		return nn.LogBuckets{Span: d.Buckets, MaxDistance: d.MaxDistance}
	}
	return nn.LogBuckets{Span: d.MaxDistance}
}

// products counts those that the scores are scaled for. transformers counts them without relative_attention too.
func (d *deberta) products() int {
	count := 1
	for _, name := range []string{contentToPosition, positionToContent} {
		if slices.Contains(d.Products, name) {
			count++
		}
	}
	return count
}
