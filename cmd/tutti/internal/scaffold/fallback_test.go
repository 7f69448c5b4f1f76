package scaffold_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/scaffold"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

const exportFile = "onnx/model.onnx"

// exportOf returns the real export of a test model.
func exportOf(t *testing.T, name string) string {
	t.Helper()
	return string(testenv.Read(t, filepath.Join(testenv.Root(), "e2e", "testdata", "models", name, exportFile)))
}

// wordsOfAConfig are what a refusal must not say to a user who has written no config.
var wordsOfAConfig = regexp.MustCompile(`step "|the step|of kind|\w kind |ignore_keys|ignore_generation_config|\w: true`)

// refusal returns why a model is refused, which must speak of what the user asked for.
func refusal(t *testing.T, model string, options scaffold.Options) error {
	t.Helper()
	options.Kinds = kinds
	_, err := scaffold.ForModel(t.Context(), model, options)
	if err == nil {
		t.Fatalf("%s is not refused", model)
	}
	if words := wordsOfAConfig.FindString(err.Error()); words != "" {
		t.Errorf("the refusal says %q: %v", words, err)
	}
	return err
}

func TestWhatIsNotImplementedFallsBackToTheExport(t *testing.T) {
	for note, keys := range map[string]string{
		`(model_type "electra")`:  `{"model_type": "electra"}`,
		"position_embedding_type": `{"position_embedding_type": "relative_key"}`,
		`hidden_act to "mish"`:    `{"hidden_act": "mish"}`,
		"auto_map":                `{"auto_map": {"AutoModel": "own.Model"}}`,
		"--ignore-keys my_key":    `{"my_key": 1}`,
		"MyForSequence":           `{"architectures": ["MyForSequenceClassification"]}`,
	} {
		folder := model(t, "multi-label", edits{"config.json": keys, exportFile: exportOf(t, "albert-classifier")})
		config := strings.ReplaceAll(written(t, folder, scaffold.Options{}), "\n# ", " ")
		expectIn(t, config, "kind: onnx", "own onnx/model.onnx", note)
	}
}

func TestWhatIsImplementedRunsFromSafetensors(t *testing.T) {
	folder := model(t, "multi-label", edits{"config.json": `{"my_key": 1}`, exportFile: "damaged, and not read"})
	expectIn(t, written(t, folder, scaffold.Options{IgnoreKeys: []string{"my_key"}}), "kind: transformer")
}

func TestDamageIsNoReasonToFallBack(t *testing.T) {
	for want, keys := range map[string]string{
		"not a multiple":   `{"num_attention_heads": 3}`,
		"is a JSON string": `{"intermediate_size": "12"}`,
	} {
		folder := model(t, "multi-label", edits{"config.json": keys, exportFile: exportOf(t, "albert-classifier")})
		dagtest.ExpectError(t, refusal(t, folder, scaffold.Options{}), want)
	}

	whole := exportOf(t, "albert-classifier")
	folder := model(t, "albert-classifier", edits{exportFile: whole[:len(whole)/2], "model.onnx": whole})
	dagtest.ExpectError(t, refusal(t, folder, scaffold.Options{}), exportFile)
}

func TestAnExportThatIsNotTheModelDoesNotStandIn(t *testing.T) {
	const inputs = "g (int64[n,t] input_ids, int64[n,t] attention_mask"
	const states = ") => (float[n,t,8] last_hidden_state) "
	body := statesOf("input_ids", "last_hidden_state")
	quantized := statesOf("input_ids", "last_hidden_state", "q, scale, zero = DynamicQuantizeLinear (real)")
	eightTags := `{"id2label": null, "num_labels": 8}`
	for _, c := range []struct{ model, keys, export, want string }{
		{"albert-classifier", "{}", exportOf(t, "electra-embedder"), `gives "last_hidden_state"`},
		{"albert-classifier", "{}", exportOf(t, "electra-reranker"), `gives "logits" (fp32[1])`},
		{"albert-classifier", "{}", exportOf(t, "electra-ner"), `gives "logits" (fp32[-1,3])`},
		{"electra-ner", eightTags, exportOf(t, "electra-embedder"), `gives "last_hidden_state"`},
		{"electra-embedder", "{}", exportOf(t, "electra-ner"), `gives "logits"`},
		{"mobilebert-qa", "{}", exportOf(t, "electra-reranker"), "start_logits and end_logits"},
		{"gpt2-embedder", "{}", onnxFile(t, inputs+", float[n,2,p,4] past_key_values_0"+states+body), "exported for generation"},
		{"gpt2-embedder", "{}", onnxFile(t, "g (int64[n,16] input_ids"+states+body), "exactly 16 tokens"},
		{"gpt2-embedder", "{}", onnxFile(t, inputs+states+quantized), "it is quantized"},
	} {
		folder := model(t, c.model, edits{"config.json": c.keys, exportFile: c.export})
		dagtest.ExpectError(t, refusal(t, folder, scaffold.Options{}), "is not implemented", c.want, "optimum-cli export onnx")
	}
}

func TestOnlyTheUserChoosesAVariant(t *testing.T) {
	const variant = "onnx/model_quantized.onnx"
	folder := model(t, "albert-classifier", edits{exportFile: "", variant: exportOf(t, "albert-classifier")})
	dagtest.ExpectError(t, refusal(t, folder, scaffold.Options{}), "--model "+folder+"/"+variant)
	expectIn(t, written(t, folder+"/"+variant, scaffold.Options{}), variant, "[sad, calm, glad]")
}

func TestAnExportNeedsItsExternalWeights(t *testing.T) {
	const moveWeights = `import onnx, sys
onnx.save(onnx.load(sys.argv[1]), sys.argv[1], save_as_external_data=True, location="model.onnx_data", size_threshold=256)`
	folder := model(t, "albert-classifier", nil)
	const row = `{"text": "It has a plot."}`
	want, err := dagtest.Ask(t, dagtest.Open(t, written(t, folder, scaffold.Options{}), kinds...), row)
	if err != nil {
		t.Fatal(err)
	}
	testenv.Python(t, nil, "-c", moveWeights, filepath.Join(folder, exportFile))
	dagtest.Expect(t, dagtest.Open(t, written(t, folder, scaffold.Options{}), kinds...), row, want)

	if err := os.Remove(filepath.Join(folder, exportFile+"_data")); err != nil {
		t.Fatal(err)
	}
	dagtest.ExpectError(t, refusal(t, folder, scaffold.Options{}), "model.onnx_data")
}

func TestPaddingIsKeptFromAFamilyThatMayReadIt(t *testing.T) {
	for name, isAlone := range map[string]bool{"mobilebert-qa": true, "gpt2-embedder": true, "electra-ner": false} {
		if config := written(t, model(t, name, nil), scaffold.Options{}); strings.Contains(config, "batch: false") != isAlone {
			t.Errorf("%s:\n%s", name, config)
		}
	}
}

func TestAnUnreachableHubIsNoReasonToFallBack(t *testing.T) {
	const commit = "0123456789012345678901234567890123456789"
	cache := t.TempDir()
	t.Setenv("HF_HUB_CACHE", cache)
	t.Setenv("HF_HUB_OFFLINE", "1")
	// The cache has the export and knows nothing of the safetensors.
	repository := filepath.Join(cache, "models--owner--name")
	cached := model(t, "multi-label", edits{"model.safetensors": "", exportFile: exportOf(t, "albert-classifier")})
	err := os.CopyFS(filepath.Join(repository, "snapshots", commit), os.DirFS(cached))
	for _, absent := range []string{"modules.json", "adapter_config.json"} {
		err = errors.Join(err, edit(filepath.Join(repository, ".no_exist", commit, absent), []byte(" ")))
	}
	if err != nil {
		t.Fatal(err)
	}
	dagtest.ExpectError(t, refusal(t, "hf://owner/name@"+commit, scaffold.Options{}), "model.safetensors", "cannot be reached")
}

func TestATextIsPaddedForAnExportOfOneLength(t *testing.T) {
	const graph = `g (int64[1,6] input_ids, int64[1,6] attention_mask) => (float[1,6,8] last_hidden_state) `
	folder := exported(t, "st6-embedder", graph+statesOf("input_ids", "last_hidden_state"), nil)
	// The text has the ids 0, 3 and 2, and the padding has the id 1.
	want := strings.Repeat(fmt.Sprint(",", 5.0/3), 8)[1:]
	got, err := dagtest.Ask(t, dagtest.Open(t, written(t, folder, scaffold.Options{}), kinds...), `{"text": "<unk>"}`)
	if err != nil || !dagtest.Similar(got, `{"embedding": [`+want+`]}`, 1e-6) {
		t.Errorf("got %s and the error %v", got, err)
	}
}

func TestAnExportCommandCanBePasted(t *testing.T) {
	t.Chdir(t.TempDir())
	const folder = `-it's a "$model"`
	if err := os.Rename(model(t, "electra-ner", edits{exportFile: ""}), folder); err != nil {
		t.Fatal(err)
	}
	for task, want := range map[string]string{"": "token-classification", "embed": "feature-extraction"} {
		_, commands, _ := strings.Cut(refusal(t, folder, scaffold.Options{Task: task}).Error(), "\n")
		// The shell prints each word that a program would get.
		const programs = `for name in pip optimum-cli tutti; do alias $name="printf '<%s>'"; done` + "\n"
		words, err := exec.CommandContext(t.Context(), "sh", "-c", programs+commands).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, words)
		}
		export := fmt.Sprintf("<--model><./%s><--task><%s><--library-name><transformers><./%[1]s/onnx>", folder, want)
		expectIn(t, string(words), export+"<config><--model><./"+folder+">")
		if strings.HasSuffix(string(words), "<--task><embed>") != (task == "embed") {
			t.Errorf("with the task %q: %s", task, words)
		}
	}
}

func TestEachModelGetsAnExporterThatCanLoadIt(t *testing.T) {
	for want, keys := range map[string]string{
		"AutoModelForSequenceClassification.from": `{"model_type": "gpt_neox", "architectures": ["GPTNeoXForSequenceClassification"]}`,
		"AutoModelForTextEncoding":                `{"model_type": "t5", "architectures": ["T5EncoderModel"]}`,
		"trust_remote_code=True":                  `{"auto_map": {"AutoModel": "own.Model"}}`,
		"with the code that defines it":           `{"architectures": ["MyForSequenceClassification"]}`,
		"from which this one was quantized":       `{"quantization_config": {"bits": 4}}`,
	} {
		err := refusal(t, model(t, "multi-label", edits{"config.json": keys}), scaffold.Options{})
		dagtest.ExpectError(t, err, want)
		if strings.Contains(err.Error(), "optimum") {
			t.Errorf("optimum would export another model: %v", err)
		}
	}
}
