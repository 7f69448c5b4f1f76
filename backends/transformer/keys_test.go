package transformer_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/postprocess/pool"
	"github.com/tutti-gateway/tutti/preprocess/tokenize"
)

const twoTokens = `{"input_ids": [3,4], "attention_mask": [1,1]}`

func TestAKeyOnNoListIsRefusedByName(t *testing.T) {
	for _, c := range []struct{ model, keys, want string }{
		{"bert-sequence", `{"per_layer_config": {"0": {"hidden_act": "relu"}}}`, `"per_layer_config"`},
		{"bert-sequence", `{"configuration_files": ["config.4.0.0.json"]}`, `"configuration_files"`},
		{"bert-sequence", `{"my_run": 7}`, "ignore_keys"},
		{"distilbert-sequence", `{"num_attention_heads": 4}`, "num_attention_heads to 4 and n_heads to 2"},
		{"modernbert-sequence", `{"sliding_window": 1}`, `"sliding_window"`},
		{"modernbert-sequence", `{"rope_parameters": {"full_attention": {"partial_rotary_factor": 0.5}}}`, "partial_rotary_factor to 0.5"},
		{"modernbert-token", `{"local_rope_theta": null}`, "local_rope_theta to null"},
	} {
		_, err := dagtest.Load(t, config(altered(t, c.model, c.keys), "", "logits"), kind)
		dagtest.ExpectError(t, err, c.want)
	}
	_, err := dagtest.Load(t, config(altered(t, "bert-sequence", `{"is_decoder": true}`), "ignore_keys: [is_decoder]", "logits"), kind)
	dagtest.ExpectError(t, err, "is_decoder to true")
}

func TestLeftoverKeysChangeNothing(t *testing.T) {
	const leftovers = `{"_name_or_path": "out", "_num_labels": 3, "directionality": "bidi", "pooler_fc_size": 768, "output_past": true,
		"finetuning_task": "mnli", "gradient_checkpointing": false, "eos_token_ids": 0, "num_beams": 1, "length_penalty": 1.0,
		"max_length": 20, "torchscript": false, "pruned_heads": {}, "unheard_of": null, "my_run": 7}`
	want, err := dagtest.Ask(t, dagtest.Open(t, config(tiny("bert-sequence"), "", "logits"), kind), twoTokens)
	if err != nil {
		t.Fatal(err)
	}
	text := config(altered(t, "bert-sequence", leftovers), "ignore_keys: [my_run]", "logits")
	dagtest.Expect(t, dagtest.Open(t, text, kind), twoTokens, want)
}

func TestAnAdapterIsRefused(t *testing.T) {
	folder := altered(t, "bert-sequence", "{}")
	write(t, filepath.Join(folder, "adapter_config.json"), []byte(`{"peft_type": "LORA"}`))
	_, err := dagtest.Load(t, config(folder, "head: sequence_classification", "logits"), kind)
	dagtest.ExpectError(t, err, "adapter_config.json", "merge_and_unload")
}

func TestAModelsModulesAreNotLeftOutByAccident(t *testing.T) {
	const modules = `[{"type": "sentence_transformers.models.Transformer"},
		{"type": "sentence_transformers.models.Pooling", "path": "p"}%s]`
	folder := altered(t, "bert-embedding", "{}")
	if err := os.Mkdir(filepath.Join(folder, "p"), 0o700); err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(folder, "p", "config.json"), []byte(`{"pooling_mode": "cls"}`))
	vocabulary := testenv.File(t, "vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n")
	load := func(modelKeys, poolKeys string) error {
		_, err := dagtest.Load(t, fmt.Sprintf(`{version: 1, ensembles: {main: {
			inputs: {text: string}, outputs: {embedding: vector.embedding},
			steps: [{name: tokens, kind: tokenize, tokenizer: %q},
				{name: model, kind: transformer, model: %q, %s}, {name: vector, kind: pool, %s}]}}}`,
			vocabulary, folder, modelKeys, poolKeys), kind, tokenize.Kind, pool.Kind)
		return err
	}

	write(t, filepath.Join(folder, "modules.json"), fmt.Appendf(nil, modules, ""))
	dagtest.ExpectError(t, load("", ""), "give that step mode: cls")
	if err := load("", "mode: cls"); err != nil {
		t.Error(err)
	}

	write(t, filepath.Join(folder, "modules.json"), fmt.Appendf(nil, modules, `, {"type": "sentence_transformers.models.Dense"}`))
	dagtest.ExpectError(t, load("", "mode: cls"), "Dense", "set this step's head")
	if err := load("head: embedding", ""); err != nil {
		t.Error(err)
	}
}
