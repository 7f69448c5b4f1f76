// Package t5 is the architecture of T5, Flan-T5 and mT5, as a decode.Model on ONNX Runtime.
package t5

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// Config is what config.json says, checked. It decides the graphs, short of the weights' values.
type Config struct {
	modelconfig.Common
	VocabularySize int     `json:"vocab_size"`
	Width          int     `json:"d_model"`
	InnerWidth     int     `json:"d_ff"`
	HeadSize       int     `json:"d_kv"`
	Heads          int     `json:"num_heads"`
	EncoderLayers  int     `json:"num_layers"`
	DecoderLayers  int     `json:"num_decoder_layers"`
	Buckets        int     `json:"relative_attention_num_buckets"`
	MaxDistance    int     `json:"relative_attention_max_distance"`
	Epsilon        float32 `json:"layer_norm_epsilon"`
	FeedForward    string  `json:"feed_forward_proj"`
	// Where these two are left out, they follow from FeedForward.
	Activation string `json:"dense_act_fn"`
	Gated      *bool  `json:"is_gated_act"`
	// The original T5 shrinks its last states, to suit an output layer that is its embeddings. transformers 4 says so
	// with Tied. Version 5 always saves that as true, and says it with Scaled.
	Tied   bool  `json:"tie_word_embeddings"`
	Scaled *bool `json:"scale_decoder_outputs"`
}

var classes = map[string][]string{
	"t5":  {"", "T5ForConditionalGeneration", "T5WithLMHeadModel"},
	"mt5": {"", "MT5ForConditionalGeneration", "T5ForConditionalGeneration"},
}

// ReadConfig reads the config.json of a model whose model_type is t5 or mt5.
func ReadConfig(path string) (*Config, error) {
	// These are the values that transformers takes where the file is silent.
	c := &Config{
		VocabularySize: 32128, Width: 512, InnerWidth: 2048, HeadSize: 64, Heads: 8, EncoderLayers: 6,
		Buckets: 32, MaxDistance: 128, Epsilon: 1e-6, FeedForward: "relu", Tied: true,
	}
	if err := modelconfig.Read(path, &c.Common); err != nil {
		return nil, err
	}
	if c.ModelType == "mt5" {
		c.VocabularySize = 250112
		c.InnerWidth = 1024
		c.Heads = 6
		c.EncoderLayers = 8
		c.FeedForward = "gated-gelu"
	}
	if err := modelconfig.Read(path, c); err != nil {
		return nil, err
	}
	if c.ModelType == "mt5" { // whose class never scales, whatever the file says
		c.Scaled = new(false)
	}
	activation, gated := strings.CutPrefix(c.FeedForward, "gated-")
	if c.FeedForward == "gated-gelu" {
		activation = "gelu_new"
	}
	c.Activation = cmp.Or(c.Activation, activation)
	c.Gated = cmp.Or(c.Gated, &gated)
	c.DecoderLayers = cmp.Or(c.DecoderLayers, c.EncoderLayers)
	c.Scaled = cmp.Or(c.Scaled, &c.Tied)
	if err := c.check(); err != nil {
		return nil, fmt.Errorf("%s: %w", modelconfig.File, err)
	}
	return c, nil
}

// check also keeps every product of sizes far from overflow, and every loop short.
func (c *Config) check() error {
	for _, size := range []struct {
		key             string
		value, min, max int
	}{
		{"vocab_size", c.VocabularySize, 1, 1 << 24},
		{"d_model", c.Width, 1, 1 << 16},
		{"d_ff", c.InnerWidth, 1, 1 << 18},
		{"d_kv", c.HeadSize, 8, 1 << 10},
		{"num_heads", c.Heads, 1, 1 << 10},
		{"num_layers", c.EncoderLayers, 1, 256},
		{"num_decoder_layers", c.DecoderLayers, 1, 256},
		{"relative_attention_num_buckets", c.Buckets, 4, 1 << 10},
		{"relative_attention_max_distance", c.MaxDistance, c.Buckets/2 + 1, 1 << 16},
	} {
		if size.value < size.min || size.value > size.max {
			return fmt.Errorf("%s is %d, expected %d to %d", size.key, size.value, size.min, size.max)
		}
	}
	switch {
	case classes[c.ModelType] == nil:
		return fmt.Errorf("model_type is %.40q, expected t5 or mt5", c.ModelType)
	case !slices.Contains(classes[c.ModelType], c.Class()):
		return fmt.Errorf("the architecture %.80q does not generate text, expected %s", c.Class(), classes[c.ModelType][1])
	case c.HeadSize%8 != 0: // which ONNX Runtime's attention needs
		return fmt.Errorf("d_kv is %d, and only multiples of 8 are implemented", c.HeadSize)
	case c.Epsilon <= 0:
		return fmt.Errorf("layer_norm_epsilon is %v, expected a number above 0", c.Epsilon)
	case onnxgraph.Activations[c.Activation] == nil:
		return fmt.Errorf("the activation in feed_forward_proj or dense_act_fn is %.40q, and only %s are implemented",
			c.Activation, strings.Join(slices.Sorted(maps.Keys(onnxgraph.Activations)), ", "))
	}
	return nil
}

// Keys sorts the keys that the file may have, apart from those for generation.
func (c *Config) Keys() modelconfig.Keys {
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
			"hidden_size":         strconv.Itoa(c.Width),
			"head_dim":            strconv.Itoa(c.HeadSize),
			"num_attention_heads": strconv.Itoa(c.Heads),
			"num_hidden_layers":   strconv.Itoa(c.EncoderLayers),
		},
	})
}

// Vocabulary returns the number of tokens.
func (c *Config) Vocabulary() int { return c.VocabularySize }

// identity is the same for two configs that give the same graphs.
func (c *Config) identity() string {
	settings, _ := json.Marshal(c) // it came from JSON
	return string(settings)
}
