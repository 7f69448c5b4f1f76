package transformer_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/backends/transformer"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

// One core keeps the rows of a request in one batch.
var kind = transformer.Kind(onnx.NewRuntime(1, nil))

// tiny returns the folder of one of the models that e2e/references/generate.py saves.
func tiny(name string) string {
	return filepath.Join(testenv.Root(), "backends", "transformer", "testdata", name)
}

// A reference is what PyTorch gave for one row.
type reference struct {
	Inputs  map[string][]int64
	Outputs map[string][]float32
}

func references(t *testing.T, model string) (rows []reference) {
	t.Helper()
	if err := json.Unmarshal(testenv.Read(t, filepath.Join(tiny(model), "answers.json")), &rows); err != nil {
		t.Fatal(err)
	}
	return rows
}

func config(model, keys string, outputs ...string) string {
	var wires []string
	for _, name := range outputs {
		wires = append(wires, name+": m."+name)
	}
	return fmt.Sprintf(`
version: 1
ensembles:
  e:
    inputs: {input_ids: int64[-1], attention_mask: int32[-1], token_type_ids: {type: int64[-1], optional: true}}
    steps: [{name: m, kind: transformer, model: %q, %s}]
    outputs: {%s}`, model, keys, strings.Join(wires, ", "))
}

// runPadded runs rows in one request, each padded to a length.
func runPadded(t *testing.T, plan *dag.Plan, length int, rows ...reference) []dag.Row {
	t.Helper()
	request := &dag.Request{Rows: dag.NewRows(len(rows), 3)}
	for i, row := range rows {
		for port, name := range []string{"input_ids", "attention_mask", "token_type_ids"} {
			if ids := row.Inputs[name]; ids != nil {
				request.Rows[i].Values[port] = tensor.Vector(slices.Concat(ids, make([]int64, length-len(ids))))
			}
		}
		request.Rows[i].Values[1], _ = request.Rows[i].Values[1].Cast(tensor.Int32)
	}
	answers, err := plan.Run(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return answers
}

// distance runs a model's reference rows alone and padded into one batch. It returns how far a real token's output
// is from PyTorch's at worst, and how far from itself alone.
func distance(t *testing.T, model, keys string) (fromPyTorch, fromAlone float64) {
	t.Helper()
	rows := references(t, model)
	outputs := slices.Sorted(maps.Keys(rows[0].Outputs))
	plan := dagtest.Open(t, config(tiny(model), keys, outputs...), kind)
	padded := runPadded(t, plan, len(rows[0].Inputs["input_ids"]), rows...)
	for i, row := range rows {
		mask := row.Inputs["attention_mask"]
		for port, alone := range runPadded(t, plan, len(mask), row)[0].Values {
			want := row.Outputs[outputs[port]]
			got := alone.Float32s()
			batched := padded[i].Values[port].Float32s()
			if len(got) != len(want) {
				t.Fatalf("%s is %s, want %d values", outputs[port], alone, len(want))
			}
			perToken := outputs[port] != "logits" || alone.Rank() == 2
			for at := range want {
				if !perToken || mask[at*len(mask)/len(want)] == 1 {
					fromPyTorch = max(fromPyTorch, math.Abs(float64(got[at]-want[at])), math.Abs(float64(batched[at]-want[at])))
					fromAlone = max(fromAlone, math.Abs(float64(got[at]-batched[at])))
				}
			}
		}
	}
	return fromPyTorch, fromAlone
}

func TestAnswersAsPyTorchDoes(t *testing.T) {
	models := []string{"f16-relu", "bf16-tanh", "sharded", "gamma-beta", "modernbert-mean", "modernbert-yarn"}
	for _, family := range []string{"bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "modernbert"} {
		models = append(models, family+"-embedding", family+"-sequence", family+"-token", family+"-qa")
	}
	models = slices.Concat(models, decoders, debertas, barts, rotaryBERTs)
	// Random weights only 8 wide magnify rounding. The tests in e2e hold fp16 and int8 to a real model.
	precisions := map[string][2]float64{"fp32": {5e-5, 1e-5}, "auto": {3e-3, 1e-5}, "fp16": {0.02, 0.01}, "int8": {0.35, 1e-5}}
	for precision, limits := range precisions {
		for _, model := range models {
			t.Run(precision+"/"+model, func(t *testing.T) {
				fromPyTorch, fromAlone := distance(t, model, headKeys(model)+"precision: "+precision)
				if !(fromPyTorch <= limits[0] && fromAlone <= limits[1]) {
					t.Errorf("%.2g from PyTorch and %.2g from the row alone, want at most %v", fromPyTorch, fromAlone, limits)
				}
				if precision != "fp32" && precision != "auto" && fromPyTorch < 5e-5 {
					t.Errorf("only %.2g from PyTorch, so the precision had no effect", fromPyTorch)
				}
			})
		}
	}
}

func TestContract(t *testing.T) {
	row := func(ids, mask, rest string) string {
		return fmt.Sprintf(`{"input_ids": [%s], "attention_mask": [%s]%s}`, ids, mask, rest)
	}
	for model, output := range map[string]string{"bert-embedding": "last_hidden_state", "roberta-sequence": "logits"} {
		t.Run(model, func(t *testing.T) {
			dagtest.Run(t, dagtest.Case{Config: config(tiny(model), "", output), Rows: []dagtest.Example{
				{In: row("3,4,5", "1,1,1", "")},
				{In: row("9,8,7", "0,0,0", "")},
				{In: row("7,1,6", "0,1,0", `, "token_type_ids": [0,1,1]`)},
				{In: row("2", "1", "")},
				{
					In:  row(strings.Repeat("2,", 12)+"2", strings.Repeat("1,", 12)+"1", ""),
					Err: `"input_ids" has 13 tokens, and the model takes at most 12`,
				},
				{In: row("3,16", "1,1", ""), Err: `"input_ids" has 16 at token 1, and the model takes 0 to 15`},
				{In: row("-1", "1", ""), Err: `"input_ids" has -1 at token 0`},
				{In: row("3", "2", ""), Err: `"attention_mask" has 2`},
				{In: row("3", "1", `, "token_type_ids": [2]`), Err: `"token_type_ids" has 2`},
				{In: row("3,4", "1", ""), Err: `"attention_mask" has shape [1], and "input_ids" has [2]`},
				{In: row("", "", ""), Err: "has no tokens"},
			}}, kind)
		})
	}
}

func TestMaskedTokensGetFillers(t *testing.T) {
	const row = `{"input_ids": [3], "attention_mask": [0]}`
	dagtest.Expect(t, dagtest.Open(t, config(tiny("bert-token"), "", "logits"), kind), row, `{"logits": [[0,0,0]]}`)
	dagtest.Expect(t, dagtest.Open(t, config(tiny("bert-qa"), "", "end_logits"), kind), row, `{"end_logits": [-10000]}`)
}

func TestHeadKeyOverridesTheArchitecture(t *testing.T) {
	folder := altered(t, "bert-sequence", `{"architectures": ["BertForMultipleChoice"]}`)
	_, err := dagtest.Load(t, config(folder, "", "logits"), kind)
	dagtest.ExpectError(t, err, `"BertForMultipleChoice" is not implemented: set the step's head key`)

	row := references(t, "bert-sequence")[2]
	request, _ := json.Marshal(row.Inputs)
	reply, _ := json.Marshal(row.Outputs)
	classifier := dagtest.Open(t, config(folder, "head: sequence_classification, precision: fp32", "logits"), kind)
	dagtest.Expect(t, classifier, string(request), string(reply))
	dagtest.Open(t, config(folder, "head: embedding", "last_hidden_state"), kind)
	_, err = dagtest.Load(t, config(folder, "head: question_answering", "end_logits"), kind)
	dagtest.ExpectError(t, err, `no tensor "qa_outputs.weight"`)
}
