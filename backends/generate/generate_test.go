package generate_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tutti-gateway/tutti/backends/generate"
	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

var kind = generate.Kind(onnx.NewRuntime(2, nil))

// tiny returns the folder of one of the models that e2e/references/t5.py saves.
func tiny(name string) string {
	return filepath.Join(testenv.Root(), "backends", "generate", "testdata", name)
}

// A reference is what transformers gave for one prompt.
type reference struct {
	Prompt []int64 `json:"input_ids"`
	Limit  int
	Stop   []any
	IDs    []int64
	// Chances are those of the first token, at temperature 2, top_k 8 and top_p 0.8.
	Chances []float64
}

func references(t *testing.T, file string) (all []reference) {
	t.Helper()
	data, err := os.ReadFile(tiny(file))
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		all = append(all, reference{})
		if err := json.Unmarshal([]byte(line), &all[len(all)-1]); err != nil {
			t.Fatal(err)
		}
	}
	return all
}

func config(model, keys string) string {
	return fmt.Sprintf(`
version: 1
ensembles:
  main:
    inputs: {input_ids: "int64[-1]", attention_mask: {type: "int64[-1]", optional: true}}
    steps: [{name: m, kind: generate, model: %q, %s}]
    outputs: {ids: m.ids, finish_reason: m.finish_reason}`, model, keys)
}

type parameters = map[string]any

func request(p parameters, prompts ...[]int64) *dag.Request {
	req := &dag.Request{Parameters: p, Rows: dag.NewRows(len(prompts), 2)}
	for i, prompt := range prompts {
		req.Rows[i].Values[0] = tensor.Vector(prompt)
	}
	return req
}

// answers may be called from any goroutine.
func answers(t *testing.T, plan *dag.Plan, req *dag.Request) (ids [][]int64, reasons []string) {
	t.Helper()
	ids = make([][]int64, len(req.Rows))
	reasons = make([]string, len(req.Rows))
	rows, err := plan.Run(t.Context(), req)
	if err != nil {
		t.Error(err)
		return ids, reasons
	}
	for i, row := range rows {
		if row.Err != nil {
			t.Error(row.Err)
			continue
		}
		ids[i] = row.Values[0].Int64s()
		reasons[i] = tensor.Values[string](row.Values[1])[0]
		var want []dag.Note
		if reasons[i] == "length" {
			message := fmt.Sprint("the answer was cut at max_new_tokens, which is ", len(ids[i]))
			want = []dag.Note{{Step: "m", Kind: dag.Truncated, Message: message}}
		}
		if !slices.Equal(row.Notes, want) {
			t.Errorf("an answer that ends with %s has the notes %v, want %v", reasons[i], row.Notes, want)
		}
	}
	return ids, reasons
}

func expectReference(t *testing.T, plan *dag.Plan, r reference) {
	t.Helper()
	ids, reasons := answers(t, plan, request(parameters{"max_new_tokens": float64(r.Limit), "stop": r.Stop}, r.Prompt))
	reason := "eos"
	if r.Stop != nil {
		reason = "stop"
	} else if len(r.IDs) == r.Limit {
		reason = "length"
	}
	if !slices.Equal(ids[0], r.IDs) || reasons[0] != reason {
		t.Errorf("a prompt of %d tokens\n got %v, %s\nwant %v, %s", len(r.Prompt), ids[0], reasons[0], r.IDs, reason)
	}
}

func TestGreedyAnswersAreThoseOfTransformers(t *testing.T) {
	models := map[string]string{"hf://google/flan-t5-small": "flan-t5-small.jsonl", "hf://google-t5/t5-small": "t5-small.jsonl"}
	for _, name := range []string{"t5", "flan", "saved-by-5", "mt5"} {
		models[tiny(name)] = name + "/answers.jsonl"
	}
	for model, file := range models {
		for _, precision := range []string{"fp32", "auto"} {
			t.Run(filepath.Base(model)+"/"+precision, func(t *testing.T) {
				if strings.HasPrefix(model, "hf://") {
					testenv.Hub(t, model+"/config.json")
				}
				// Fewer places than callers, so that rows take each other's places.
				plan := dagtest.Open(t, config(model, "max_batch_size: 4, precision: "+precision), kind)
				expectReferences(t, plan, references(t, file))
			})
		}
	}
}

// expectReferences asks for all at once, and then for a few alone.
func expectReferences(t *testing.T, plan *dag.Plan, all []reference) {
	t.Helper()
	var callers sync.WaitGroup
	for _, r := range all {
		callers.Go(func() { expectReference(t, plan, r) })
	}
	callers.Wait()
	for _, r := range all[:3] {
		expectReference(t, plan, r)
	}
}

func TestContract(t *testing.T) {
	r := references(t, "flan/answers.jsonl")[1]
	list := func(ids []int64) string { return strings.ReplaceAll(fmt.Sprint(ids), " ", ",") }
	want := fmt.Sprintf(`{"ids": %s, "finish_reason": "length",
		"_rows": [{"row": 0, "step": "m", "note": "truncated", "message": "the answer was cut at max_new_tokens, which is 3"}]}`,
		list(r.IDs[:3]))
	dagtest.Run(t, dagtest.Case{Config: config(tiny("flan"), "max_new_tokens: 3, max_input_tokens: 6"), Rows: []dagtest.Example{
		{In: fmt.Sprintf(`{"input_ids": %s, "attention_mask": null}`, list(r.Prompt)), Out: want},
		{
			In: fmt.Sprintf(`{"input_ids": %s, "attention_mask": [0,1,1,1,1,1,0,0]}`,
				list(slices.Concat([]int64{9}, r.Prompt, []int64{-1, 9}))),
			Out: want,
		},
		{In: `{"input_ids": [3], "attention_mask": [1]}`},
		{In: `{"input_ids": [], "attention_mask": []}`, Err: "has no tokens"},
		{In: `{"input_ids": [3], "attention_mask": [0]}`, Err: "has no tokens"},
		{In: `{"input_ids": [3,3,3,3,3,3,3], "attention_mask": null}`, Err: "7 tokens, and the step's max_input_tokens is 6"},
		{In: `{"input_ids": [3,40], "attention_mask": null}`, Err: "40 at token 1, and the model takes 0 to 39"},
		{In: `{"input_ids": [-1], "attention_mask": null}`, Err: "-1 at token 0"},
		{In: `{"input_ids": [3,3], "attention_mask": [1]}`, Err: "must be the same"},
		{In: `{"input_ids": [3,3,3], "attention_mask": [1,0,1]}`, Err: "0 at token 1"},
	}}, kind)
}

func TestSamplesFollowTheChancesOfTransformers(t *testing.T) {
	const draws = 1500
	plan := dagtest.Open(t, config(tiny("flan"), "max_new_tokens: 1, temperature: 2, top_k: 8, top_p: 0.8"), kind)
	r := references(t, "flan/answers.jsonl")[1]
	counts := make([]float64, len(r.Chances))
	for seed := range draws {
		ids, _ := answers(t, plan, request(parameters{"seed": float64(seed)}, r.Prompt))
		counts[ids[0][0]]++
	}
	for id, chance := range r.Chances {
		if math.Abs(counts[id]-draws*chance) > 4*math.Sqrt(draws*chance) {
			t.Errorf("token %d has the chance %v, and came %v times in %d", id, chance, counts[id], draws)
		}
	}
}

func TestASeedRepeatsAnAnswerInAnyBatch(t *testing.T) {
	plan := dagtest.Open(t, config(tiny("flan"), "max_new_tokens: 30"), kind)
	prompts := [][]int64{{3, 4}, {5}, {3, 4}, slices.Repeat([]int64{6, 7}, 40)}
	seeded := parameters{"temperature": 3.0, "seed": 7.0}
	together, _ := answers(t, plan, request(seeded, prompts...))
	for i, prompt := range prompts {
		if alone, _ := answers(t, plan, request(seeded, prompt)); !slices.Equal(alone[0], together[i]) {
			t.Errorf("row %d is %v alone and %v in a batch", i, alone[0], together[i])
		}
	}
	if other, _ := answers(t, plan, request(parameters{"temperature": 3.0, "seed": 8.0}, prompts[0])); slices.Equal(other[0], together[0]) {
		t.Error("another seed gave the same answer")
	}
	for _, p := range []parameters{{"temperature": 3.0}, {"top_k": 30.0}, {"top_p": 1.0}} {
		if rows, _ := answers(t, plan, request(p, slices.Repeat(prompts[:1], 30)...)); len(slices.CompactFunc(rows, slices.Equal)) == 1 {
			t.Errorf("with %v and no seed, all rows are %v", p, rows[0])
		}
	}
	greedy, _ := answers(t, plan, request(nil, prompts[0]))
	for _, p := range []parameters{{"temperature": 0.0, "top_k": 30.0}, {"top_k": 1.0}, {"top_p": 0.0}, {"seed": 1.0, "temperature": nil}} {
		if got, _ := answers(t, plan, request(p, prompts[0])); !slices.Equal(got[0], greedy[0]) {
			t.Errorf("%v is not greedy", p)
		}
	}
}

func TestAParameterOutOfRangeIsNamed(t *testing.T) {
	plan := dagtest.Open(t, config(tiny("t5"), "max_new_tokens: 30"), kind)
	for name, values := range map[string][]any{
		"max_new_tokens": {0.0, 31.0, 1.5, "3", 1e300},
		"temperature":    {-0.1, 101.0, math.NaN(), true},
		"top_k":          {-1.0, 0.5, []any{1.0}},
		"top_p":          {-0.1, 1.1, parameters{}},
		"seed":           {-1.0, float64(1 << 53), math.Inf(1)},
		"stop":           {"", 3.0, []any{"a", nil}, strings.Repeat("a", 257), slices.Repeat([]any{"a"}, 17), "but it has no tokenizer"},
	} {
		for _, value := range values {
			_, err := plan.Run(t.Context(), request(parameters{name: value}, []int64{3}))
			dagtest.ExpectError(t, err, `parameter "`+name+`"`)
			if dag.CodeOf(err) != dag.Invalid {
				t.Errorf("%s %v is not the caller's fault: %v", name, value, err)
			}
		}
	}
}

func TestASlowReaderDelaysNobodyAndGetsEveryToken(t *testing.T) {
	plan := dagtest.Open(t, config(tiny("t5"), "max_batch_size: 1, max_new_tokens: 40"), kind)
	r := references(t, "t5/answers.jsonl")[1]
	var pieces []int64
	req := request(nil, r.Prompt)
	req.Emit = func(_ int, values []tensor.Tensor) error {
		if pieces == nil { // The only place is this row's, until it ends with its reader still here.
			expectReference(t, plan, r)
		}
		if !values[0].Absent() {
			pieces = append(pieces, values[0].Int64s()...)
		}
		return nil
	}
	if whole, _ := answers(t, plan, req); !slices.Equal(pieces, r.IDs) || !slices.Equal(whole[0], r.IDs) {
		t.Errorf("the pieces are %v and the whole is %v, want %v", pieces, whole, r.IDs)
	}
}

func TestAReaderThatFailsOrLeavesEndsTheCall(t *testing.T) {
	plan := dagtest.Open(t, config(tiny("t5"), "max_batch_size: 1, max_new_tokens: 16384"), kind)
	r := references(t, "t5/answers.jsonl")[1]
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	for _, cause := range []error{errors.New("broken pipe"), context.Canceled} {
		req := request(nil, r.Prompt, r.Prompt)
		req.Emit = func(int, []tensor.Tensor) error {
			if !errors.Is(cause, context.Canceled) {
				return cause
			}
			leave()
			return nil
		}
		if _, err := plan.Run(ctx, req); !errors.Is(err, cause) {
			t.Errorf("got %v, want %v", err, cause)
		}
		expectReference(t, plan, r)
	}
}
