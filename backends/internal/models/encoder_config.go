package models

import (
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

const maxLayers = 256

// encoderConfig has the settings that all encoders share.
type encoderConfig struct {
	modelconfig.Common
	Vocabulary int     `json:"vocab_size"`
	TokenTypes int     `json:"type_vocab_size"`
	Width      int     `json:"hidden_size"`
	InnerWidth int     `json:"intermediate_size"`
	Layers     int     `json:"num_hidden_layers"`
	Heads      int     `json:"num_attention_heads"`
	Activation string  `json:"hidden_act"`
	Epsilon    float32 `json:"layer_norm_eps"`

	// A family's read may change these three.
	hasTokenTypes bool       // if false, the checkpoint's token_type_embeddings are left out, with no error
	image         *nn.Image  // nil in a model that takes text
	pooling       nn.Pooling // what a classifier of whole rows reads

	// ReadEncoder sets these, for the family's Classify.
	head       modelconfig.Head
	labels     int   // the number of logits
	nextTokens []int // the ids whose logits the next_token head gives
}

// usualEncoder has the values that transformers takes where BERT's file is silent.
var usualEncoder = encoderConfig{
	Vocabulary: 30522,
	TokenTypes: 2,
	Width:      768,
	InnerWidth: 3072,
	Layers:     12,
	Heads:      12,
	Activation: "gelu",
	Epsilon:    1e-12,
	pooling:    nn.FirstToken,
}

func (c *encoderConfig) config() *encoderConfig { return c }

func (c *encoderConfig) check() error { return nil }

// attention returns the settings of plain attention.
func (c *encoderConfig) attention() nn.AttentionConfig {
	return nn.AttentionConfig{Layers: c.Layers, Heads: c.Heads, HeadSize: c.Width / c.Heads}
}

func (c *encoderConfig) layerNorm(module nn.Module, name string) nn.LayerNorm {
	return module.LayerNorm(name, c.Width, c.Epsilon)
}

// chooseHead takes the head that the step asks for, or else that of the file's class.
func (c *encoderConfig) chooseHead(family encoderFamily, options EncoderOptions) error {
	c.head = options.Head
	if c.head == "" {
		head, class := c.Head()
		// A foreign class may compute anything from the same weights.
		isForeign := class != "" && class != family.class && class != family.otherClass
		if head == "" || isForeign {
			cause := modelconfig.Unimplementedf("the head of the architecture %.80q is not implemented", c.Class())
			return fmt.Errorf("%w: set the step's head key to run its encoder with one that is", cause)
		}
		c.head = head
	}

	switch c.head {
	case modelconfig.Embedding, modelconfig.Sparse:
		return nil
	case modelconfig.NextToken:
		c.nextTokens = options.NextTokens
		c.labels = len(c.nextTokens)
		return nil
	case modelconfig.QuestionAnswering:
		c.labels = 2 // the answer's start and its end
		return nil
	}
	labels, err := c.Labels()
	c.labels = len(labels)
	return err
}

func (c *encoderConfig) checkSizes() error {
	limits := []sizeLimit{
		{"vocab_size", c.Vocabulary, 1, 1 << 24},
		{"type_vocab_size", c.TokenTypes, 1, 1 << 10},
		{"hidden_size", c.Width, 1, 1 << 16},
		{"intermediate_size", c.InnerWidth, 1, 1 << 18},
		{"num_hidden_layers", c.Layers, 1, maxLayers},
		{"num_attention_heads", c.Heads, 1, 1 << 10},
		{"pad_token_id", c.padID(), 0, c.Vocabulary - 1},
		{"max_position_embeddings", c.Positions(), c.FirstPosition() + 1, 1 << 24},
	}
	for _, id := range c.nextTokens {
		limits = append(limits, sizeLimit{"an id of token_ids", id, 0, c.Vocabulary - 1})
	}
	err := checkSizes(limits)
	switch {
	case err != nil:
		return err
	case c.Width%c.Heads != 0:
		return fmt.Errorf("hidden_size %d is not a multiple of num_attention_heads %d", c.Width, c.Heads)
	case c.Epsilon <= 0:
		return fmt.Errorf("layer_norm_eps is %v, expected a number above 0", c.Epsilon)
	}
	return nil
}

// padID returns the id that takes no position, or 0 in a family that does not count positions from it.
func (c *encoderConfig) padID() int {
	if !c.CountsFromPad() {
		return 0
	}
	return c.FirstPosition() - 1
}

func (c *encoderConfig) text() *nn.Text {
	text := &nn.Text{Vocabulary: c.Vocabulary, MaxTokens: c.MostTokens(), CountsFromPad: c.CountsFromPad(), PadID: c.padID()}
	if c.hasTokenTypes {
		text.TokenTypes = c.TokenTypes
	}
	return text
}
