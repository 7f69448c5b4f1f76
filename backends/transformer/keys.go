package transformer

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// encoderKeys are the keys that the config.json of every family may have.
var encoderKeys = modelconfig.CommonKeys.With(modelconfig.Keys{
	Followed: []string{
		"vocab_size", "type_vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads",
		"hidden_act", "layer_norm_eps", "max_position_embeddings", "pad_token_id",
	},
	Harmless: []string{
		// The tokenizer has its own files for these.
		"*_token_id", "*_token_ids", "do_lower_case", "padding",
		// These belong to heads that do not run here.
		"tie_word_embeddings", "tie_weights_", "tie_encoder_decoder", "cross_attention_hidden_size", "pooler_*", "summary_*",
		// Checkpoints keep these from other code, and no encoder of transformers reads them.
		"directionality", "embedding_size", "adapters", "function_to_apply", "pretraining_tp",
		// Older versions of transformers saved the settings of generation with every model.
		"task_specific_params", "prefix", "max_length", "min_length", "do_sample", "early_stopping", "num_beams", "num_beam_groups",
		"temperature", "top_k", "top_p", "typical_p", "*_penalty", "*no_repeat_ngram_size", "bad_words_ids", "num_return_sequences",
		"output_scores", "return_dict_in_generate", "remove_invalid_values", "*suppress_tokens", "epsilon_cutoff", "eta_cutoff",
	},
	Fixed: map[string]string{
		"is_decoder":          "false",
		"is_causal":           "false",
		"is_encoder_decoder":  "false",
		"add_cross_attention": "false",
	},
	Remedy: "list it under the step's ignore_keys, or after tutti config --ignore-keys",
})

var (
	bertKeys = encoderKeys.With(modelconfig.Keys{
		Fixed: map[string]string{"position_embedding_type": `"absolute"`, "relative_attention_num_buckets": "32"},
	})
	distilKeys = bertKeys.With(modelconfig.Keys{
		Followed: []string{"dim", "hidden_dim", "n_layers", "n_heads", "activation"},
		Harmless: []string{"sinusoidal_pos_embds"}, // the table of positions is among the weights either way
	})
	vitKeys = bertKeys.With(modelconfig.Keys{
		Followed: []string{"image_size", "patch_size", "num_channels", "qkv_bias"},
		Harmless: []string{"encoder_stride"}, // of the head for masked images
	})
	modernKeys = encoderKeys.With(modelconfig.Keys{
		Followed: []string{
			"hidden_activation", "norm_eps", "local_attention", "classifier_pooling", "classifier_activation", "classifier_bias",
			"global_attn_every_n_layers", "global_rope_theta", "local_rope_theta", "layer_types", "rope_parameters",
		},
		Harmless: []string{
			"position_embedding_type", "deterministic_flash_attn", "reference_compile", "repad_logits_with_grad",
			"decoder_bias", "sparse_prediction", "sparse_pred_ignore_index",
		},
		Fixed: map[string]string{"attention_bias": "false", "mlp_bias": "false", "norm_bias": "false", "rope_scaling": "null"},
	})
	rotationKeys = modelconfig.Keys{Followed: []string{"rope_type", "rope_theta"}}
)

// familyKeys go by model_type. A family that is not here has bertKeys.
var familyKeys = map[string]modelconfig.Keys{"distilbert": distilKeys, "vit": vitKeys, "modernbert": modernKeys}

// checkKeys refuses a config.json with a key that is neither followed nor harmless. The user vouches for those in ignored.
func checkKeys(modelType string, options map[string]any, ignored []string) error {
	keys, ok := familyKeys[modelType]
	if !ok {
		keys = bertKeys
	}
	if err := keys.With(modelconfig.Keys{Harmless: ignored}).Check(modelconfig.File, options); err != nil {
		return err
	}
	switch modelType {
	case "distilbert":
		return checkDistilSpellings(options)
	case "modernbert":
		return checkRotationKeys(options)
	}
	return nil
}

// checkDistilSpellings refuses a size that has two values. transformers takes BERT's spelling for DistilBERT's too.
func checkDistilSpellings(options map[string]any) error {
	for _, spellings := range [][2]string{{"hidden_size", "dim"}, {"num_hidden_layers", "n_layers"}, {"num_attention_heads", "n_heads"}} {
		value := options[spellings[0]]
		own := options[spellings[1]]
		if value != nil && own != nil && fmt.Sprint(value) != fmt.Sprint(own) {
			return fmt.Errorf("%s sets %s to %.20v and %s to %.20v, which are one setting",
				modelconfig.File, spellings[0], value, spellings[1], own)
		}
	}
	return nil
}

func checkRotationKeys(options map[string]any) error {
	// With a null here, transformers 4 takes the global value, and transformers 5 has none.
	if theta, given := options["local_rope_theta"]; given && theta == nil && options["rope_parameters"] == nil {
		return fmt.Errorf("%s sets local_rope_theta to null, expected a number, such as that of global_rope_theta", modelconfig.File)
	}
	rotations, _ := options["rope_parameters"].(map[string]any) // decoding the file reports another type
	for _, layerType := range slices.Sorted(maps.Keys(rotations)) {
		rotation, _ := rotations[layerType].(map[string]any)
		if err := rotationKeys.Check("rope_parameters in "+modelconfig.File, rotation); err != nil {
			return err
		}
	}
	return nil
}
