package models

import "github.com/tutti-gateway/tutti/internal/userfile/modelconfig"

// encoderKeys are the keys that the config.json of every encoder may have.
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
		// Checkpoints keep these from other code, and no family here reads them. ELECTRA and ALBERT do read
		// embedding_size, so a family for one of those must follow it.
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
	Remedy: "list it under the step's ignore_keys",
})
