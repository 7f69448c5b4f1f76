package scaffold_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tutti-gateway/tutti/backends/generate"
	modulekind "github.com/tutti-gateway/tutti/backends/modules"
	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/backends/transformer"
	"github.com/tutti-gateway/tutti/backends/triton"
	"github.com/tutti-gateway/tutti/cmd/tutti/internal/scaffold"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
	"github.com/tutti-gateway/tutti/postprocess/arrays"
	"github.com/tutti-gateway/tutti/postprocess/classify"
	"github.com/tutti-gateway/tutti/postprocess/pool"
	"github.com/tutti-gateway/tutti/postprocess/spans"
	"github.com/tutti-gateway/tutti/preprocess/images"
	"github.com/tutti-gateway/tutti/preprocess/text"
	"github.com/tutti-gateway/tutti/preprocess/tokenize"
)

// The tests in e2e run the configs, and compare their answers with Python's.

var (
	rt    = onnx.NewRuntime(1, nil)
	kinds = []dag.Kind{
		text.TemplateKind, text.CleanKind, tokenize.Kind, tokenize.WindowsKind, onnx.Kind(rt), transformer.Kind(rt),
		pool.Kind, classify.Kind, spans.EntitiesKind, spans.AnswerKind, dag.EnsembleKind,
		arrays.ReshapeKind, arrays.CastKind, arrays.ExprKind, arrays.SliceKind, arrays.ConcatKind, modulekind.Kind(rt),
		images.DecodeKind, images.ResizeKind, images.CropKind, images.NormalizeKind,
		generate.Kind(rt), tokenize.DetokenizeKind, triton.Kind(onnx.Kind(rt)),
	}
)

// edits change a model's files: an object's keys are set, "" removes the file, and anything else replaces it.
type edits map[string]string

func model(t *testing.T, name string, changes edits) string {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "model")
	if err := os.CopyFS(folder, os.DirFS(filepath.Join(testenv.Root(), "e2e", "testdata", "models", name))); err != nil {
		t.Fatal(err)
	}
	for file, content := range changes {
		if err := edit(filepath.Join(folder, file), []byte(content)); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func edit(path string, content []byte) error {
	if len(content) == 0 {
		return os.Remove(path)
	}
	if old, err := os.ReadFile(path); err == nil && content[0] == '{' {
		var keys map[string]json.RawMessage
		if err := errors.Join(json.Unmarshal(old, &keys), json.Unmarshal(content, &keys)); err != nil {
			return err
		}
		content, _ = json.Marshal(keys)
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600))
}

func modules(types ...string) string {
	var list []map[string]string
	for _, name := range types {
		list = append(list,
			map[string]string{"type": "sentence_transformers.models." + name, "path": map[string]string{"Pooling": "1_Pooling"}[name]})
	}
	content, _ := json.Marshal(list)
	return string(content)
}

// t5 replaces a config.json, since it does not start with a brace.
const t5 = ` {"model_type": "t5", "architectures": ["T5ForConditionalGeneration"]}`

const prompts, pooling = "config_sentence_transformers.json", "1_Pooling/config.json"

func TestSettingsComeFromTheModelsFiles(t *testing.T) {
	const exported = `export (int64[batch,tokens] input_ids, int64[batch,tokens] attention_mask) => (float[batch,tokens,1] token_embeddings)
		<int64[1] last = {2}> { ids = Cast <to = 1> (input_ids)  token_embeddings = Unsqueeze (ids, last) }`
	onnxFile, err := os.ReadFile(testenv.ONNX(t, exported))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		model   string
		changes edits
		want    []string
	}{
		{"prompted", edits{"modules.json": modules("Transformer", "Pooling", "Normalize"), pooling: `{"pooling_mode": "lasttoken"}`},
			[]string{"mode: last\n", "normalize: true"}},
		{"prompted", edits{"modules.json": "", "tokenizer_config.json": `{"model_max_length": 1e30}`},
			[]string{"name no pooling", "mode: mean", "normalize: false", "max_length: 96"}},
		{"prompted", edits{prompts: `{"default_prompt_name": null, "prompts": {"query": "q: ", "document": ""}}`},
			[]string{"default: embed\n", "embed_query:", `" + text`, "ensemble: embed\n"}},
		{"prompted", edits{"config.json": `{"architectures": ["RobertaForSequenceClassification"]}`}, []string{"head: embedding"}},
		{"prompted", edits{"model.safetensors": "", "model.onnx": string(onnxFile), "config.json": `{"model_type": "modernbert"}`},
			[]string{"kind: onnx", "/model.onnx", "last_hidden_state: model.token_embeddings"}},
		{"multi-label", edits{"config.json": `{"problem_type": null}`,
			"tokenizer_config.json": `{"model_max_length": 20, "truncation_side": "left"}`},
			[]string{"activation: softmax", "max_length: 20", "keep: end"}},
		{"multi-label",
			edits{"config.json": `{"problem_type": "regression", "sentence_transformers": {}, "id2label": null, "num_labels": 3}`},
			[]string{"activation: none", "{query: string, text: string}", "[LABEL_0, LABEL_1, LABEL_2]"}},
		{"multi-label", edits{"config.json": t5, "tokenizer_config.json": `{"model_max_length": 1e30}`},
			[]string{"max_length: 512", "kind: generate", "max_new_tokens: 256", "kind: detokenize", "text: answer.text"}},
		{"multi-label", edits{"config.json": t5, "tokenizer_config.json": `{"model_max_length": 2048}`},
			[]string{"max_length: 2048", "max_input_tokens: 2048"}},
		{"xlm-roberta-reranker", nil, []string{"taken for a cross-encoder"}},
	} {
		config, err := scaffold.ForModel(t.Context(), model(t, c.model, c.changes), scaffold.Options{Kinds: kinds})
		if err != nil {
			t.Errorf("%v: %v", c.want, err)
			continue
		}
		for _, want := range c.want {
			if !strings.Contains(string(config.YAML()), want) {
				t.Errorf("%q is not in:\n%s", want, config.YAML())
			}
		}
	}
}

func TestWhatCannotBeReproducedIsRefused(t *testing.T) {
	for want, changes := range map[string]edits{
		`"sentence_transformers.models.Dense"`:          {"modules.json": modules("Transformer", "Pooling", "Dense")},
		`"sentence_transformers.models.WordEmbeddings"`: {"modules.json": modules("WordEmbeddings")},
		"outside the model's folder": {
			"modules.json": `[{"type": "sentence_transformers.models.Transformer", "path": ".."}]`,
		},
		`"median"`:                         {pooling: `{"pooling_mode": ["mean", "median"]}`},
		"include_prompt":                   {pooling: `{"include_prompt": "no"}`},
		"1_Pooling/config.json is missing": {pooling: ""},
		"no such prompt":                   {prompts: `{"default_prompt_name": "other"}`},
		"truncate_dim":                     {prompts: `{"truncate_dim": -4}`},
		"tokenizer_args":                   {"sentence_bert_config.json": `{"tokenizer_args": {"add_prefix_space": true}}`},
		`(model_type "bart") is not implemented`: {
			"config.json":  `{"model_type": "bart", "is_encoder_decoder": true}`,
			"modules.json": "",
		},
		`"T5Model" does not generate text`: {
			"config.json":  ` {"model_type": "t5", "architectures": ["T5Model"], "is_encoder_decoder": true}`,
			"modules.json": "",
		},
		`"ViTModel" is an image model`:                {"config.json": `{"architectures": ["ViTModel"], "vocab_size": null}`},
		`"GPT2LMHeadModel" is not an embedding model`: {"config.json": `{"architectures": ["GPT2LMHeadModel"]}`, "modules.json": ""},
		`(model_type "deberta") is not implemented`:   {"config.json": `{"model_type": "deberta"}`},
		"neither model.safetensors nor model.onnx":    {"model.safetensors": ""},
		"found no config.json":                        {"config.json": ""},
		"config.json: invalid character":              {"config.json": "<html>"},
	} {
		t.Run(want, func(t *testing.T) {
			_, err := scaffold.ForModel(t.Context(), model(t, "prompted", changes), scaffold.Options{Kinds: kinds})
			dagtest.ExpectError(t, err, want)
		})
	}
}

func TestALocalPathResolvesFromTheConfig(t *testing.T) {
	folder, err := filepath.EvalSymlinks(model(t, "multi-label", nil))
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(filepath.Dir(folder))
	if err := errors.Join(os.MkdirAll("a/b", 0o700), os.Symlink("a/b", "link")); err != nil {
		t.Fatal(err)
	}
	for dir, want := range map[string]string{".": "./model", "a/b": "../../model", "model": "./.", "link": folder, "": folder} {
		config, err := scaffold.ForModel(t.Context(), "model/", scaffold.Options{Kinds: kinds, Dir: dir})
		if err != nil || !strings.Contains(string(config.JSON()), `"model": "`+want+`"`) {
			t.Errorf("from %q the model is not %s: %v", dir, want, err)
		}
	}
}

func TestAnyLabelIsReadBackAsItWas(t *testing.T) {
	folder := model(t, "multi-label", nil)
	fragments := rapid.SampledFrom([]string{"$", "{", "}", "${A}", "no", "1", "~", " ", "#",
		":", `"`, `\`, "\n", "\x00", "\x7f", "\u0085", "\uFEFF", "é", "🙂", "fp32[1,2]"})
	rapid.Check(t, func(t *rapid.T) {
		want := []string{strings.Join(rapid.SliceOfN(fragments, 0, 5).Draw(t, "label"), ""), "b"}
		keys, _ := json.Marshal(map[string]any{"id2label": map[int]string{0: want[0], 1: want[1]}})
		if err := edit(filepath.Join(folder, "config.json"), keys); err != nil {
			t.Fatal(err)
		}
		config, err := scaffold.ForModel(t.Context(), folder, scaffold.Options{Kinds: kinds})
		if err != nil {
			t.Fatal(err)
		}
		for isJSON, file := range map[bool][]byte{true: config.JSON(), false: config.YAML()} {
			reader := document.Reader{Report: func(_ int, fault string) { t.Fatalf("%s in:\n%s", fault, file) }}
			var got []string
			labels := reader.Parse(file, isJSON).Get("ensembles").Get("classify").Get("steps").Items[2].Get("labels")
			if err := json.Unmarshal(labels.JSON(), &got); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("read %q, want %q: %v", got, want, err)
			}
		}
	})
}

func TestSkeletonHasEveryKeyAtItsDefault(t *testing.T) {
	for _, kind := range kinds {
		config, err := scaffold.Skeleton(t.Context(), []string{kind.Name, " " + kind.Name}, kinds)
		if err != nil {
			t.Fatal(err)
		}
		for isJSON, file := range map[bool][]byte{true: config.JSON(), false: config.YAML()} {
			reader := document.Reader{Report: func(_ int, fault string) { t.Errorf("%s in:\n%s", fault, file) }}
			step := reader.Parse(file, isJSON).Get("ensembles").Get("main").Get("steps").Items[1]
			if name := step.Get("name").Text; name != kind.Name+"_2" {
				t.Errorf("the second step is named %s", name)
			}
			for _, field := range document.Fields(kind.New()) {
				node := step.Get(field.Key)
				read := reflect.New(field.Value.Type())
				switch {
				case node == nil || field.Required != strings.HasPrefix(node.Text, "REQUIRED"):
					t.Errorf("%s: %s is %v", kind.Name, field.Key, node)
				case field.Required:
				case node.Kind != document.Null && !reader.DecodeValue(node, "", read.Interface()),
					!reflect.DeepEqual(read.Elem().Interface(), field.Value.Interface()):
					t.Errorf("%s: %s is %v, and its default is %v", kind.Name, field.Key, read.Elem(), field.Value)
				}
			}
		}
	}
}

func TestSkeletonShowsAPool(t *testing.T) {
	config, err := scaffold.Skeleton(t.Context(), []string{"tokenize", "triton"}, kinds)
	if err != nil {
		t.Fatal(err)
	}
	for isJSON, file := range map[bool][]byte{true: config.JSON(), false: config.YAML()} {
		reader := document.Reader{Report: func(_ int, fault string) { t.Errorf("%s in:\n%s", fault, file) }}
		servers := reader.Parse(file, isJSON).Get("triton").Get("main").Get("servers")
		if servers == nil || !strings.HasPrefix(servers.Text, "REQUIRED") {
			t.Errorf("there are no servers to fill in:\n%s", file)
		}
	}
}

func TestASkeletonGeneratesOnceItIsFilledIn(t *testing.T) {
	const flan = "hf://google/flan-t5-small"
	testenv.Hub(t, flan+"/config.json")
	config, err := scaffold.Skeleton(t.Context(), []string{"tokenize", "generate", "detokenize"}, kinds)
	if err != nil {
		t.Fatal(err)
	}
	text := strings.NewReplacer("REQUIRED: a string", flan, "REQUIRED: detokenize.OUTPUT", "detokenize.text").Replace(string(config.YAML()))
	dagtest.Expect(t, dagtest.Open(t, text, kinds...),
		`{"text": "Answer the question. What colour is a ripe banana?"}`, `{"result": "yellow"}`)
}
