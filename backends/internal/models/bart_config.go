package models

import (
	"cmp"
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

const bartPrefix = "model."

var bartFamily = encoderFamily{
	title:  "BART",
	class:  "Bart",
	prefix: bartPrefix,
	keys: encoderKeys.With(modelconfig.Keys{
		Followed: []string{
			"d_model", "encoder_layers", "encoder_attention_heads", "encoder_ffn_dim", "activation_function", "scale_embedding",
			"decoder_layers", "decoder_attention_heads", "decoder_ffn_dim", "decoder_start_token_id", "eos_token_id",
		},
		Harmless: []string{
			// Only training or generation reads these.
			"init_std", "add_bias_logits", "force_bos_token_to_be_generated", "replacing_rate", "student_*",
			// KoBART's files say who made them.
			"author", "kobart_version",
		},
		// transformers 3 had one class for BART and its relatives, and these told them apart.
		Fixed: map[string]string{
			"is_encoder_decoder":         "true",
			"normalize_before":           "false",
			"normalize_embedding":        "true",
			"add_final_layer_norm":       "false",
			"static_position_embeddings": "false",
			"do_blenderbot_90_layernorm": "false",
			"extra_pos_embeddings":       "2",
		},
	}),
	activationKeys: []string{"activation_function"},
	read:           readBART,
}

// bart is what config.json says of a BART classifier. bart.go has its layers. The sizes of the bert are the encoder's.
type bart struct {
	bert
	// These five are BART's names for settings of the encoderConfig.
	ModelWidth         int    `json:"d_model"`
	EncoderLayers      int    `json:"encoder_layers"`
	EncoderHeads       int    `json:"encoder_attention_heads"`
	EncoderInnerWidth  int    `json:"encoder_ffn_dim"`
	ActivationFunction string `json:"activation_function"`

	DecoderLayers     int  `json:"decoder_layers"`
	DecoderHeads      int  `json:"decoder_attention_heads"`
	DecoderInnerWidth int  `json:"decoder_ffn_dim"`
	ScalesWords       bool `json:"scale_embedding"`
	StartID           int  `json:"decoder_start_token_id"`
	EndID             int  `json:"eos_token_id"`
}

var bartClassifier = sequenceClassifier{hidden: "classification_head.dense", activation: nn.Tanh, output: "classification_head.out_proj"}

func readBART(file configFile) (encoderNetwork, error) {
	// These are the values that transformers takes where the file is silent.
	b := &bart{
		bert:               bert{names: bartLayerNames, classifier: bartClassifier},
		ModelWidth:         1024,
		EncoderLayers:      12,
		EncoderHeads:       16,
		EncoderInnerWidth:  4096,
		ActivationFunction: "gelu",
		DecoderLayers:      12,
		DecoderHeads:       16,
		DecoderInnerWidth:  4096,
		StartID:            2,
		EndID:              2,
	}
	b.Vocabulary = 50265
	if err := file.decode(b); err != nil {
		return nil, err
	}

	// transformers 5 takes three of BERT's keys for other names of BART's own, and lets them win.
	b.Width = cmp.Or(b.Width, b.ModelWidth)
	b.Layers = cmp.Or(b.Layers, b.EncoderLayers)
	b.Heads = cmp.Or(b.Heads, b.EncoderHeads)
	b.InnerWidth = b.EncoderInnerWidth
	b.Activation = b.ActivationFunction
	b.Epsilon = 1e-5
	b.TokenTypes = 1
	b.pooling = nn.LastToken
	return b, nil
}

func (b *bart) check() error {
	if b.head != modelconfig.SequenceClassification {
		return fmt.Errorf("the head %s is not implemented for BART, which runs as a sequence classifier", b.head)
	}
	err := checkSizes([]sizeLimit{
		{"decoder_layers", b.DecoderLayers, 1, maxLayers},
		{"decoder_attention_heads", b.DecoderHeads, 1, 1 << 10},
		{"decoder_ffn_dim", b.DecoderInnerWidth, 1, 1 << 18},
		{"decoder_start_token_id", b.StartID, 0, b.Vocabulary - 1},
		{"eos_token_id", b.EndID, 0, b.Vocabulary - 1},
	})
	if err == nil && b.Width%b.DecoderHeads != 0 {
		return fmt.Errorf("d_model %d is not a multiple of decoder_attention_heads %d", b.Width, b.DecoderHeads)
	}
	return err
}

func (b *bart) text() *nn.Text {
	text := b.encoderConfig.text()
	text.EndID = &b.EndID
	return text
}
