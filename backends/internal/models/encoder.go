package models

import (
	"fmt"
	"strings"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

const maxLayers = 256

// An encoderFamily is an architecture that answers each row in one pass.
type encoderFamily struct {
	// title is the family's name in messages, and class is how the names of its classes in transformers begin.
	title, class string
	// otherClass, if not empty, is how the names of some more of its classes begin.
	otherClass string
	// prefix begins the names of the encoder's weights, in a model that has a head. So may otherPrefix.
	prefix, otherPrefix string
	// isDecoder says that the family has a head for the next token.
	isDecoder bool
	// outgrowsFP16 says that the states of its published models are too large for fp16.
	outgrowsFP16 bool

	// keys says which keys of config.json are followed, harmless or fixed to one value. Any other key is refused.
	keys modelconfig.Keys
	// activationKeys are the keys that name an activation.
	activationKeys []string
	// checkValues, if not nil, refuses what keys cannot express.
	checkValues func(values map[string]any) error

	// read returns the network that the file describes. It sets the family's defaults, and then decodes the file over them.
	read func(configFile) (encoderNetwork, error)
}

// An encoderNetwork is one family's config, with its layers. It embeds an encoderConfig.
// Each setting of its own is an exported field with a json tag, since identityOf tells two configs apart by their JSON.
type encoderNetwork interface {
	nn.EncoderNetwork
	config() *encoderConfig
	// check refuses the family's own settings. Those of the encoderConfig are already checked.
	check() error
	// text describes the input of a model that takes text.
	text() *nn.Text
}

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

// EncoderOptions are what a step's keys say of its model.
type EncoderOptions struct {
	// Name is what the user calls the model.
	Name string
	// Head, if not empty, overrides the head of the file's architecture.
	Head modelconfig.Head
	// IgnoreKeys are keys that the user knows to be harmless.
	IgnoreKeys []string
	// NextTokens is for the next_token head.
	NextTokens []int
	// Sparse is for the sparse head.
	Sparse nn.SparsePooling
}

// ReadEncoder returns the model that the config.json at path describes, and refuses one that is not implemented.
func ReadEncoder(path string, options EncoderOptions) (*nn.Encoder, error) {
	file, err := readConfigFile(path)
	if err != nil {
		return nil, err
	}
	family, err := findEncoderFamily(file, options.IgnoreKeys)
	if err != nil {
		return nil, refuse(modelconfig.Unimplementedf("%w", err), file, options)
	}
	network, err := family.read(file)
	if err != nil {
		return nil, err
	}
	if err := family.complete(network, options); err != nil {
		return nil, refuse(fmt.Errorf("%s: %w", modelconfig.File, err), file, options)
	}
	encoder := family.encoder(network)
	if encoder.Head == modelconfig.Sparse {
		return encoder, addSparseHead(encoder, file, network.config(), options.Sparse)
	}
	return encoder, nil
}

// findEncoderFamily refuses a file with a key that its family neither follows nor knows to be harmless.
func findEncoderFamily(file configFile, ignoreKeys []string) (encoderFamily, error) {
	family, known := encoders[file.ModelType]
	if !known {
		return family, fmt.Errorf("the architecture %.80q (model_type %.40q) is not implemented: tutti has %s",
			file.Class(), file.ModelType, listNames(encoders))
	}
	if err := family.keys.With(modelconfig.Keys{Harmless: ignoreKeys}).Check(modelconfig.File, file.values); err != nil {
		return family, err
	}
	if family.checkValues != nil {
		if err := family.checkValues(file.values); err != nil {
			return family, err
		}
	}
	for _, key := range family.activationKeys {
		name, given := file.values[key].(string)
		if _, implemented := activations[name]; given && !implemented {
			return family, fmt.Errorf("%s sets %s to %.40q, and only %s are implemented",
				modelconfig.File, key, name, listNames(activations))
		}
	}
	return family, nil
}

// complete gives the network its head, and checks all its settings.
func (f encoderFamily) complete(network encoderNetwork, options EncoderOptions) error {
	c := network.config()
	if err := c.chooseHead(f, options); err != nil {
		return err
	}
	if err := c.checkSizes(); err != nil {
		return err
	}
	takesImages := c.image != nil
	misfitsInput := c.head != modelconfig.Embedding && takesImages != (c.head == modelconfig.ImageClassification)
	if misfitsInput || c.head == modelconfig.NextToken && !f.isDecoder {
		return fmt.Errorf("a %s model cannot have the head %s", c.ModelType, c.head)
	}
	return network.check()
}

// chooseHead takes the head that the step asks for, or else that of the file's class.
func (c *encoderConfig) chooseHead(family encoderFamily, options EncoderOptions) error {
	c.head = options.Head
	if c.head == "" {
		head, class := c.Head()
		isForeign := class != "" && class != family.class && class != family.otherClass // such a class may compute anything from the same weights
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

// encoder describes a complete network to nn.
func (f encoderFamily) encoder(network encoderNetwork) *nn.Encoder {
	c := network.config()
	description := fmt.Sprintf("a %s model with the %s head", c.ModelType, c.head)
	encoder := &nn.Encoder{
		Network:  network,
		Naming:   checkpoint.Naming{Spellings: f.spellings, Model: description},
		Identity: identityOf(network) + identityOf(c.nextTokens),
		Title:    f.title,
		Image:    c.image,
		Width:    c.Width,
		Head:     c.head,
		Labels:   c.labels,

		OutgrowsFP16: f.outgrowsFP16,
	}
	switch c.head {
	case modelconfig.SequenceClassification, modelconfig.ImageClassification, modelconfig.NextToken:
		encoder.Pooling = c.pooling
	}
	if c.image == nil {
		encoder.Text = network.text()
	}
	if f.isDecoder && c.head == modelconfig.SequenceClassification && c.PadTokenID != nil { // as transformers finds a row's end
		encoder.Text.PoolingSkipsPad = true
		encoder.Text.PadID = *c.PadTokenID
	}
	return encoder
}

func (c *encoderConfig) text() *nn.Text {
	text := &nn.Text{Vocabulary: c.Vocabulary, MaxTokens: c.MostTokens(), CountsFromPad: c.CountsFromPad(), PadID: c.padID()}
	if c.hasTokenTypes {
		text.TokenTypes = c.TokenTypes
	}
	return text
}

// tensorFlowNames gives a norm's weight and bias the names that they have in checkpoints that came from TensorFlow.
var tensorFlowNames = strings.NewReplacer("LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta")

// spellings returns the names that a weight may have in the family's checkpoints.
func (f encoderFamily) spellings(name string) []string {
	old := tensorFlowNames.Replace(name)
	return []string{f.prefix + name, name, f.prefix + old, old, f.otherPrefix + name}
}
