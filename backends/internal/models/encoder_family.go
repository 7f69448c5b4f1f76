package models

import (
	"strings"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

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

// tensorFlowNames gives a norm's weight and bias the names that they have in checkpoints that came from TensorFlow.
var tensorFlowNames = strings.NewReplacer("LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta")

// spellings returns the names that a weight may have in the family's checkpoints.
func (f encoderFamily) spellings(name string) []string {
	old := tensorFlowNames.Replace(name)
	return []string{f.prefix + name, name, f.prefix + old, old, f.otherPrefix + name}
}
