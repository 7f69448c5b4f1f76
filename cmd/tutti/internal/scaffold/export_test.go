package scaffold_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/scaffold"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func onnxFile(t *testing.T, text string) string {
	t.Helper()
	return string(testenv.Read(t, testenv.ONNX(t, text)))
}

// statesOf returns a graph's body, whose output repeats each number of an input 8 times. more are further nodes.
func statesOf(input, output string, more ...string) string {
	return fmt.Sprintf(`<int64[1] last = {2}, int64[1] second = {1}, int64[3] wide = {1, 1, 8}> {
		real = Cast <to = 1> (%s)  column = Unsqueeze (real, last)  %s = Expand (column, wide)  %s }`,
		input, output, strings.Join(more, "  "))
}

// exported returns a copy of a model with a graph in place of its weights.
func exported(t *testing.T, name, graph string, changes edits) string {
	t.Helper()
	all := edits{"model.safetensors": "", "model.onnx": onnxFile(t, graph)}
	for file, content := range changes {
		all[file] = content
	}
	return model(t, name, all)
}

func TestAnExportIsWiredByItsSignature(t *testing.T) {
	const (
		usual  = "int64[n,t] input_ids, int64[n,t] attention_mask"
		states = "float[n,t,8] output_0"
		first  = "vector = ReduceMax (output_0, second)"
	)
	// The text has the ids 0, 1, 3 and 2, of which 1 is the padding token.
	const row = `{"text": "<pad><unk>"}`
	for name, c := range map[string]struct {
		graph     string
		modelType string
		mean      float64
	}{
		"another output name": {`g (` + usual + `) => (` + states + `) ` + statesOf("input_ids", "output_0"), "roberta", 1.5},
		"a second output": {
			`g (` + usual + `) => (float[n,8] output_1, ` + states + `) ` +
				statesOf("input_ids", "output_0", first, "output_1 = Squeeze (vector, second)"), "roberta", 1.5,
		},
		"only the model's own vector": {
			`g (` + usual + `) => (float[n,8] sentence_embedding) ` +
				statesOf("input_ids", "output_0", first, "sentence_embedding = Squeeze (vector, second)"), "roberta", 3,
		},
		"int32": {
			`g (int32[n,t] input_ids, int32[n,t] attention_mask, int32[n,t] token_type_ids) => (` + states + `) ` +
				statesOf("input_ids", "output_0"), "roberta", 1.5,
		},
		"a mask of floats": {
			`g (int32[n,t] input_ids, float[n,t] input_mask) => (` + states + `) ` + statesOf("input_mask", "output_0"), "roberta", 1,
		},
		"positions from 0": {
			`g (` + usual + `, int64[n,t] position_ids) => (` + states + `) ` + statesOf("position_ids", "output_0"),
			"bert", (0 + 1 + 2 + 3) / 4.0,
		},
		"positions after the padding token": {
			`g (` + usual + `, int32[n,t] position_ids) => (` + states + `) ` + statesOf("position_ids", "output_0"),
			"roberta", (2 + 1 + 3 + 4) / 4.0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			folder := exported(t, "st6-embedder", c.graph, edits{"config.json": `{"model_type": "` + c.modelType + `"}`})
			want := strings.Repeat(fmt.Sprint(",", c.mean), 8)[1:]
			dagtest.Expect(t, dagtest.Open(t, written(t, folder, scaffold.Options{}), kinds...), row, `{"embedding": [`+want+`]}`)
		})
	}
}

func TestEachHeadFindsItsOutputsInAnExport(t *testing.T) {
	const inputs = "g (int32[n,t] input_ids, int32[n,t] position_ids) => "
	const body = ` <int64[1] last = {2}, int64[1] second = {1}, float[1] one = {1},
		float[3] three = {1, 3, 2}, float[5] five = {0, 0, 0, 9, 0}>
		{ real = Cast <to = 1> (position_ids)  most = ReduceMax (real, second)  column = Unsqueeze (real, last)  %s }`
	for _, c := range []struct{ model, outputs, nodes, row, want string }{
		{"xlm-roberta-reranker", "float[n,1] out", "out = Mul (most, one)", `{"query": "", "text": ""}`, `{"score": 0.993307, "logit": 5}`},
		{"st6-pair-classifier", "float[n,3] out", "out = Mul (most, three)", `{"query": "", "text": ""}`, `"score":6`},
		{
			"roberta-ner", "float[n,t,5] out", "out = Mul (column, five)",
			`{"text": "` + strings.Repeat("a ", 200) + `"}`, `"start":0,"end":400`,
		},
		{
			"roberta-qa", "float[n,t] the_end, float[n,t] the_start", "the_start = Neg (real)  the_end = Identity (real)",
			`{"question": "a", "context": "a a a"}`, `"answer":"a a a"`,
		},
	} {
		t.Run(c.model, func(t *testing.T) {
			folder := exported(t, c.model, inputs+"("+c.outputs+")"+fmt.Sprintf(body, c.nodes), nil)
			got, err := dagtest.Ask(t, dagtest.Open(t, written(t, folder, scaffold.Options{}), kinds...), c.row)
			if err != nil || !dagtest.Similar(got, c.want, 1e-6) && !strings.Contains(got, c.want) {
				t.Errorf("got %.200s and the error %v, want %s", got, err, c.want)
			}
		})
	}
}

func TestAnExportedImageClassifierIsWiredByItsSignature(t *testing.T) {
	const graph = `g (float[n,3,6,6] photo) => (float[n,3] out) <int64[2] sides = {2, 3}> ` +
		`{ out = ReduceMean <keepdims = 0> (photo, sides) }`
	config := written(t, exported(t, vit, graph, edits{"preprocessor_config.json": `{"size": 6}`}), scaffold.Options{})
	expectIn(t, config, "{photo: pixels.pixel_values}", "{logits: model.out}")
}

func TestAnExportThatLeavesADoubtIsRefused(t *testing.T) {
	for want, graph := range map[string]string{
		`"a" (fp32[-1,8]), "b"`: `g (int64[n,t] input_ids) => (float[n,t,8] a, float[n,t,8] b) ` +
			statesOf("input_ids", "a", "b = Neg (a)"),
		`"logits"`:      `g (int64[n,t] input_ids) => (float[n,t,8] logits) ` + statesOf("input_ids", "logits"),
		`"task_id"`:     `g (int64[n,t] input_ids, int64[n,t] task_id) => (float[n,t,8] a) ` + statesOf("input_ids", "a"),
		"none is named": `g (int64[n,t] x) => (float[n,t,8] a) ` + statesOf("x", "a"),
	} {
		_, err := scaffold.ForModel(t.Context(), exported(t, "st6-embedder", graph, nil), scaffold.Options{Kinds: kinds})
		dagtest.ExpectError(t, err, "model.onnx", want)
	}
}
