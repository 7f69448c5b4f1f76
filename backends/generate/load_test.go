package generate_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

const modelFile, generationFile = "config.json", "generation_config.json"

// altered copies the tiny T5, with some keys of its files replaced. A file with no keys is removed.
func altered(t *testing.T, changes map[string]string) string {
	t.Helper()
	folder := t.TempDir()
	err := os.CopyFS(folder, os.DirFS(tiny("t5")))
	for file, keys := range changes {
		path := filepath.Join(folder, file)
		if keys == "" {
			err = errors.Join(err, os.Remove(path))
			continue
		}
		var settings map[string]json.RawMessage
		data, _ := os.ReadFile(path) // Unmarshal says if there is none
		err = errors.Join(err, json.Unmarshal(data, &settings), json.Unmarshal([]byte(keys), &settings))
		data, _ = json.Marshal(settings)
		err = errors.Join(err, os.WriteFile(path, append([]byte("\uFEFF"), data...), 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
	return folder
}

func TestModelsThatAreRefused(t *testing.T) {
	for want, changes := range map[string]map[string]string{
		`(model_type "gpt2") is not implemented`:  {modelFile: `{"model_type": "gpt2"}`},
		`"T5EncoderModel" does not generate text`: {modelFile: `{"architectures": ["T5EncoderModel"]}`},
		`is "mish"`:                                  {modelFile: `{"feed_forward_proj": "gated-mish"}`},
		"only multiples of 8":                        {modelFile: `{"d_kv": 12}`},
		"num_layers is 1000000":                      {modelFile: `{"num_layers": 1000000}`},
		"relative_attention_max_distance is 3":       {modelFile: `{"relative_attention_max_distance": 3}`},
		"sets pruned_heads":                          {modelFile: `{"pruned_heads": {"0": [1]}}`},
		`no tensor "lm_head.weight"`:                 {modelFile: `{"tie_word_embeddings": false}`},
		"but config.json asks for [400 12]":          {modelFile: `{"vocab_size": 400}`},
		"eos_token_id is 40":                         {generationFile: `{"eos_token_id": [1, 40]}`},
		"decoder_start_token_id is a string":         {generationFile: `{"decoder_start_token_id": "0"}`},
		"sets no_repeat_ngram_size to 3":             {generationFile: `{"no_repeat_ngram_size": 3}`},
		"config.json sets repetition_penalty to 2.5": {generationFile: "", modelFile: `{"repetition_penalty": 2.5}`},
		"sets num_beams to 4":                        {generationFile: `{"num_beams": 4}`},
		"sets do_sample to true":                     {generationFile: `{"do_sample": true, "temperature": 0.7}`},
		"sets penalty_alpha to 0.6":                  {generationFile: `{"penalty_alpha": 0.6, "top_k": 4}`},
		`sets cache_implementation to "quantized"`:   {generationFile: `{"cache_implementation": "quantized"}`},
		`generation_config.json sets "a_new_rule"`:   {generationFile: `{"a_new_rule": 1}`},
		"decoder_start_token_id has 2 tokens":        {generationFile: `{"decoder_start_token_id": [0, 2]}`},
		"bos_token_id is 40":                         {generationFile: `{"decoder_start_token_id": null, "bos_token_id": 40}`},
		`config.json sets "is_causal"`:               {modelFile: `{"is_causal": false}`},
		"sets is_encoder_decoder to false":           {modelFile: `{"is_encoder_decoder": false}`},
		"sets num_hidden_layers to 1, and only 2":    {modelFile: `{"num_hidden_layers": 1}`},
		"save_pretrained":                            {"model.safetensors": ""},
	} {
		t.Run(want, func(t *testing.T) {
			_, err := dagtest.Load(t, config(altered(t, changes), ""), kind)
			dagtest.ExpectError(t, err, want)
		})
	}
}

func TestKeysThatAreRefused(t *testing.T) {
	for keys, want := range map[string]string{
		"max_new_tokens: 0": "max_new_tokens", "temperature: -1": "temperature", "top_p: 1.5": "top_p", "seed: -1": "seed",
		`stop: [""]`: "an empty string", "stop: end": "need its tokenizer",
	} {
		_, err := dagtest.Load(t, config(tiny("t5"), keys), kind)
		dagtest.ExpectError(t, err, want)
	}
}

func TestRulesThatAreOffOrIgnoredChangeNothing(t *testing.T) {
	for keys, generation := range map[string]string{
		"": `{"repetition_penalty": 1.0, "min_length": 0, "bad_words_ids": null,
			"max_length": 3, "top_k": 4}`,
		"ignore_generation_config: true": `{"repetition_penalty": 2.5, "num_beams": 4, "a_new_rule": 1}`,
	} {
		plan := dagtest.Open(t, config(altered(t, map[string]string{generationFile: generation}), keys), kind)
		expectReference(t, plan, references(t, "t5/answers.jsonl")[1])
	}
}

func TestAConfigWithEveryDefaultOfTransformers4(t *testing.T) {
	const defaults = `{"add_cross_attention": false, "bad_words_ids": null, "bos_token_id": null, "chunk_size_feed_forward": 0,
		"diversity_penalty": 0.0, "do_sample": false, "early_stopping": false, "encoder_no_repeat_ngram_size": 0, "length_penalty": 1.0,
		"max_length": 20, "min_length": 0, "no_repeat_ngram_size": 0, "num_beam_groups": 1, "num_beams": 1, "num_return_sequences": 1,
		"output_scores": false, "prefix": null, "pruned_heads": {}, "remove_invalid_values": false, "repetition_penalty": 1.0,
		"return_dict_in_generate": false, "temperature": 1.0, "tie_encoder_decoder": false, "top_k": 50, "top_p": 1.0,
		"typical_p": 1.0, "n_positions": 512, "hidden_size": 12}`
	for _, changes := range []map[string]string{
		{modelFile: defaults, generationFile: ""},
		{modelFile: `{"num_beams": 4, "min_length": 30}`}, // which count for nothing beside generation_config.json
	} {
		expectReference(t, dagtest.Open(t, config(altered(t, changes), ""), kind), references(t, "t5/answers.jsonl")[1])
	}
}

func TestCheckNeedsNoWeights(t *testing.T) {
	file := testenv.File(t, "m.yaml", config(altered(t, map[string]string{"model.safetensors": "", generationFile: ""}), ""))
	checked, err := configs.Load(t.Context(), file, configs.Options{Kinds: []dag.Kind{kind}, CheckOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	if got := checked.Plans()[0].Outputs()[0].Type.String(); got != "int64[-1]" {
		t.Errorf("ids are %s", got)
	}
}
