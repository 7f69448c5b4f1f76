package scaffold_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/scaffold"
	"github.com/tutti-gateway/tutti/dag/dagtest"
)

const (
	chatTemplate = "chat_template.jinja"
	denseFile    = "4_Dense/config.json" // of st6-dense
)

func TestModulesThatAreNotFollowedAreRefusedByName(t *testing.T) {
	const (
		router  = "2_Router/router_config.json"
		outside = `{"structure": {"a": ["../.."]}, "types": {"../..": "sentence_transformers.Dense"}, "parameters": {}}`
	)
	for _, c := range []struct {
		model   string
		changes edits
		want    string
	}{
		{"st6-dense", edits{denseFile: `{"activation_function": "torch.nn.modules.activation.PReLU"}`}, "PReLU"},
		{"st6-dense", edits{denseFile: `{"activation_function": "mine.Tanh"}`}, "mine.Tanh"},
		{"st6-dense", edits{denseFile: `{"module_input_name": "token_embeddings"}`}, "module_input_name"},
		{"st6-dense", edits{denseFile: `{"module_output_name": "aside"}`}, "aside"},
		{"st6-dense", edits{denseFile: `{"scale": 2}`}, `"scale"`},
		{"st6-dense", edits{denseFile: `{"in_features": 9}`}, "fp32[8]"},
		{"st6-dense", edits{denseFile: `{"out_features": 9}`}, "the modules before it give 9"},
		{"st6-dense", edits{denseFile: `{"out_features": 0}`}, "expected 1 to"},
		{"st6-dense", edits{denseFile: ""}, denseFile + " is missing"},
		{"st6-dense", edits{"4_Dense/model.safetensors": "", "4_Dense/pytorch_model.bin": "x"}, "4_Dense/pytorch_model.bin"},
		{"st6-embedder", edits{"modules.json": modules("Transformer", "WeightedLayerPooling", "Pooling")}, "WeightedLayerPooling"},
		{"st6-embedder", edits{"modules.json": modules("Transformer", "Pooling", "Pooling")}, "it takes token_embeddings"},
		{"st6-embedder", edits{"modules.json": `[{"type": "mine.Transformer"}]`}, "mine.Transformer"},
		{"st6-embedder", edits{prompts: `{"model_type": "CrossEncoder"}`}, "expected scores"},
		{"st6-two-heads", edits{router: `{"parameters": {"route_mappings": {"('query', None)": "document"}}}`}, "route_mappings"},
		{"st6-two-heads", edits{router: `{"structure": {}}`}, "routes"},
		{"st6-two-heads", edits{router: outside}, "outside the model's folder"},
		{"st6-yes-or-no", edits{"1_LogitScore/config.json": `{"true_token_id": 100000}`}, "100000"},
		{"st6-yes-or-no", edits{"modules.json": modules("Transformer")}, "causal_logits"},
		{"st6-yes-or-no", edits{encoderFile: `{"processing_kwargs": {"chat_template": {"restore_suffix": false}}}`}, "restore_suffix"},
		{"st6-yes-or-no", edits{encoderFile: `{"max_seq_length": 9}`}, "no room"},
		{"st6-yes-or-no", edits{chatTemplate: ""}, "no chat template"},
		{"st6-yes-or-no", edits{chatTemplate: "A {{ messages[-1].content | lower }}{{ messages[-2].content }}"}, "depends on the text"},
		{"llama-chat", edits{chatTemplate: `A\{{ messages[0].content }}`}, "backslash"},
		{"llama-chat", edits{chatTemplate: "A {{ strftime_now('%Y') }}"}, "pass --pooling"},
	} {
		t.Run(c.want, func(t *testing.T) {
			_, err := scaffold.ForModel(t.Context(), model(t, c.model, c.changes), scaffold.Options{Kinds: kinds})
			dagtest.ExpectError(t, err, c.want)
		})
	}
}

func TestAHandWrittenStepDropsNoModules(t *testing.T) {
	for _, c := range []struct {
		model   string
		changes edits
		want    string
	}{
		{"st6-dense", nil, "a Dense module"},
		{"st6-two-heads", nil, "a Router module"},
		{"st6-yes-or-no", nil, "a LogitScore module"},
		{"flagged-poolings", nil, "several pooling modes"},
		{"prompted", edits{pooling: `{"include_prompt": false}`}, "include_prompt"},
		{"prompted", edits{prompts: `{"truncate_dim": 4}`}, "truncate_dim"},
		{"st6-chat-embedder", edits{pooling: `{"include_prompt": true}`}, "chat template"},
	} {
		text := fmt.Sprintf(`{version: 1, ensembles: {main: {inputs: {input_ids: "int64[-1]", attention_mask: "int64[-1]"},
			outputs: {states: m.last_hidden_state}, steps: [{name: m, kind: transformer, model: %q}]}}}`, model(t, c.model, c.changes))
		_, err := dagtest.Load(t, text, kinds...)
		dagtest.ExpectError(t, err, c.want, "tutti config --model", "set this step's head")
	}
}

func TestPromptsWithLikeNamesGetTheirOwnEnsembles(t *testing.T) {
	config := written(t, model(t, "st6-embedder", edits{prompts: `{"prompts": {"a b": "1", "a/b": "2", "é:": "3"}}`}), scaffold.Options{})
	expectIn(t, config, "embed_a_b:", "embed_a_b_:", "embed_é_")
}

func TestARouterWithNoDefaultHasOnlyItsRoutes(t *testing.T) {
	changes := edits{"2_Router/router_config.json": `{"parameters": {"allow_empty_key": false}}`}
	config := written(t, model(t, "st6-two-heads", changes), scaffold.Options{})
	expectIn(t, config, "default: embed_query\n", "embed_document:")
	if strings.Contains(config, " embed:") {
		t.Errorf("there is an ensemble for no route:\n%s", config)
	}
}

func TestWhatALanguageModelIsTakenFor(t *testing.T) {
	const (
		reranker = "<Instruct>: Given a web search query"
		inChat   = `template: "<|im_start|>user\n{{text}}<|im_end|>\n"`
		plain    = "steps:\n      - name: tokens"
	)
	card := func(task string) edits {
		return edits{"README.md": "---\ntags:\n- a\npipeline_tag: " + task + "\n---\n"}
	}
	for _, c := range []struct {
		changes edits
		options scaffold.Options
		want    []string
	}{
		{nil, scaffold.Options{}, []string{inChat, "mode: last", "--task rerank"}},
		{card("text-generation"), scaffold.Options{}, []string{inChat}},
		{card("text-ranking"), scaffold.Options{}, []string{reranker, "head: next_token"}},
		{card("text-ranking"), scaffold.Options{Task: "embed"}, []string{inChat}},
		{edits{chatTemplate: ""}, scaffold.Options{Task: "rerank"}, []string{reranker}},
		{nil, scaffold.Options{Pooling: "last"}, []string{plain, "not in the tokenizer's chat template"}},
		{edits{"config.json": `{"is_causal": false}`}, scaffold.Options{}, []string{"mode: mean"}},
		{edits{chatTemplate: "", "tokenizer_config.json": `{"chat_template": "Say {{ messages[0].content }}"}`},
			scaffold.Options{}, []string{`"Say {{text}}"`}},
	} {
		expectIn(t, written(t, model(t, "qwen3-original", c.changes), c.options), c.want...)
	}

	named := filepath.Join(t.TempDir(), "Qwen3-Reranker")
	if err := os.Rename(model(t, "qwen3-original", nil), named); err != nil {
		t.Fatal(err)
	}
	expectIn(t, written(t, named, scaffold.Options{}), reranker)
	expectIn(t, written(t, model(t, "st6-dense-reranker", nil), scaffold.Options{Task: "embed"}), " embed:", "mode: mean")
}

func TestTaskRerankRefusesWhatGivesNoScore(t *testing.T) {
	const qwen2 = `{"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"], "attention_bias": null}`
	const talk = "A {% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}"
	for want, folder := range map[string]string{
		"saved as an embedding model":     model(t, "qwen3-embedder", nil),
		"not from an export":              model(t, "st6-yes-or-no", edits{"config.json": `{"model_type": "gemma2"}`}),
		"with 3 labels":                   model(t, "qwen3-classifier", nil),
		"write the prompt from the model": model(t, "qwen3-original", edits{chatTemplate: talk, "config.json": qwen2}),
	} {
		_, err := scaffold.ForModel(t.Context(), folder, scaffold.Options{Kinds: kinds, Task: "rerank"})
		dagtest.ExpectError(t, err, want)
	}
}
