package modelconfig

// CommonKeys are the keys that the config.json of any architecture may have.
// The settings of generation are not among them, since they are harmless only to a model that does not generate.
var CommonKeys = Keys{
	Followed: []string{
		"model_type", "architectures", "id2label", "num_labels", "problem_type", "tokenizer_class",
		"sentence_transformers", "sbert_ce_default_activation_function",
	},
	Harmless: []string{
		// Records of how the model was made, and settings for other programs.
		"_*", "name_or_path", "transformers_version", "finetuning_task", "label2id", "id2tag", "tag2id", "total_flos",
		"language", "name", "model_name", "transformers.js_config", "unsloth_*",
		// Only training reads these.
		"*dropout", "*dropout_prob", "*dropout_rate", "*_pdrop", "*layerdrop", "initializer_*", "gradient_checkpointing",
		"tf_legacy_loss", "loss_type", "label_smoothing",
		// These choose how PyTorch computes an answer, and what it returns beside the answer.
		"dtype", "torch_dtype", "use_bfloat16", "torchscript", "attn_implementation", "experts_implementation",
		"chunk_size_feed_forward", "use_cache", "return_dict", "output_attentions", "output_hidden_states", "output_past",
	},
	Fixed: map[string]string{
		"pruned_heads":        "{}",
		"quantization_config": "null",
		"auto_map":            "null",
	},
}
