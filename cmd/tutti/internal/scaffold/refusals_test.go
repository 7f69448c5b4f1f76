package scaffold_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/scaffold"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestARefusedFolderIsNamedWithARemedy(t *testing.T) {
	const weights = "model.safetensors"
	const electra = `{"model_type": "electra", "architectures": []}`
	const marian = `{"model_type": "marian", "architectures": ["MarianMTModel"], "is_encoder_decoder": true}`
	const audio = `{"architectures": ["Wav2Vec2Model"], "conv_dim": [512]}`
	for want, changes := range map[string]edits{
		"is an audio model":            {"config.json": audio},
		"/model.onnx":                  {"config.json": audio, "model.onnx": "graph"},
		"is an image model":            {"config.json": `{"architectures": ["CLIPModel"], "vision_config": {}}`},
		"pass --task embed":            {"config.json": `{"architectures": ["GPT2LMHeadModel"]}`},
		"serve this model on Triton":   {"config.json": `{"model_type": "phi3", "architectures": ["Phi3ForCausalLM"]}`},
		"the model's own tensors":      {"config.json": `{"architectures": ["BertForMultipleChoice"]}`},
		"Serve it on Triton":           {"config.json": marian},
		"pass --ignore-keys a,b":       {"config.json": `{"a": 1, "b": 2}`},
		"save_pretrained(folder)":      {weights: "", "pytorch_model.bin": "pickle"},
		"optimum-cli":                  {weights: "", "pytorch_model.bin": "pickle", "config.json": electra},
		"GGUF is not implemented":      {weights: "", "config.json": "", "q4.gguf": "GGUF"},
		"which has safetensors":        {weights: "", "q4.gguf": "GGUF"},
		"/checkpoint-500":              {"config.json": "", "checkpoint-500/config.json": "{}"},
		"/iris.onnx":                   {"config.json": "", "iris.onnx": "graph"},
		"merge_and_unload":             {"adapter_config.json": "{}"},
		"its tokenizer cannot be read": {"config.json": `{"model_type": "electra"}`, "tokenizer.json": ""},
		"tokenizer.json":               {"tokenizer.json": ""},
		"pass --ignore-generation":     {"config.json": t5, "generation_config.json": `{"num_beams": 4}`},
	} {
		t.Run(want, func(t *testing.T) {
			folder := model(t, "multi-label", changes)
			err := refusal(t, folder, scaffold.Options{})
			dagtest.ExpectError(t, err, want)
			if !strings.HasPrefix(err.Error(), folder+": ") || strings.HasPrefix(err.Error(), folder+": "+folder+": ") {
				t.Errorf("the refusal does not start with the model, once: %v", err)
			}
		})
	}
}

func TestWhatIsNoModelIsRefused(t *testing.T) {
	t.Chdir(model(t, "multi-label", edits{"q4.gguf": "GGUF", "iris.pkl": "pickle", "notes": "text", "empty.onnx": " "}))
	for name, want := range map[string]string{
		"model.safetensors":                    "pass its folder, as in --model .",
		"q4.gguf":                              "GGUF is not implemented",
		"iris.pkl":                             "skl2onnx",
		"notes":                                "does not end in .onnx",
		"empty.onnx":                           "ONNX",
		"models/iris.onnx":                     "there is no folder or file",
		"owner/name@v2":                        "write hf://owner/name@v2",
		"hf://gpt2":                            "write hf://OWNER/NAME",
		"hf://owner/name/config.json":          "as in --model hf://owner/name",
		"https://huggingface.co/a/b/tree/v2/c": "write hf://a/b@v2/c",
	} {
		dagtest.ExpectError(t, refusal(t, name, scaffold.Options{}), name, want)
	}
}

func TestAFlagThatDoesNotFitIsRefused(t *testing.T) {
	folder := model(t, "multi-label", nil)
	file := func(name string) string {
		return filepath.Join(testenv.Root(), "e2e", "testdata", "onnx", name+".onnx")
	}
	for want, c := range map[string]struct {
		model   string
		options scaffold.Options
	}{
		`unknown --task "embedd": did you mean "embed"`: {folder, scaffold.Options{Task: "embedd"}},
		`unknown --pooling "average"`:                   {folder, scaffold.Options{Pooling: "average"}},
		"--pooling is only for an embedding model":      {folder, scaffold.Options{Pooling: "mean"}},
		"--task embed is not for":                       {model(t, "sparse-bert", nil), scaffold.Options{Task: "embed"}},
		"--columns is for an .onnx file":                {folder, scaffold.Options{Columns: []string{"a"}}},
		"--task and --pooling are for a text model":     {file("sklearn-forest"), scaffold.Options{Task: "embed"}},
		"has 1 names, and the model takes 4":            {file("sklearn-forest"), scaffold.Options{Columns: []string{"a"}}},
		"each column once":                              {file("sklearn-forest"), scaffold.Options{Columns: []string{"a", "b", "c", "a"}}},
		"takes one list for each row":                   {file("sklearn-table"), scaffold.Options{Columns: []string{"a"}}},
	} {
		dagtest.ExpectError(t, refusal(t, c.model, c.options), want)
	}
}

func TestARowOfALoneFileLeavesOutOnlyAnAxisForRows(t *testing.T) {
	for _, c := range []struct{ graph, row, want string }{
		{`g (float[n,2] x) => (float[n,2] y) { y = Neg (x) }`, `{"x": [1, 2]}`, `{"y": [-1, -2]}`},
		{`g (float[n] x) => (float[n] y) { y = Neg (x) }`, `{"x": 1}`, `{"y": -1}`},
		{`g (float[2,2] x) => (float[2,2] y) { y = Neg (x) }`, `{"x": [[1, 2], [3, 4]]}`, `{"y": [[-1, -2], [-3, -4]]}`},
		{`g (float[t,batch] x) => (float[t,batch] y) { y = Neg (x) }`, `{"x": [[1], [2]]}`, `{"y": [[-1], [-2]]}`},
		{`g (float[n] x) => (float y) { y = ReduceSum <keepdims = 0> (x) }`, `{"x": [1, 2]}`, `{"y": 3}`},
		{`g (float[n] x) => (float[1] y) { y = ReduceSum (x) }`, `{"x": [1, 2]}`, `{"y": 3}`},
		{`g (float[n,2] x, float by = {3}) => (float[n,2] y) { y = Mul (x, by) }`, `{"x": [1, 2]}`, `{"y": [3, 6]}`},
		{`g (float[] _x) => (float[] _y) { _y = Neg (_x) }`, `{"x": [1, 2]}`, `{"y": [-1, -2]}`},
		{`g (int64[n,t] input_ids) => (int64[n,t] y) { y = Neg (input_ids) }`, `{"input_ids": [1, 2]}`, `{"y": [-1, -2]}`},
	} {
		t.Run(c.graph, func(t *testing.T) {
			dagtest.Expect(t, dagtest.Open(t, written(t, testenv.ONNX(t, c.graph), scaffold.Options{}), kinds...), c.row, c.want)
		})
	}
}
