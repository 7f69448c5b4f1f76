package models

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// t5 is what config.json says of a T5, a Flan-T5 or an mT5. t5.go has its layers.
type t5 struct {
	modelconfig.Common
	Vocabulary    int     `json:"vocab_size"`
	Width         int     `json:"d_model"`
	InnerWidth    int     `json:"d_ff"`
	HeadSize      int     `json:"d_kv"`
	Heads         int     `json:"num_heads"`
	EncoderLayers int     `json:"num_layers"`
	DecoderLayers int     `json:"num_decoder_layers"`
	Buckets       int     `json:"relative_attention_num_buckets"`
	MaxDistance   int     `json:"relative_attention_max_distance"`
	Epsilon       float32 `json:"layer_norm_epsilon"`
	FeedForward   string  `json:"feed_forward_proj"`
	// Where these two are left out, they follow from FeedForward.
	Activation string `json:"dense_act_fn"`
	Gated      *bool  `json:"is_gated_act"`
	// The original T5 shrinks its last states, to suit an output layer that is its embeddings. transformers 4 says so
	// with Tied. Version 5 always saves that as true, and says it with Scaled.
	Tied   bool  `json:"tie_word_embeddings"`
	Scaled *bool `json:"scale_decoder_outputs"`
}

// usualT5 has the values that transformers takes where the file is silent.
var usualT5 = t5{
	Vocabulary:    32128,
	Width:         512,
	InnerWidth:    2048,
	HeadSize:      64,
	Heads:         8,
	EncoderLayers: 6,
	Buckets:       32,
	MaxDistance:   128,
	Epsilon:       1e-6,
	FeedForward:   "relu",
	Tied:          true,
}

func readT5(file configFile) (*Generator, error) {
	t := usualT5
	if err := file.decode(&t); err != nil {
		return nil, err
	}
	return t.generator("T5ForConditionalGeneration", "T5WithLMHeadModel")
}

func readMT5(file configFile) (*Generator, error) {
	t := usualT5
	t.Vocabulary = 250112
	t.InnerWidth = 1024
	t.Heads = 6
	t.EncoderLayers = 8
	t.FeedForward = "gated-gelu"
	if err := file.decode(&t); err != nil {
		return nil, err
	}
	t.Scaled = new(false) // mT5's class never scales, whatever the file says
	return t.generator("MT5ForConditionalGeneration", "T5ForConditionalGeneration")
}

// generator completes and checks the settings. classes are those that generate text, the usual one first.
func (t *t5) generator(classes ...string) (*Generator, error) {
	activation, gated := strings.CutPrefix(t.FeedForward, "gated-")
	if t.FeedForward == "gated-gelu" {
		activation = "gelu_new"
	}
	t.Activation = cmp.Or(t.Activation, activation)
	t.Gated = cmp.Or(t.Gated, &gated)
	t.DecoderLayers = cmp.Or(t.DecoderLayers, t.EncoderLayers)
	t.Scaled = cmp.Or(t.Scaled, &t.Tied)
	if err := t.check(classes); err != nil {
		return nil, fmt.Errorf("%s: %w", modelconfig.File, err)
	}

	model := &nn.Seq2Seq{
		Network:       t,
		Naming:        checkpoint.Naming{Spellings: t5Spellings, Model: "a " + t.ModelType + " model"},
		Identity:      identityOf(t),
		Vocabulary:    t.Vocabulary,
		DecoderLayers: t.DecoderLayers,
		Heads:         t.Heads,
		HeadSize:      t.HeadSize,
	}
	return &Generator{Seq2Seq: model, Keys: t.keys()}, nil
}

func (t *t5) check(classes []string) error {
	err := checkSizes([]sizeLimit{
		{"vocab_size", t.Vocabulary, 1, 1 << 24},
		{"d_model", t.Width, 1, 1 << 16},
		{"d_ff", t.InnerWidth, 1, 1 << 18},
		{"d_kv", t.HeadSize, 8, 1 << 10},
		{"num_heads", t.Heads, 1, 1 << 10},
		{"num_layers", t.EncoderLayers, 1, 256},
		{"num_decoder_layers", t.DecoderLayers, 1, 256},
		{"relative_attention_num_buckets", t.Buckets, 4, 1 << 10},
		{"relative_attention_max_distance", t.MaxDistance, t.Buckets/2 + 1, 1 << 16},
	})
	_, knowsActivation := activations[t.Activation]
	switch {
	case err != nil:
		return err
	case t.Class() != "" && !slices.Contains(classes, t.Class()):
		return fmt.Errorf("the architecture %.80q does not generate text, expected %s", t.Class(), classes[0])
	case t.HeadSize%8 != 0: // which ONNX Runtime's attention needs
		return fmt.Errorf("d_kv is %d, and only multiples of 8 are implemented", t.HeadSize)
	case t.Epsilon <= 0:
		return fmt.Errorf("layer_norm_epsilon is %v, expected a number above 0", t.Epsilon)
	case !knowsActivation:
		return fmt.Errorf("the activation in feed_forward_proj or dense_act_fn is %.40q, and only %s are implemented",
			t.Activation, listNames(activations))
	}
	return nil
}

func (t *t5) keys() modelconfig.Keys {
	return modelconfig.CommonKeys.With(modelconfig.Keys{
		Followed: []string{
			"vocab_size", "d_model", "d_ff", "d_kv", "num_heads", "num_layers", "num_decoder_layers",
			"relative_attention_num_buckets", "relative_attention_max_distance", "layer_norm_epsilon",
			"feed_forward_proj", "dense_act_fn", "is_gated_act", "tie_word_embeddings", "scale_decoder_outputs",
		},
		Harmless: []string{
			// T5's positions are relative, so these limit nothing.
			"n_positions", "max_position_embeddings",
			// The model sets the first for each of its halves, and reads none of the others.
			"is_decoder", "add_cross_attention", "cross_attention_hidden_size", "sep_token_id", "unk_token_id",
			// Only the pipelines for particular tasks read these, and generate does not.
			"task_specific_params", "prefix",
		},
		Fixed: map[string]string{
			"is_encoder_decoder":  "true",
			"tie_encoder_decoder": "false",
			// transformers takes these as other names for four sizes, so they must agree with those.
			"hidden_size":         strconv.Itoa(t.Width),
			"head_dim":            strconv.Itoa(t.HeadSize),
			"num_attention_heads": strconv.Itoa(t.Heads),
			"num_hidden_layers":   strconv.Itoa(t.EncoderLayers),
		},
	})
}
