package models

import (
	"cmp"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// rotaryBERT is what NomicBERT and GTE share: BERT with rotations for positions, and gated feed-forward layers.
// Both were published with their authors' own code, before transformers had them.
type rotaryBERT struct {
	bert
	Theta      float64 `json:"rope_theta"`
	Scaling    rope    `json:"rope_scaling"`
	Parameters rope    `json:"rope_parameters"`
}

func newRotaryBERT() rotaryBERT {
	b := rotaryBERT{bert: bert{encoderConfig: usualEncoder, classifier: bertClassifier}}
	b.hasTokenTypes = true
	return b
}

// rope returns the rotation that the keys of transformers 4 or 5 describe.
func (b *rotaryBERT) rope() rope {
	return cmp.Or(b.Scaling, b.Parameters).withDefaults(b.Theta, b.Positions())
}

// embedTokens returns the sum of the embeddings of each token and its type, normalized by the named norm.
func (b *rotaryBERT) embedTokens(root nn.Module, norm string) nn.Value {
	words := root.Embedding("embeddings.word_embeddings", b.Vocabulary, b.Width).Forward(root.TokenIDs())
	if !b.hasTokenTypes {
		return b.layerNorm(root, norm).Forward(words)
	}
	types := root.Embedding("embeddings.token_type_embeddings", b.TokenTypes, b.Width).Forward(root.TokenTypes())
	return b.layerNorm(root, norm).OfSum(words, types)
}

func (b *rotaryBERT) selfAttention(root nn.Module, rotation rope) nn.Attention {
	config := b.attention()
	config.Rotary = rotation.rotary(config.HeadSize)
	return root.SelfAttention(config)
}

// checkWith is the check of a family with that rotation.
func (b *rotaryBERT) checkWith(rotation rope) error {
	if b.head == modelconfig.QuestionAnswering {
		return modelconfig.Unimplementedf("the head %s is not implemented for a %s model", b.head, b.ModelType)
	}
	return rotation.check(b.Width / b.Heads)
}

// checkOneRope is checkRopeKeys for a family whose layers all have the same rotation.
func checkOneRope(values map[string]any) error {
	scaling, _ := values["rope_scaling"].(map[string]any) // decoding the file reports another type
	parameters, _ := values["rope_parameters"].(map[string]any)
	return cmp.Or(
		ropeKeys.Check("rope_scaling in "+modelconfig.File, scaling),
		ropeKeys.Check("rope_parameters in "+modelconfig.File, parameters),
	)
}
