package models

import (
	"cmp"
	"fmt"
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// gteFamily has two model types: new is its authors' name, and gte that of transformers and of Snowflake's copy of their code.
var gteFamily = encoderFamily{
	title:       "GTE",
	class:       "Gte",
	otherClass:  "New",
	prefix:      "gte.",
	otherPrefix: "new.",
	keys: withAuthorsCode(encoderKeys).With(modelconfig.Keys{
		Followed: []string{"rope_theta", "rope_scaling", "rope_parameters"},
		Harmless: []string{"unpad_inputs", "use_memory_efficient_attention", "logn_attention_clip1", "matryoshka_dimensions"},
		Fixed: map[string]string{
			"position_embedding_type": `"rope"`, "layer_norm_type": `"layer_norm"`, "pack_qkv": "true", "logn_attention_scale": "false",
		},
	}),
	activationKeys: []string{"hidden_act"},
	checkValues: func(values map[string]any) error {
		return cmp.Or(checkAuthorsCode(values, gteClasses), checkOneRope(values))
	},
	read: readGTE,
}

var gteClasses = authorsClasses("(_hf_alibaba_nlp_gte)?", "(New|Gte)")

type gte struct{ rotaryBERT }

func readGTE(file configFile) (encoderNetwork, error) {
	// These are the values that transformers, or for new the authors' code, takes where the file is silent.
	g := &gte{newRotaryBERT()}
	g.Vocabulary = 250048
	g.TokenTypes = 1
	g.Theta = 160_000
	if file.ModelType == "new" {
		g.Vocabulary = 30528
		g.Theta = 10_000
	}
	if err := file.decode(g); err != nil {
		return nil, err
	}

	if g.TokenTypes == 0 {
		g.hasTokenTypes = false
		g.TokenTypes = 1
	}
	return g, nil
}

// withoutNTK returns a rope with the authors' type ntk as the linear one that it equals.
func withoutNTK(r rope, headSize int) rope {
	switch {
	case r.Type != "ntk":
		return r
	case r.Factor <= 1: // their code scales only to lengthen
		return rope{Type: "default", Theta: r.Theta}
	}
	return rope{Type: "linear", Theta: r.Theta * r.Factor, Factor: math.Pow(r.Factor, 2/float64(headSize))}
}

func (g *gte) rotation() rope { return withoutNTK(g.rope(), g.Width/g.Heads) }

func (g *gte) check() error {
	if r := g.rope(); r.Type == "ntk" && r.Factor <= 0 {
		return fmt.Errorf("the factor of the rope_type ntk is %v, expected a number above 0", r.Factor)
	}
	return g.checkWith(g.rotation())
}

// Encode is GTE's encoder. Only the first layers of its feed-forward parts have no biases.
func (g *gte) Encode(root nn.Module) nn.Value {
	x := g.embedTokens(root, "embeddings.LayerNorm")
	attention := g.selfAttention(root, g.rotation())
	for i := range g.Layers {
		layer := root.Sub("encoder.layer.%d", i)

		qkv := layer.Linear(g.Width, 3*g.Width, "attention.qkv_proj")
		output := layer.Linear(g.Width, g.Width, "attention.o_proj")
		x = nn.AddAndNorm(x, attention.Forward(i, x, qkv, output), g.layerNorm(layer, "attn_ln"))

		up, gate := layer.WithBiases(false).Linear(g.Width, 2*g.InnerWidth, "mlp.up_gate_proj").Halves()
		feedForward := nn.GatedFeedForward{
			Gate:       gate,
			Up:         up,
			Activation: activations[g.Activation],
			Down:       layer.Linear(g.InnerWidth, g.Width, "mlp.down_proj"),
		}
		x = nn.AddAndNorm(x, feedForward.Forward(x), g.layerNorm(layer, "mlp_ln"))
	}
	return x
}
