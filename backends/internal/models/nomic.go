package models

import (
	"cmp"
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

var nomicFamily = encoderFamily{
	title:       "NomicBERT",
	class:       "NomicBert",
	prefix:      "nomic_bert.",
	otherPrefix: "bert.",
	keys: withAuthorsCode(encoderKeys).With(modelconfig.Keys{
		Followed: []string{
			"rope_theta", "rope_scaling", "rope_parameters", "head_dim",
			"n_embd", "n_inner", "n_layer", "n_head", "layer_norm_epsilon", "rotary_emb_base",
			"n_positions", "max_trained_positions", "rotary_scaling_factor",
		},
		Harmless: []string{
			"fused_bias_fc", "fused_dropout_add_ln", "use_flash_attn", "use_xentropy", "dense_seq_output", "reorder_and_upcast_attn",
			"pad_vocab_size_multiple", "add_pooling_layer", "parallel_block_tied_norm",
			// These count only where moe_every_n_layers is not 0.
			"moe_*", "*_experts", "router_aux_loss_coef", "expert_choice_router", "ffn_div",
		},
		Fixed: map[string]string{
			"activation_function": `"swiglu"`, "moe_every_n_layers": "0", "causal": "false",
			"prenorm": "false", "parallel_block": "false", "use_rms_norm": "false", "norm_mlp": "false",
			"qkv_proj_bias": "false", "mlp_fc1_bias": "false", "mlp_fc2_bias": "false",
			"rotary_emb_fraction": "1", "rotary_emb_interleaved": "false", "rotary_emb_scale_base": "null", "rotary_head_dim": "false",
			"scale_attn_weights": "true", "scale_attn_by_inverse_layer_idx": "false",
		},
	}),
	activationKeys: []string{"hidden_act"},
	checkValues: func(values map[string]any) error {
		return cmp.Or(checkAuthorsCode(values, nomicClasses), checkOneRope(values), checkNomicSynonyms(values))
	},
	read: readNomic,
}

var nomicClasses = authorsClasses("_hf_nomic_bert", "NomicBert")

// nomic is NomicBERT. Its config.json may have its authors' keys, which are GPT-2's, or those of transformers, or both.
type nomic struct {
	rotaryBERT
	HeadSize int `json:"head_dim"`

	AuthorsWidth      int     `json:"n_embd"`
	AuthorsInnerWidth int     `json:"n_inner"`
	AuthorsLayers     int     `json:"n_layer"`
	AuthorsHeads      int     `json:"n_head"`
	AuthorsEpsilon    float32 `json:"layer_norm_epsilon"`
	AuthorsTheta      float64 `json:"rotary_emb_base"`
}

// checkNomicSynonyms refuses a file that gives one model to the authors' code and another to transformers.
func checkNomicSynonyms(values map[string]any) error {
	for _, keys := range [][2]string{
		{"n_embd", "hidden_size"}, {"n_inner", "intermediate_size"}, {"n_layer", "num_hidden_layers"},
		{"n_head", "num_attention_heads"}, {"layer_norm_epsilon", "layer_norm_eps"},
	} {
		authors, isNumber := values[keys[0]].(float64)
		usual, isOtherNumber := values[keys[1]].(float64)
		if isNumber && isOtherNumber && authors != usual {
			return fmt.Errorf("%s sets %s to %v but %s to %v: remove the wrong one", modelconfig.File, keys[0], authors, keys[1], usual)
		}
	}
	if name := values["hidden_act"]; values["activation_function"] != nil && name != nil && name != "silu" {
		return fmt.Errorf("%s sets activation_function to swiglu but hidden_act to %.40q: remove the wrong one", modelconfig.File, name)
	}
	return nil
}

func readNomic(file configFile) (encoderNetwork, error) {
	// These are the values that transformers takes where the file is silent.
	n := &nomic{rotaryBERT: newRotaryBERT()}
	n.Vocabulary = 30528
	n.Activation = "silu"
	if err := file.decode(n); err != nil {
		return nil, err
	}

	n.Width = cmp.Or(n.AuthorsWidth, n.Width)
	n.InnerWidth = cmp.Or(n.AuthorsInnerWidth, n.InnerWidth)
	n.Layers = cmp.Or(n.AuthorsLayers, n.Layers)
	n.Heads = cmp.Or(n.AuthorsHeads, n.Heads)
	n.Epsilon = cmp.Or(n.AuthorsEpsilon, n.Epsilon)
	n.Theta = cmp.Or(n.Theta, n.AuthorsTheta, 1000)
	n.Common = file.Common // which has rope_parameters too, but decoding fills only one field for each key
	return n, nil
}

func (n *nomic) check() error {
	switch theta := n.rope().Theta; {
	case n.HeadSize != 0 && n.HeadSize != n.Width/n.Heads:
		return modelconfig.Unimplementedf("head_dim is %d, and only hidden_size divided by num_attention_heads is implemented", n.HeadSize)
	case n.AuthorsTheta != 0 && n.AuthorsTheta != theta:
		return fmt.Errorf("rotary_emb_base is %v but rope_theta is %v: remove the wrong one", n.AuthorsTheta, theta)
	}
	return n.checkWith(n.rope())
}

// Encode is NomicBERT's encoder. Only its norms have biases.
func (n *nomic) Encode(root nn.Module) nn.Value {
	x := n.embedTokens(root, "emb_ln")
	attention := n.selfAttention(root, n.rope())
	for i := range n.Layers {
		layer := root.Sub("encoder.layers.%d", i)
		unbiased := layer.WithBiases(false)

		qkv := unbiased.Linear(n.Width, 3*n.Width, "attn.Wqkv")
		output := unbiased.Linear(n.Width, n.Width, "attn.out_proj")
		x = nn.AddAndNorm(x, attention.Forward(i, x, qkv, output), n.layerNorm(layer, "norm1"))

		feedForward := nn.GatedFeedForward{
			Gate:       unbiased.Linear(n.Width, n.InnerWidth, "mlp.fc12"),
			Up:         unbiased.Linear(n.Width, n.InnerWidth, "mlp.fc11"),
			Activation: activations[n.Activation],
			Down:       unbiased.Linear(n.InnerWidth, n.Width, "mlp.fc2"),
		}
		x = nn.AddAndNorm(x, feedForward.Forward(x), n.layerNorm(layer, "norm2"))
	}
	return x
}
