package models

import (
	"cmp"
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

var modernBERTFamily = encoderFamily{
	title:  "ModernBERT",
	class:  "ModernBert",
	prefix: "model.",
	keys: encoderKeys.With(modelconfig.Keys{
		Followed: []string{
			"hidden_activation", "norm_eps", "local_attention", "classifier_pooling", "classifier_activation", "classifier_bias",
			"global_attn_every_n_layers", "global_rope_theta", "local_rope_theta", "rope_scaling", "layer_types", "rope_parameters",
		},
		Harmless: []string{
			"position_embedding_type", "deterministic_flash_attn", "reference_compile", "repad_logits_with_grad",
			"decoder_bias", "sparse_prediction", "sparse_pred_ignore_index",
		},
		Fixed: map[string]string{"attention_bias": "false", "mlp_bias": "false", "norm_bias": "false", "causal_mask": "false"},
	}),
	activationKeys: []string{"hidden_activation", "classifier_activation"},
	checkValues:    checkRotationKeys,
	read:           readModernBERT,
}

// modernBERT is what config.json says of a ModernBERT. modernbert.go has its layers.
type modernBERT struct {
	encoderConfig
	// These two replace the encoderConfig's Activation and Epsilon.
	HiddenActivation string  `json:"hidden_activation"`
	NormEpsilon      float32 `json:"norm_eps"`
	// Window is twice the distance up to which a token sees others in a local layer.
	Window int `json:"local_attention"`

	ClassifierPooling    string `json:"classifier_pooling"`
	ClassifierActivation string `json:"classifier_activation"`
	ClassifierBias       bool   `json:"classifier_bias"`

	// transformers 4 writes these.
	GlobalEvery int     `json:"global_attn_every_n_layers"`
	GlobalTheta float64 `json:"global_rope_theta"`
	LocalTheta  float64 `json:"local_rope_theta"`
	Scaling     rope    `json:"rope_scaling"`

	// transformers 5 writes these, which then hold instead.
	LayerTypes []string        `json:"layer_types"`
	Rotations  map[string]rope `json:"rope_parameters"`
}

func readModernBERT(file configFile) (encoderNetwork, error) {
	// These are the values that transformers takes where the file is silent.
	m := &modernBERT{
		encoderConfig:        usualEncoder,
		HiddenActivation:     "gelu",
		NormEpsilon:          1e-5,
		Window:               128,
		ClassifierPooling:    "cls",
		ClassifierActivation: "gelu",
		GlobalEvery:          3,
		GlobalTheta:          160_000,
		LocalTheta:           10_000,
	}
	m.Vocabulary = 50368
	m.InnerWidth = 1152
	m.Layers = 22
	if err := file.decode(m); err != nil {
		return nil, err
	}

	m.Activation = m.HiddenActivation
	m.Epsilon = m.NormEpsilon
	m.pooling = nn.Pooling(m.ClassifierPooling)
	return m, nil
}

func (m *modernBERT) layerType(layer int) string {
	switch {
	case m.LayerTypes != nil:
		return m.LayerTypes[layer]
	case layer%m.GlobalEvery == 0:
		return globalLayer
	}
	return localLayer
}

func (m *modernBERT) rope(layerType string) rope {
	theta := m.GlobalTheta
	if layerType == localLayer {
		theta = m.LocalTheta
	}
	return cmp.Or(m.Scaling, m.Rotations[layerType]).withDefaults(theta, m.Positions())
}

func (m *modernBERT) text() *nn.Text {
	text := m.encoderConfig.text()
	if m.head == modelconfig.SequenceClassification && m.pooling == nn.FirstToken {
		text.MaxLeftPadding = new(m.Window / 2)
	}
	return text
}

func (m *modernBERT) check() error {
	headSize := m.Width / m.Heads
	err := cmp.Or(checkLayerTypes(m.LayerTypes, m.Layers), m.rope(globalLayer).check(headSize), m.rope(localLayer).check(headSize))
	if err != nil {
		return err
	}

	const maxWindow = 1 << 17
	knowsPooling := m.pooling == nn.FirstToken || m.pooling == nn.Mean
	switch {
	case m.LayerTypes == nil && m.GlobalEvery < 1:
		return fmt.Errorf("global_attn_every_n_layers is %d, expected at least 1", m.GlobalEvery)
	case m.Window < 2 || m.Window > maxWindow:
		return fmt.Errorf("local_attention is %d, expected 2 to %d", m.Window, maxWindow)
	case m.head == modelconfig.SequenceClassification && !knowsPooling:
		return fmt.Errorf("classifier_pooling is %.40q, expected cls or mean", m.ClassifierPooling)
	}
	return nil
}

func checkRotationKeys(values map[string]any) error {
	// With a null here, transformers 4 takes the global value, and transformers 5 has none.
	if theta, given := values["local_rope_theta"]; given && theta == nil && values["rope_parameters"] == nil {
		return fmt.Errorf("%s sets local_rope_theta to null, expected a number, such as that of global_rope_theta", modelconfig.File)
	}
	return checkRopesByLayerType(values)
}
