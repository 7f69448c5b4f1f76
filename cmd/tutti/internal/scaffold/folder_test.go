package scaffold_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/scaffold"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

const encoderFile = "sentence_bert_config.json"

// written returns the YAML config for a folder.
func written(t *testing.T, folder string, options scaffold.Options) string {
	t.Helper()
	options.Kinds = kinds
	config, err := scaffold.ForModel(t.Context(), folder, options)
	if err != nil {
		t.Fatal(err)
	}
	return string(config.YAML())
}

func expectIn(t *testing.T, config string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(config, part) {
			t.Errorf("%q is not in:\n%s", part, config)
		}
	}
}

func TestSentenceTransformersSettingsAreFollowed(t *testing.T) {
	const limits = `"max_seq_length": 9, "processor_kwargs": {"model_max_length": 8}`
	for want, changes := range map[string]edits{
		"max_length: 8\n": {encoderFile: `{` + limits + `}`},
		"max_length: 7\n": {encoderFile: `{` + limits + `, "tokenizer_args": {"model_max_length": 7}}`},
		"max_length: 6\n": {encoderFile: `{` + limits + `, "processing_kwargs": {"text": {"max_length": 6, "truncation": true}}}`},
		"max_length: 5\n": {encoderFile: `{"processing_kwargs": {"text": {"max_length": 6}, "common": {"max_length": 5}}}`},
		"max_length: 4\n": {encoderFile: "", "sentence_xlm-roberta_config.json": `{"max_seq_length": 4}`},
		"mode: cls\n":     {pooling: ` {"word_embedding_dimension": 8, "pooling_mode_cls_token": true}`},
		"mode: mean\n":    {pooling: ` {"word_embedding_dimension": 8, "pooling_mode_mean_tokens": false}`},
	} {
		expectIn(t, written(t, model(t, "st6-embedder", changes), scaffold.Options{}), want)
	}
}

func TestWhatIsNotFollowedIsRefusedByName(t *testing.T) {
	const moduleWithMore = `[{"type": "sentence_transformers.models.Transformer", "path": "", "device": "x"}]`
	const withNormalize = `[{"type": "sentence_transformers.models.Transformer"},
		{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"},
		{"type": "sentence_transformers.models.Normalize", "path": "n"}]`
	for want, changes := range map[string]edits{
		`"query_length"`:           {encoderFile: `{"query_length": 8}`},
		`"tokenizer_name_or_path"`: {encoderFile: `{"tokenizer_name_or_path": "other"}`},
		"add_special_tokens":       {encoderFile: `{"processing_kwargs": {"text": {"add_special_tokens": false}}}`},
		"truncation to only_first": {encoderFile: `{"processing_kwargs": {"text": {"truncation": "only_first"}}}`},
		`"num_hidden_layers"`:      {encoderFile: `{"config_kwargs": {"num_hidden_layers": 1}}`},
		`"variant"`:                {encoderFile: `{"model_args": {"variant": "other"}}`},
		"modality_config":          {encoderFile: `{"modality_config": {"text": {"method_output_name": "pooler_output"}}}`},
		`"retrieval"`:              {encoderFile: `{"transformer_task": "retrieval"}`},
		"to SparseEncoder":         {prompts: `{"model_type": "SparseEncoder"}`},
		`"query_prefix"`:           {prompts: `{"query_prefix": "[Q]"}`},
		`"pooling_mode_median"`:    {pooling: `{"pooling_mode_median": true}`},
		`"device"`:                 {"modules.json": moduleWithMore},
		"module_input_name":        {"modules.json": withNormalize, "n/config.json": `{"module_input_name": "token_embeddings"}`},
		"adapter_config.json":      {"adapter_config.json": `{"peft_type": "LORA"}`, "config.json": ""},
		"processor_class":          {"processor_config.json": `{"processor_class": "CLIPProcessor"}`},
		`"transformers_weights"`:   {"config.json": `{"transformers_weights": "other.safetensors"}`},
		"has no head for sequences": {
			"modules.json": modules("Transformer"), prompts: `{"model_type": "CrossEncoder"}`,
		},
	} {
		t.Run(want, func(t *testing.T) {
			_, err := scaffold.ForModel(t.Context(), model(t, "st6-embedder", changes), scaffold.Options{Kinds: kinds})
			dagtest.ExpectError(t, err, want)
		})
	}
	folder := model(t, "st6-reranker", edits{prompts: `{"activation_fn": "torch.nn.modules.activation.Tanh"}`})
	_, err := scaffold.ForModel(t.Context(), folder, scaffold.Options{Kinds: kinds})
	dagtest.ExpectError(t, err, "activation_fn", "Tanh")
}

func TestARefusedKeyIsIgnoredOnlyOnRequest(t *testing.T) {
	folder := model(t, "multi-label", edits{"config.json": `{"my_run": 7}`})
	expectIn(t, written(t, folder, scaffold.Options{IgnoreKeys: []string{"my_run"}}), "ignore_keys: [my_run]")

	folder = model(t, "multi-label", edits{"config.json": t5, "generation_config.json": `{"min_length": 30}`})
	_, err := scaffold.ForModel(t.Context(), folder, scaffold.Options{Kinds: kinds})
	dagtest.ExpectError(t, err, "min_length", "--ignore-generation-config")
	expectIn(t, written(t, folder, scaffold.Options{IgnoreGenerationConfig: true}), "ignore_generation_config: true\n")
}

func TestACrossEncoderThatNamesNoActivationGetsThatOfItsLibrary(t *testing.T) {
	const marked = `{"sentence_transformers": {"version": "4.1.0"}}`
	expectIn(t, written(t, model(t, "multi-label", edits{"config.json": marked}), scaffold.Options{}), "activation: none")
	for settings, want := range map[string]string{
		marked:                           "score: score.output",
		`{"problem_type": "regression"}`: "score: logit.output", // which only transformers saved
	} {
		expectIn(t, written(t, model(t, "xlm-roberta-reranker", edits{"config.json": settings}), scaffold.Options{}), want)
	}
}

func TestTextIsTrimmedAsByTheVersionThatSavedTheModel(t *testing.T) {
	const (
		oldMark = `{"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}`
		newMark = `{"sentence_transformers": {"activation_fn": "torch.nn.modules.linear.Identity", "version": "4.1.0"}}`
	)
	savedBy := func(version string) string { return `{"__version__": {"sentence_transformers": "` + version + `"}}` }
	for _, c := range []struct {
		model   string
		changes edits
		trimmed int
	}{
		{"st6-embedder", edits{prompts: savedBy("5.3.0")}, 1},
		{"st6-embedder", edits{prompts: savedBy("5.4.0.dev0")}, 0},
		{"st6-embedder", edits{prompts: savedBy("10.0.0")}, 0},
		{"st6-embedder", edits{prompts: ""}, 0},
		{"st6-embedder", edits{prompts: "", "modules.json": modules("Transformer", "Pooling")}, 1},
		{"st6-embedder", edits{"modules.json": "", "config.json": `{"architectures": ["RobertaModel"]}`}, 0},
		{"qwen3-embedder", edits{prompts: savedBy("4.1.0")}, 0},
		{"xlm-roberta-reranker", edits{"config.json": oldMark}, 2},
		{"xlm-roberta-reranker", edits{"config.json": newMark}, 0},
	} {
		config := written(t, model(t, c.model, c.changes), scaffold.Options{})
		if got := strings.Count(config, "trim: true"); got != c.trimmed {
			t.Errorf("%v: %d texts are trimmed, want %d", c.changes, got, c.trimmed)
		}
	}
}

func TestPoolingThatNoFileNames(t *testing.T) {
	states := onnxFile(t, `g (int64[n,t] input_ids) => (float[n,t,8] last_hidden_state) `+statesOf("input_ids", "last_hidden_state"))
	madeFrom := func(source string, exported bool) string {
		changes := edits{"modules.json": "", "config.json": fmt.Sprintf(`{"_name_or_path": %q}`, source)}
		if exported {
			changes["model.safetensors"] = ""
			changes["model.onnx"] = states
		}
		return model(t, "prompted", changes)
	}

	source := model(t, "prompted", nil)
	for _, exported := range []bool{false, true} {
		expectIn(t, written(t, madeFrom(source, exported), scaffold.Options{}), "mode: cls", "max_length: 80", "embed_query:")
	}
	plain := model(t, "prompted", edits{"modules.json": ""})
	expectIn(t, written(t, madeFrom(plain, true), scaffold.Options{}), "mode: mean", "name no pooling")

	orphan := madeFrom(filepath.Join(t.TempDir(), "gone"), true)
	_, err := scaffold.ForModel(t.Context(), orphan, scaffold.Options{Kinds: kinds})
	dagtest.ExpectError(t, err, "name no pooling", "--pooling")
	expectIn(t, written(t, orphan, scaffold.Options{Pooling: "max"}), "mode: max")
	_, err = scaffold.ForModel(t.Context(), source, scaffold.Options{Kinds: kinds, Pooling: "max"})
	dagtest.ExpectError(t, err, "--pooling is only for")

	const minilm = "sentence-transformers/all-MiniLM-L6-v2"
	testenv.Hub(t, "hf://"+minilm+"/modules.json")
	expectIn(t, written(t, madeFrom(minilm, true), scaffold.Options{}), "mode: mean", "normalize: true")

	t.Setenv("HF_HUB_CACHE", t.TempDir())
	t.Setenv("HF_HUB_OFFLINE", "1")
	_, err = scaffold.ForModel(t.Context(), madeFrom(minilm, true), scaffold.Options{Kinds: kinds})
	dagtest.ExpectError(t, err, minilm, "--pooling")
}
