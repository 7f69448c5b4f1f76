package models

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// Each family's function sets what transformers takes where the file is silent, and how the family differs from Llama.
var (
	llamaFamily = llamaRelative("Llama", []string{"attention_bias", "mlp_bias"}, func(l *llama) {
		l.Vocabulary = 32000
		l.InnerWidth = 11008
	})
	mistralFamily = llamaRelative("Mistral", []string{"sliding_window"}, func(l *llama) {
		l.Vocabulary = 32000
		l.InnerWidth = 14336
		l.KeyHeads = 8
		l.UsesWindow = true
		l.FirstLocalLayer = 0
	})
	qwen2Family = llamaRelative("Qwen2", qwenKeys, func(l *llama) {
		l.KeyHeads = 32
		l.hasProjectionBiases = true
	})
	qwen3Family = llamaRelative("Qwen3", slices.Concat(qwenKeys, []string{"attention_bias"}), func(l *llama) {
		l.KeyHeads = 32
		l.HeadSize = 128
		l.hasHeadNorms = true
	})
)

var qwenKeys = []string{"use_sliding_window", "sliding_window", "max_window_layers", "layer_types"}

// decoderKeys are the keys that the config.json of every decoder may have.
var decoderKeys = encoderKeys.With(modelconfig.Keys{
	Followed: []string{"num_key_value_heads", "head_dim", "rms_norm_eps", "rope_theta", "rope_scaling", "rope_parameters"},
	Harmless: []string{"cache_implementation", "max_new_tokens", "is_llama_config"},
	Fixed: map[string]string{
		"is_causal":                 "true",
		"partial_rotary_factor":     "1",
		"rope_interleaved":          "false",
		"use_mrope":                 "false",
		"token_classification_bias": "true",
	},
})

// llamaRelative returns a family that also follows some keys of its own.
func llamaRelative(name string, ownKeys []string, differ func(*llama)) encoderFamily {
	keys := decoderKeys.With(modelconfig.Keys{Followed: slices.Concat(ownKeys, []string{"is_causal"})})
	delete(keys.Fixed, "is_causal")
	return encoderFamily{
		title:          name,
		class:          name,
		prefix:         "model.",
		isDecoder:      true,
		keys:           keys,
		activationKeys: []string{"hidden_act"},
		checkValues:    checkRopeKeys,
		read: func(file configFile) (encoderNetwork, error) {
			l := usualDecoder()
			differ(&l)
			if err := file.decode(&l); err != nil {
				return nil, err
			}
			l.deriveSizes(file)
			l.deriveLayersAndRopes()
			return &l, nil
		},
	}
}

// llama is what config.json says of a Llama, or of a relative. llama.go has its layers.
type llama struct {
	encoderConfig
	KeyHeads int `json:"num_key_value_heads"`
	HeadSize int `json:"head_dim"`
	// NormEpsilon replaces the encoderConfig's Epsilon.
	NormEpsilon     float32 `json:"rms_norm_eps"`
	AttentionBias   bool    `json:"attention_bias"`
	FeedForwardBias bool    `json:"mlp_bias"`
	TiesEmbeddings  bool    `json:"tie_word_embeddings"`
	Causal          bool    `json:"is_causal"`

	// Window is how many tokens a token of a local layer sees: up to itself, or on each side if it is not causal.
	Window     int      `json:"sliding_window"`
	LayerTypes []string `json:"layer_types"`
	// These give the LayerTypes, in a file that lacks them.
	UsesWindow      bool `json:"use_sliding_window"`
	FirstLocalLayer int  `json:"max_window_layers"`

	// transformers 4 writes the first two, and transformers 5 the third.
	Theta   float64        `json:"rope_theta"`
	Scaling rope           `json:"rope_scaling"`
	Ropes   ropeParameters `json:"rope_parameters"`
	// ropes is what those come to, by the type of layer.
	ropes map[string]rope

	hasProjectionBiases bool // for the queries, the keys and the values alone
	hasHeadNorms        bool
	scoreScale          float32 // 0 for the usual one
}

// ropeParameters has one rope for all layers, or one for each type.
type ropeParameters struct {
	rope
	Global rope `json:"full_attention"`
	Local  rope `json:"sliding_attention"`
}

// usualDecoder has the values that transformers takes where Qwen's file is silent.
func usualDecoder() llama {
	l := llama{encoderConfig: usualEncoder, NormEpsilon: 1e-6, Causal: true, Window: 4096, FirstLocalLayer: 28, Theta: 10_000}
	l.Vocabulary = 151936
	l.Width = 4096
	l.InnerWidth = 22016
	l.Layers = 32
	l.Heads = 32
	l.Activation = "silu"
	l.pooling = nn.LastToken
	return l
}

// deriveSizes sets the sizes that the file leaves to follow from others. For these keys, null is not the default.
func (l *llama) deriveSizes(file configFile) {
	for key, size := range map[string]*int{"num_key_value_heads": &l.KeyHeads, "head_dim": &l.HeadSize, "sliding_window": &l.Window} {
		if value, given := file.values[key]; given && value == nil {
			*size = 0
		}
	}
	l.KeyHeads = cmp.Or(l.KeyHeads, l.Heads)
	l.HeadSize = cmp.Or(l.HeadSize, l.Width/max(1, l.Heads))
	l.Epsilon = l.NormEpsilon
}

func (l *llama) deriveLayersAndRopes() {
	if !l.UsesWindow {
		l.Window = 0
	}
	l.defaultLayerTypes(func(layer int) bool { return l.Window != 0 && layer >= l.FirstLocalLayer })

	all := cmp.Or(l.Scaling, l.Ropes.rope).withDefaults(l.Theta, l.Positions())
	l.ropes = map[string]rope{globalLayer: all, localLayer: all}
}

// defaultLayerTypes sets the LayerTypes of a file that lacks them.
func (l *llama) defaultLayerTypes(isLocal func(layer int) bool) {
	if l.LayerTypes != nil {
		return
	}
	for layer := range min(l.Layers, maxLayers) { // more are refused later
		layerType := globalLayer
		if isLocal(layer) {
			layerType = localLayer
		}
		l.LayerTypes = append(l.LayerTypes, layerType)
	}
}

// reach returns the distance up to which a token sees others, or 0 for any.
func (l *llama) reach(layerType string) int {
	switch {
	case layerType == globalLayer || l.Window >= l.MaxTokens():
		return 0
	case l.Causal:
		return l.Window - 1
	}
	return l.Window
}

func (l *llama) check() error {
	if l.Ropes.Global != (rope{}) || l.Ropes.Local != (rope{}) {
		return errors.New("rope_parameters goes by the type of layer, and this family has one for all layers")
	}
	return l.checkDecoder()
}

func (l *llama) checkDecoder() error {
	limits := []sizeLimit{{"num_key_value_heads", l.KeyHeads, 1, l.Heads}, {"head_dim", l.HeadSize, 2, 1 << 10}}
	if slices.Contains(l.LayerTypes, localLayer) {
		limits = append(limits, sizeLimit{"the sliding_window of its local layers", l.Window, 2, 1 << 24})
	}
	err := cmp.Or(
		checkSizes(limits),
		checkLayerTypes(l.LayerTypes, l.Layers),
		l.ropes[globalLayer].check(l.HeadSize),
		l.ropes[localLayer].check(l.HeadSize),
	)
	switch {
	case err != nil:
		return err
	case l.Heads%l.KeyHeads != 0:
		return fmt.Errorf("num_attention_heads %d is not a multiple of num_key_value_heads %d", l.Heads, l.KeyHeads)
	case !slices.Contains(decoderHeads, l.head):
		return modelconfig.Unimplementedf("the head %s is not implemented for a %s model", l.head, l.ModelType)
	}
	return nil
}

var decoderHeads = []modelconfig.Head{
	modelconfig.Embedding, modelconfig.SequenceClassification, modelconfig.TokenClassification, modelconfig.NextToken,
}
