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
		`stop: [""]`: "an empty string", "stop: end": "need its tokenizer.json",
	} {
		_, err := dagtest.Load(t, config(tiny("t5"), keys), kind)
		dagtest.ExpectError(t, err, want)
	}
}

func TestRulesThatAreOffOrIgnoredChangeNothing(t *testing.T) {
	for keys, generation := range map[string]string{
		"":                               `{"repetition_penalty": 1.0, "min_length": 0, "bad_words_ids": null, "max_length": 3, "num_beams": 4}`,
		"ignore_generation_config: true": `{"repetition_penalty": 2.5}`,
	} {
		plan := dagtest.Open(t, config(altered(t, map[string]string{generationFile: generation}), keys), kind)
		expectReference(t, plan, references(t, "t5/answers.jsonl")[1])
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
