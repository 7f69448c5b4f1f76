package engine_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/backends/transformer"
	"github.com/tutti-gateway/tutti/configs/tuttifile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/postprocess/pool"
	"github.com/tutti-gateway/tutti/preprocess/tokenize"
)

var modes = []string{"mean", "cls", "max", "last"}

// letters is a tokenizer with no special tokens, whose ids any of the tiny models takes.
const letters = `{"version": "1.0", "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": {"type": "WordPiece", "unk_token": "?",
	"continuing_subword_prefix": "##", "max_input_chars_per_word": 9, "vocab": {"[PAD]": 0, "?": 1, "a": 2, "b": 3, "c": 4}}}`

// The rows are padded to share a batch.
const texts = `{"text": ["a b c a b c a b c a", "c c b a c c b a b", "b a a c b a a c b b", "b"]}`

func pooled(t *testing.T, rt *onnx.Runtime, tokenizer, model, mode, more string) *dag.Plan {
	t.Helper()
	return dagtest.Open(t, fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {text: string}, outputs: {y: p.embedding}, %s
		steps: [{name: t, kind: tokenize, tokenizer: %q}, {name: m, %s}, {name: p, kind: pool, mode: %s}]}}}`,
		more, tokenizer, model, mode),
		onnx.Kind(rt), transformer.Kind(rt), tokenize.Kind, pool.Kind)
}

func summary(plan *dag.Plan) string {
	steps, _ := plan.Describe()
	return steps[1].Outputs[0].Summary
}

// expectSameWhenPooled compares a model that pools with one that cannot, since its states are exposed.
func expectSameWhenPooled(t *testing.T, rt *onnx.Runtime, tokenizer, model, mode string) *dag.Plan {
	t.Helper()
	whole := pooled(t, rt, tokenizer, model, mode, "expose: true,")
	short := pooled(t, rt, tokenizer, model, mode, "")
	if summary(whole) != "" || summary(short) != mode {
		t.Errorf("the models pool by %q and %q, want only the second, by %s", summary(whole), summary(short), mode)
	}
	want, err := dagtest.Ask(t, whole, texts)
	if err != nil {
		t.Fatal(err)
	}
	dagtest.Expect(t, short, texts, want)
	return short
}

// states gives NaN for padding.
func states(t *testing.T, opset int, element string) string {
	return fmt.Sprintf("kind: onnx, model: %q", testenv.ONNX(t, fmt.Sprintf(`<ir_version: 9, opset_import: ["": %d]>
		g (int64[batch,T] input_ids, int64[batch,T] attention_mask) => (%s[batch,T,2] last_hidden_state)
		<float[5,2] table = {0,0, 1,1, -2,3, -5,-7, -1,2}, float[5,2] by = {0,0, 1,1, 1,1, 1,1, 1,1}>
		{ a = Gather(table, input_ids)  b = Gather(by, input_ids)  c = Div(a, b)  last_hidden_state = Cast<to=%d>(c) }`,
		opset, element, map[string]int{"float": 1, "float16": 10}[element])))
}

func TestAModelPoolsAsThePoolStepDoes(t *testing.T) {
	rt := onnx.NewRuntime(1, nil)
	tokenizer := testenv.File(t, "tokenizer.json", letters)
	tiny := func(name string) string {
		return fmt.Sprintf("kind: transformer, model: %q", filepath.Join(testenv.Root(), "backends", "transformer", "testdata", name))
	}
	for name, model := range map[string]string{
		"opset 11": states(t, 11, "float"), "opset 13": states(t, 13, "float"), "fp16": states(t, 18, "float16"),
		"bert": tiny("bert-embedding"), "mpnet": tiny("mpnet-embedding"), "int8": tiny("bert-embedding") + ", precision: int8",
	} {
		for _, mode := range modes {
			t.Run(name+", "+mode, func(t *testing.T) {
				_, err := dagtest.Ask(t, expectSameWhenPooled(t, rt, tokenizer, model, mode), `{"text": ""}`)
				dagtest.ExpectError(t, err, "no tokens")
				if dag.CodeOf(err) != dag.Invalid {
					t.Errorf("an empty text gets %v", dag.CodeOf(err))
				}
			})
		}
	}
}

func TestPoolingWithPaddingConditionsAndEmptyTexts(t *testing.T) {
	rt := onnx.NewRuntime(1, nil)
	tokenizer := testenv.File(t, "tokenizer.json", letters)
	bert := fmt.Sprintf("kind: transformer, model: %q",
		filepath.Join(testenv.Root(), "backends", "transformer", "testdata", "bert-embedding"))
	rows := `{"text": ["c", ` + strings.Repeat(`"a b", "b c", `, 15) + `"", "c a"]}` // enough for the empty one to share a batch
	for _, model := range []string{states(t, 13, "float"), bert} {
		for _, mode := range modes {
			for _, keys := range [][3]string{{}, {"pad_to: 5,"}, {1: `when: 'text != "c"',`}, {2: `when: 'text != "b c"',`}} {
				open := func(expose bool, onError string) *dag.Plan {
					return dagtest.Open(t, fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {text: string}, outputs: {y: p.embedding},
						expose: %t,
						steps: [{name: t, %s kind: tokenize, tokenizer: %q}, {name: m, on_error: %s, %s %s},
						{name: p, on_error: %[4]s, %[7]s kind: pool, mode: %s}]}}}`,
						expose, keys[0], tokenizer, onError, keys[1], model, keys[2], mode),
						onnx.Kind(rt), transformer.Kind(rt), tokenize.Kind, pool.Kind)
				}
				vectors := func(plan *dag.Plan) string {
					reply, err := dagtest.Ask(t, plan, rows)
					if err != nil {
						t.Fatal(err)
					}
					reply, _, _ = strings.Cut(strings.TrimSuffix(strings.TrimSpace(reply), "}"), `,"_rows"`)
					return reply + "}"
				}
				short := open(false, "skip")
				if want, got := vectors(open(true, "skip")), vectors(short); summary(short) != mode || !dagtest.Similar(got, want, 1e-5) {
					t.Errorf("%s, %q: got %s, want %s", mode, keys, got, want)
				}
				_, err := dagtest.Ask(t, open(false, "fail"), rows)
				dagtest.ExpectError(t, err, "row 31", "no tokens")
			}
		}
	}
}

func TestAnExportedTransformerPools(t *testing.T) {
	const miniLM = "hf://Xenova/all-MiniLM-L6-v2/"
	rt := onnx.NewRuntime(1, nil)
	model := fmt.Sprintf("kind: onnx, model: %q", testenv.Hub(t, miniLM+"onnx/model.onnx"))
	for _, mode := range modes[:2] {
		expectSameWhenPooled(t, rt, testenv.Hub(t, miniLM+"tokenizer.json"), model, mode)
	}
}

func TestPoolingOnAGPU(t *testing.T) {
	s := newStandIn(t)
	tokenizer := testenv.File(t, "tokenizer.json", letters)
	bert := fmt.Sprintf("kind: transformer, model: %q",
		filepath.Join(testenv.Root(), "backends", "transformer", "testdata", "bert-embedding"))
	for _, mode := range modes {
		for _, model := range []string{states(t, 13, "float") + ", device: cuda", bert + ", device: cuda", bert + ", device: tensorrt"} {
			expectSameWhenPooled(t, s.rt, tokenizer, model, mode)
		}
		s.expectLog(t,
			"device=cuda form=plain pools="+mode, "device=cuda form=fused pools="+mode, "device=tensorrt form=padded pools="+mode)
	}
}

func TestWhatKeepsAModelFromPooling(t *testing.T) {
	rt := onnx.NewRuntime(1, nil)
	model := states(t, 13, "float")
	config := fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {text: string, own: {type: "int64[-1]", optional: true}},
		outputs: {y: p.embedding},
		steps: [{name: t, kind: tokenize, tokenizer: %q}, {name: m, %s}, {name: p, kind: pool}]}}}`,
		testenv.File(t, "tokenizer.json", letters), model)
	for name, change := range map[string][2]string{
		"":                    {"", ""},
		"an output":           {"y: p.embedding", "y: p.embedding, z: m.last_hidden_state"},
		"a second reader":     {"kind: pool}", "kind: pool}, {name: q, kind: pool, mode: max}"},
		"a condition":         {"kind: pool", `kind: pool, when: "len(m.last_hidden_state) > 1"`},
		"another mask":        {"kind: pool", "kind: pool, inputs: {attention_mask: own}"},
		"a choice of tensors": {"kind: pool", "kind: pool, inputs: {attention_mask: [own, t.attention_mask]}"},
		"a fallback":          {"name: m,", "name: m, on_error: {fallback: {last_hidden_state: [[1,2],[3,4]]}},"},
		"rewrite: false":      {"name: m,", "name: m, rewrite: false,"},
		"an old opset":        {model, states(t, 10, "float")},
	} {
		plan := dagtest.Open(t, strings.Replace(config, change[0], change[1], 1), onnx.Kind(rt), tokenize.Kind, pool.Kind)
		if got := summary(plan); (got != "") != (name == "") {
			t.Errorf("with %q the model pools by %q", name, got)
		}
	}
}

func TestReloadsAndCachesTellSummariesApart(t *testing.T) {
	rt := onnx.NewRuntime(1, nil)
	tokenizer := testenv.File(t, "tokenizer.json", letters)
	model := states(t, 13, "float")
	var previous *dag.Set
	for _, c := range []struct{ mode, expose, want string }{
		{"mean", "false", "[-3,-2.5]"}, {"cls", "false", "[-5,-7]"}, {"cls", "true", "[-5,-7]"},
		{"max", "false", "[-1,2]"}, {"mean", "true", "[-3,-2.5]"},
	} {
		config := fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {text: string}, outputs: {y: p.embedding}, expose: %s, steps: [
			{name: t, kind: tokenize, tokenizer: %q}, {name: m, cache: true, %s}, {name: p, cache: true, kind: pool, mode: %s}]}}}`,
			c.expose, tokenizer, model, c.mode)
		kinds := []dag.Kind{onnx.Kind(rt), tokenize.Kind, pool.Kind}
		set, _, faults := tuttifile.Compile(t.Context(), "test.yaml", []byte(config), kinds,
			dag.Options{Files: &files.Finder{}, Previous: previous})
		if err := faults.Err(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = set.Close() })
		if err := set.Open(t.Context(), set.Plans()...); err != nil {
			t.Fatal(err)
		}
		dagtest.Expect(t, set.Plans()[0], `{"text": "b c"}`, `{"y": `+c.want+`}`)
		previous = set
	}
}
