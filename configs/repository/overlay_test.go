package repository_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/configs/repository"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	vocabulary = `{"version": "1.0", "pre_tokenizer": {"type": "Whitespace"},
		"padding": {"strategy": "BatchLongest", "direction": "Right", "pad_id": 9, "pad_type_id": 0, "pad_token": "[PAD]"},
		"model": {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "one": 1, "two": 2, "three": 3, "[PAD]": 9}}}`
	// embed gives each token its id as a vector of one.
	embed = `g (int64[N,T] ids, int64[N,T] mask) => (float[N,T,1] states) {
		f = Cast <to = 1> (ids) a = Constant <value_ints = [2]> () states = Unsqueeze(f, a) }`
	tokens = "tokens: {kind: tokenize, tokenizer: tokenizer.json, inputs: {text: TEXT}, outputs: {IDS: input_ids, MASK: attention_mask}}"
	mean   = "mean: {kind: pool, inputs: {last_hidden_state: STATES, attention_mask: MASK}, outputs: {MEAN: embedding}}"
)

// pipeline writes a tokenizer, an ONNX model and a mean. Each tensor starts with some axes, and has a length for its tokens.
func pipeline(t *testing.T, head, axes, length string, bindings ...string) string {
	t.Helper()
	fill := strings.NewReplacer("ROWS", axes, "LENGTH", length).Replace
	return filepath.Join(files{
		"tokenizer.json": vocabulary,
		"tutti.yaml":     "version: 1\nrepository:\n  path: models\n  models:\n    " + strings.Join(bindings, "\n    ") + "\n",
		"models/tokens/config.pbtxt": head + fill(`backend: "python" <input TEXT STRING [ROWS 1]> `+
			`<output IDS INT64 [ROWS LENGTH]> <output MASK INT64 [ROWS LENGTH]>`),
		"models/encoder/config.pbtxt": head + fill("<input ids INT64 [ROWS LENGTH]> <input mask INT64 [ROWS LENGTH]> "+
			"<output states FP32 [ROWS LENGTH, 1]>"),
		"models/encoder/1/model.onnx": graph(t, embed),
		"models/mean/config.pbtxt": head + fill(`backend: "python" <input STATES FP32 [ROWS LENGTH, 1]> `+
			`<input MASK INT64 [ROWS LENGTH]> <output MEAN FP32 [ROWS 1]>`),
		"models/all/config.pbtxt": head + fill("<input text STRING [ROWS 1]> <output mean FP32 [ROWS 1]>") +
			ensemble("tokens TEXT<text IDS>ids MASK>mask", "encoder ids<ids mask<mask states>states",
				"mean STATES<states MASK<mask MEAN>mean"),
		"models/raw/config.pbtxt": head + fill("<input text STRING [ROWS 1]> <output states FP32 [ROWS LENGTH, 1]>") +
			ensemble("tokens TEXT<text IDS>ids MASK>mask", "encoder ids<ids mask<mask states>states"),
		"models/nest/config.pbtxt": head + fill("<input text STRING [ROWS 1]> <output mean FP32 [ROWS 1]>") +
			ensemble("all text<text mean>mean"),
	}.write(t, t.TempDir()), "tutti.yaml")
}

const batches = "max_batch_size: 8 "

func TestReboundModelsKeepTheirShapes(t *testing.T) {
	texts := tensor.New([]string{"one three", "three"}, 2, 1).As(tensor.Bytes)
	for _, c := range []struct {
		head, axes, length string
		fused              bool
		ids                []int64
	}{
		{batches, "", "-1", true, []int64{1, 3, 3, 9}},
		{batches, "", "3", false, []int64{1, 3, 9, 3, 9, 9}},
		{"", "-1,", "-1", false, []int64{1, 3, 3, 9}},
	} {
		config := open(t, pipeline(t, c.head, c.axes, c.length, tokens, mean))
		ids := tensor.New(c.ids, 2, len(c.ids)/2)
		expect(t, config.Model("tokens", ""), texts, ids)
		expect(t, config.Model("raw", ""), texts, tensor.New(ids.Float32s(), 2, len(c.ids)/2, 1))
		expect(t, config.Model("nest", ""), texts, tensor.New([]float32{2, 3}, 2, 1))
		if fused := !config.Model("all", "").Whole(); fused != c.fused {
			t.Errorf("%v: fused is %v", c, fused)
		}
		if rows := config.Model("mean", "").Totals().Rows; rows != 2 && c.head != "" {
			t.Errorf("%v: the last step counts %d rows", c, rows)
		}
		if c.head != "" {
			predict(t, config, "all", `{"text": ["one three", "three"]}`, `{"mean": [2, 3]}`)
		}
		_, err := infer(t, config.Model("nest", ""), tensor.New([]string{"one", "\xff"}, 2, 1).As(tensor.Bytes))
		dagtest.ExpectError(t, err, "row 1", "UTF-8")
		if dag.CodeOf(err) != dag.Invalid {
			t.Errorf("%v: the code is %v", c, dag.CodeOf(err))
		}
	}
}

func TestAStepThatHeedsNoMaskGetsItsPadding(t *testing.T) {
	config := open(t, pipeline(t, batches, "", "-1", tokens,
		"mean: {kind: pool, inputs: {last_hidden_state: STATES}, outputs: {MEAN: embedding}}"))
	expect(t, config.Model("all", ""), tensor.New([]string{"one three", "three"}, 2, 1), tensor.New([]float32{2, 6}, 2, 1))
	dagtest.ExpectError(t, config.Warnings, "tutti.yaml:6: warning", `input "MASK"`)
}

func TestOverlayFaults(t *testing.T) {
	for binding, want := range map[string]string{
		"meen: {kind: pool}":         `unknown model "meen": did you mean "mean"`,
		"mean: {kind: pol}":          `unknown kind "pol"`,
		"mean: {kind: pool, mod: 1}": `unknown key "mod"`,
		"mean: {kind: pool}":         `pool needs an input "last_hidden_state"`,
		"mean: 3":                    "expected a mapping",
		"mean: {kind: pool, inputs: {last_hidden_state: STATE}}":                            `unknown input "STATE"`,
		"mean: {kind: pool, inputs: {last_hidden_state: STATES}}":                           `needs "MEAN": bind it`,
		"mean: {kind: pool, inputs: {last_hidden_state: MASK}, outputs: {MEAN: embedding}}": `a row of "MASK" is int64[3]`,
		strings.Replace(tokens, "inputs", "max_length: 4, inputs", 1):                       "has room for 3 tokens",

		strings.Replace(tokens, "IDS: input_ids", "IDS: offsets", 1): `"IDS" is int64[3], but "offsets" is int64[-1,2]`,
	} {
		_, err := check(t, pipeline(t, batches, "", "3", binding))
		dagtest.ExpectError(t, err, "tutti.yaml:5: ", want)
	}
}

func TestAFilesOwnEnsemblesCallModelsAndStandForThem(t *testing.T) {
	config := open(t, filepath.Join(files{
		"models/twice/1/model.onnx": times(t, 2),
		"models/greet/config.pbtxt": `backend: "jvm" <input NAME STRING [1]> <output TEXT STRING [1]>`,
		"tutti.yaml": `version: 1
default: twice
repository:
  path: models
  models: {greet: {kind: ensemble, ensemble: hello, inputs: {name: NAME}, outputs: {TEXT: text}}}
ensembles:
  hello:
    inputs: {name: string}
    steps: [{name: t, kind: template, template: "Hello {{name}}"}]
    outputs: {text: t.text}
  own:
    inputs: {x: "fp32[2]"}
    steps: [{name: m, kind: ensemble, ensemble: twice}]
    outputs: {y: m.y}
`,
	}.write(t, t.TempDir()), "tutti.yaml"))
	predict(t, config, "", `{"x": [1, 2]}`, `{"y": [2, 4]}`)
	predict(t, config, "own", `{"x": [[1, 2], [3, 4]]}`, `{"y": [[2, 4], [6, 8]]}`)
	predict(t, config, "greet", `{"NAME": ["Ada", "Bo"]}`, `{"TEXT": ["Hello Ada", "Hello Bo"]}`)
}

func TestOthersGoToTriton(t *testing.T) {
	served := files{
		"far/config.pbtxt":  `backend: "python" max_batch_size: 8 <input x FP32 [2]> <output y FP32 [2]> <output s STRING [1]>`,
		"far/1/model.py":    python(t, `return {"y": x + 1, "s": np.array([[b"\xff"]] * len(x), object)}`),
		"flat/config.pbtxt": `backend: "python" <input x FP32 [-1,2]> <output y FP32 [-1,2]>`,
		"flat/1/model.py":   python(t, `return {"y": x[::-1].copy()}`),
	}
	server := testenv.Triton(t, served.write(t, t.TempDir()))
	dir := files{
		"models/far/config.pbtxt":  strings.Replace(served["far/config.pbtxt"], "python", "tensorrt", 1),
		"models/flat/config.pbtxt": strings.Replace(served["flat/config.pbtxt"], "python", "fil", 1),
		"models/near/1/model.onnx": times(t, 2),
		"models/all/config.pbtxt": "max_batch_size: 4 <input a FP32 [2]> <output b FP32 [2]> <output s STRING [1]>" +
			ensemble("near x<a y>c", "far x<c y>d s>s", "flat x<d y>b"),
	}.write(t, t.TempDir())
	bare, err := check(t, filepath.Join(dir, "models"))
	if err != nil {
		t.Fatal(err)
	}
	files{
		"drafted.yaml": repository.Draft(bare.Models(), "models", []string{"grpc://" + server.GRPC}),
		"others.yaml": fmt.Sprintf("version: 1\ntriton: {gpu: {servers: [%q]}}\n"+
			"repository: {path: models, models: {near: {kind: onnx}}, others: {kind: triton, pool: gpu}}",
			"http://"+server.HTTP),
		"idle.yaml":  repository.Draft(bare.Models(), "models", nil),
		"short.yaml": "version: 1\nrepository: models",
	}.write(t, dir)
	draft := repository.Draft(bare.Models(), "models", []string{"grpc://" + server.GRPC})
	if !strings.Contains(draft, "# To leave it on Triton:\n    # near: {kind: triton}\n") {
		t.Errorf("the draft does not say how to leave a model on Triton:\n%s", draft)
	}
	for _, name := range []string{"drafted.yaml", "others.yaml"} {
		got, err := infer(t, open(t, filepath.Join(dir, name)).Model("all", ""), pairs(1, 2, 3, 4))
		if err != nil || !got[0].Equal(pairs(7, 9, 3, 5)) || tensor.Values[string](got[1])[1] != "\xff" {
			t.Errorf("%s: got %v and %v", name, got, err)
		}
	}
	expectIndex(t, open(t, filepath.Join(dir, "idle.yaml")), "all/1! far/1! flat/1! near/1")
	expectIndex(t, open(t, filepath.Join(dir, "short.yaml")), "all/1! far/1! flat/1! near/1")

	server.Kill()
	waiting := open(t, filepath.Join(dir, "others.yaml"))
	expectIndex(t, waiting, "all/1! far/1! flat/1! near/1")
	if len(waiting.Awaited()) != 2 {
		t.Errorf("%d models wait for the server", len(waiting.Awaited()))
	}
	if _, err := check(t, filepath.Join(dir, "others.yaml")); err != nil {
		t.Errorf("a check needs the server: %v", err)
	}
}
