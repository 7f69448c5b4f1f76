package generate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

const generationFile = "generation_config.json"

// generationKeys are those of the class GenerationConfig in transformers. An older config.json has them too.
var generationKeys = modelconfig.Keys{
	Followed: []string{"decoder_start_token_id", "bos_token_id", "eos_token_id"},
	Harmless: []string{
		"_*", "transformers_version", "pad_token_id",
		// The step's max_new_tokens replaces these, as that argument of generate does.
		"max_length", "max_new_tokens",
		// These count only with do_sample.
		"temperature", "top_k", "top_p", "top_h", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff",
		// These count only with several beams.
		"early_stopping", "length_penalty", "num_beam_groups", "diversity_penalty", "low_memory",
		// These leave the likeliest token as it is.
		"renormalize_logits", "remove_invalid_values",
		// These choose how an answer is computed, and what is returned beside it.
		"use_cache", "cache_implementation", "cache_config", "max_cache_len", "prefill_chunk_size",
		"compile_config", "disable_compile", "continuous_batching_config", "output_*", "return_dict_in_generate",
		"num_assistant_tokens", "num_assistant_tokens_schedule", "assistant_confidence_threshold", "assistant_early_exit",
		"assistant_lookbehind", "target_lookbehind", "prompt_lookup_num_tokens", "max_matching_ngram_size",
	},
	// Each of these changes the answer, unless it has the value that turns it off.
	Fixed: map[string]string{
		"do_sample":                        "false",
		"num_beams":                        "1",
		"num_return_sequences":             "1",
		"penalty_alpha":                    "0",
		"dola_layers":                      "null",
		"constraints":                      "null",
		"force_words_ids":                  "null",
		"min_length":                       "0",
		"min_new_tokens":                   "0",
		"max_time":                         "null",
		"stop_strings":                     "[]",
		"exponential_decay_length_penalty": "null",
		"repetition_penalty":               "1",
		"encoder_repetition_penalty":       "1",
		"no_repeat_ngram_size":             "0",
		"encoder_no_repeat_ngram_size":     "0",
		"forced_bos_token_id":              "null",
		"force_bos_token_to_be_generated":  "false",
		"forced_eos_token_id":              "null",
		"forced_decoder_ids":               "[]",
		"bad_words_ids":                    "[]",
		"suppress_tokens":                  "[]",
		"begin_suppress_tokens":            "[]",
		"sequence_bias":                    "[]",
		"guidance_scale":                   "1",
		"token_healing":                    "false",
		"watermarking_config":              "null",
		"is_assistant":                     "false",
		"use_mtp":                          "false",
		"speculation_type":                 "null",
		"assistant_ensemble_weight":        "null",
	},
}

// leftToGeneration lets config.json have the keys of generation, which checkRules judges if they count.
var leftToGeneration = modelconfig.Keys{
	Harmless: slices.Concat(generationKeys.Followed, generationKeys.Harmless, slices.Collect(maps.Keys(generationKeys.Fixed))),
}

// checkRules refuses settings for generation that are not implemented. The file may also have the keys in others.
func checkRules(file string, settings map[string]any, others modelconfig.Keys) error {
	err := generationKeys.With(others).Check(file, settings)
	if settings["cache_implementation"] == "quantized" {
		err = cmp.Or(err, fmt.Errorf(`%s sets cache_implementation to "quantized", which is not implemented`, file))
	}
	if err != nil {
		return fmt.Errorf("%w: to generate without it, set ignore_generation_config: true", err)
	}
	return nil
}
