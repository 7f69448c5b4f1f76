package models

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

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
		return fmt.Errorf("the head %s is not implemented for a %s model", b.head, b.ModelType)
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

// withAuthorsCode returns keys that take an auto_map, which checkAuthorsCode must then check.
func withAuthorsCode(keys modelconfig.Keys) modelconfig.Keys {
	keys = keys.With(modelconfig.Keys{Followed: []string{"auto_map"}})
	delete(keys.Fixed, "auto_map")
	return keys
}

// authorsClasses matches the classes of an auto_map that are in some modules and begin with a name, from any repository.
func authorsClasses(modules, name string) *regexp.Regexp {
	const endings = `Config|Model|For(MaskedLM|PreTraining|(Sequence|Token)Classification|MultipleChoice|QuestionAnswering)`
	return regexp.MustCompile(`^(.+--)?(configuration|modeling)` + modules + `\.` + name + `(` + endings + `)$`)
}

// checkAuthorsCode refuses an auto_map that names other classes than the known ones. No code is ever run.
func checkAuthorsCode(values map[string]any, known *regexp.Regexp) error {
	classes, isObject := values["auto_map"].(map[string]any)
	if !isObject && values["auto_map"] != nil {
		return fmt.Errorf("%s sets auto_map to something other than an object", modelconfig.File)
	}
	for _, key := range slices.Sorted(maps.Keys(classes)) {
		if class, _ := classes[key].(string); !known.MatchString(class) {
			return fmt.Errorf("%s sets %.60q in auto_map to %.120q, which is not the code of the family's authors",
				modelconfig.File, key, fmt.Sprint(classes[key]))
		}
	}
	return nil
}
