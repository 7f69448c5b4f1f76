package models

import (
	"cmp"
	"errors"
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

var gemma3Family = encoderFamily{
	title:        "Gemma 3",
	class:        "Gemma3Text",
	otherClass:   "Gemma3",
	prefix:       "model.",
	isDecoder:    true,
	outgrowsFP16: true,
	keys: decoderKeys.With(modelconfig.Keys{
		Followed: []string{
			"hidden_activation", "attention_bias", "query_pre_attn_scalar", "use_bidirectional_attention",
			"sliding_window", "sliding_window_pattern", "layer_types", "rope_local_base_freq",
		},
		Fixed: map[string]string{"attn_logit_softcapping": "null", "final_logit_softcapping": "null"},
	}),
	activationKeys: []string{"hidden_activation"},
	checkValues:    checkRopesByLayerType,
	read:           readGemma3,
}

// gemma3 is Qwen3 with a norm after each half of a layer too. EmbeddingGemma is one that is not causal.
type gemma3 struct {
	llama
	// HiddenActivation replaces the encoderConfig's Activation.
	HiddenActivation string `json:"hidden_activation"`
	// The scores are divided by the root of ScoreSize.
	ScoreSize     float64 `json:"query_pre_attn_scalar"`
	Bidirectional bool    `json:"use_bidirectional_attention"`
	// GlobalEvery gives the LayerTypes, in a file that lacks them.
	GlobalEvery int     `json:"sliding_window_pattern"`
	LocalTheta  float64 `json:"rope_local_base_freq"`
}

func (g *gemma3) Encode(root nn.Module) nn.Value {
	root = root.WithBiases(false)
	attention := g.attentionByType(root, g.rmsNorm)
	tokens := root.Embedding("embed_tokens", g.Vocabulary, g.Width).Forward(root.TokenIDs())
	x := nn.NewResidual(root.Scale(tokens, float32(math.Sqrt(float64(g.Width)))))

	for i := range g.Layers {
		layer := root.Sub("layers.%d", i)

		normed := x.Norm(g.rmsNorm(layer, "input_layernorm", g.Width))
		x.Add(g.attend(attention, i, layer, normed).Normed(g.rmsNorm(layer, "post_attention_layernorm", g.Width)))

		normed = x.Norm(g.rmsNorm(layer, "pre_feedforward_layernorm", g.Width))
		x.Add(g.feedForward(layer).Forward(normed).Normed(g.rmsNorm(layer, "post_feedforward_layernorm", g.Width)))
	}
	return x.Norm(g.rmsNorm(root, "norm", g.Width))
}

func (g *gemma3) rmsNorm(m nn.Module, name string, width int) nn.RMSNorm {
	return g.llama.rmsNorm(m, name, width).PlusOne()
}

func readGemma3(file configFile) (encoderNetwork, error) {
	// These are the values that transformers takes where the file is silent.
	g := &gemma3{llama: usualDecoder(), HiddenActivation: "gelu_pytorch_tanh", ScoreSize: 256, GlobalEvery: 6, LocalTheta: 10_000}
	g.Vocabulary = 262208
	g.Width = 2304
	g.InnerWidth = 9216
	g.Layers = 26
	g.Heads = 8
	g.KeyHeads = 4
	g.HeadSize = 256
	g.Theta = 1_000_000
	g.TiesEmbeddings = true
	g.PadTokenID = new(0)
	if err := file.decode(g); err != nil {
		return nil, err
	}

	g.deriveSizes(file)
	g.Activation = g.HiddenActivation
	g.hasHeadNorms = true
	g.scoreScale = float32(1 / math.Sqrt(g.ScoreSize))
	g.Causal = !g.Bidirectional
	if g.Bidirectional { // the file's window then spans both sides
		g.Window /= 2
	}
	g.defaultLayerTypes(func(layer int) bool { return (layer+1)%max(1, g.GlobalEvery) != 0 })
	g.ropes = map[string]rope{
		globalLayer: cmp.Or(g.Scaling, g.Ropes.Global).withDefaults(g.Theta, g.Positions()),
		localLayer:  g.Ropes.Local.withDefaults(g.LocalTheta, g.Positions()),
	}
	return g, nil
}

func (g *gemma3) check() error {
	switch {
	case g.Ropes.rope != (rope{}):
		return errors.New("rope_parameters is one for all layers, and this family's goes by the type of layer")
	case g.ScoreSize <= 0 || g.GlobalEvery < 1:
		return errors.New("query_pre_attn_scalar and sliding_window_pattern must be above 0")
	}
	return g.checkDecoder()
}
