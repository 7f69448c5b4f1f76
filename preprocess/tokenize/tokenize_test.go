package tokenize_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/postprocess/pieces"
	"github.com/tutti-gateway/tutti/preprocess/tokenize"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	miniLM = `tokenizer: "hf://Xenova/all-MiniLM-L6-v2/tokenizer.json"`
	gpt2   = `tokenizer: "hf://openai-community/gpt2"`
	all    = "input_ids attention_mask token_type_ids offsets sequence_ids word_ids"
)

func wires(step, names string) string {
	var list []string
	for name := range strings.FieldsSeq(names) {
		list = append(list, name+": "+step+"."+name)
	}
	return "{" + strings.Join(list, ", ") + "}"
}

func config(keys, outputs string) string {
	return fmt.Sprintf(`
version: 1
ensembles:
  e:
    inputs: {text: string, text_pair: {type: string, optional: true}}
    steps: [{name: t, kind: tokenize, %s}]
    outputs: %s`, keys, wires("t", outputs))
}

func TestEveryOutput(t *testing.T) {
	for _, dtype := range []string{"int64", "int32"} {
		dagtest.Run(t, dagtest.Case{Config: config(miniLM+", dtype: "+dtype, all), Rows: []dagtest.Example{
			{In: `{"text": "café Rome"}`, Out: `{"input_ids": [101,7668,4199,102], "attention_mask": [1,1,1,1], "token_type_ids": [0,0,0,0],
				"offsets": [[0,0],[0,4],[5,9],[0,0]], "sequence_ids": [-1,0,0,-1], "word_ids": [-1,0,1,-1]}`},
			{In: `{"text": "a", "text_pair": "tokenize"}`, Out: `{"input_ids": [101,1037,102,19204,4697,102],
				"attention_mask": [1,1,1,1,1,1],
				"token_type_ids": [0,0,0,1,1,1], "offsets": [[0,0],[0,1],[0,0],[0,5],[5,8],[0,0]],
				"sequence_ids": [-1,0,-1,1,1,-1], "word_ids": [-1,0,-1,0,0,-1]}`},
			{In: `{"text": ""}`, Out: `{"input_ids": [101,102], "attention_mask": [1,1], "token_type_ids": [0,0],
				"offsets": [[0,0],[0,0]], "sequence_ids": [-1,-1], "word_ids": [-1,-1]}`},
		}}, tokenize.Kind)
	}
}

func TestPaddingAndPrefix(t *testing.T) {
	keys := `tokenizer: "hf://FacebookAI/roberta-base", pad_to: 7, prefix: "query: ", overflow: refuse`
	dagtest.Run(t, dagtest.Case{Config: config(keys, all), Rows: []dagtest.Example{
		{In: `{"text": "Rome"}`, Out: `{"input_ids": [0,48360,35,8947,2,1,1], "attention_mask": [1,1,1,1,1,0,0],
			"token_type_ids": [0,0,0,0,0,0,0],
			"offsets": [[0,0],[0,0],[0,0],[0,4],[0,0],[0,0],[0,0]],
			"sequence_ids": [-1,-1,-1,0,-1,-1,-1], "word_ids": [-1,-1,-1,0,-1,-1,-1]}`},
		{In: `{"text": "a b c d"}`, Err: "the text has 8 tokens, and the limit is 7"},
	}}, tokenize.Kind)
}

// row runs one row, and returns its first output with its notes.
func row(t *testing.T, plan *dag.Plan, texts ...string) (string, []dag.Note) {
	t.Helper()
	values := make([]tensor.Tensor, 2)
	for i, text := range texts {
		values[i] = tensor.Scalar(text)
	}
	rows, err := plan.Run(t.Context(), &dag.Request{Rows: []dag.Row{{Values: values}}})
	if err != nil {
		return fmt.Sprint(dag.CodeOf(err) == dag.Invalid, err), nil
	}
	return fmt.Sprint(rows[0].Values[0].Int64s()), rows[0].Notes
}

func TestKeys(t *testing.T) {
	const a, b, c, x, y, z = "1037", "1038", "1039", "1060", "1061", "1062"
	for _, test := range []struct {
		keys  string
		texts []string
		want  []string
		note  string
	}{
		{"max_length: 4", []string{"a b c"}, []string{"101", a, b, "102"}, "cut from 5 tokens to 4"},
		{"max_length: 5", []string{"a b c"}, []string{"101", a, b, c, "102"}, ""},
		{"max_length: 4, keep: end", []string{"a b c"}, []string{"101", b, c, "102"}, "cut from 5 tokens to 4"},
		{"max_length: 4, keep: end, prefix: 'x '", []string{"a b c"}, []string{"101", x, c, "102"}, "cut from 6 tokens to 4"},
		{"max_length: 7", []string{"a b c", "x y z"}, []string{"101", a, b, "102", x, y, "102"}, "cut from 9 tokens to 7"},
		{"max_length: 7, cut: text", []string{"a b c", "x y z"}, []string{"101", a, "102", x, y, z, "102"}, "cut from 9 tokens to 7"},
		{"max_length: 7, cut: text_pair", []string{"a b c", "x y z"}, []string{"101", a, b, c, "102", x, "102"}, "cut from 9 tokens to 7"},
		{"add_special_tokens: false", []string{"a [SEP]"}, []string{a, "102"}, ""},
		{"split_special_tokens: true", []string{"[SEP]"}, []string{"101", "1031", "19802", "1033", "102"}, ""},
	} {
		got, notes := row(t, dagtest.Open(t, config(miniLM+", "+test.keys, "input_ids"), tokenize.Kind), test.texts...)
		var want []dag.Note
		if test.note != "" {
			want = []dag.Note{{Step: "t", Kind: dag.Truncated, Message: test.note}}
		}
		if got != fmt.Sprint(test.want) || fmt.Sprint(notes) != fmt.Sprint(want) {
			t.Errorf("%s: got %s %v, want %v %v", test.keys, got, notes, test.want, want)
		}
	}
}

func TestDefaultLength(t *testing.T) {
	vocab := testenv.Hub(t, "hf://dslim/bert-base-NER/vocab.txt")
	testenv.Hub(t, "hf://dslim/bert-base-NER/tokenizer_config.json")
	for keys, want := range map[string]int{
		miniLM:                     128, // the truncation of tokenizer.json
		miniLM + ", max_length: 0": 3002,
		gpt2:                       1024, // model_max_length
		`tokenizer: "hf://openai-community/gpt2/tokenizer.json"`:                        3000, // the file stands alone
		`tokenizer: "hf://distilbert/distilbert-base-uncased-finetuned-sst-2-english/"`: 512,
		`tokenizer: "hf://dslim/bert-base-NER/vocab.txt"`:                               512,
		fmt.Sprintf("tokenizer: %q", vocab):                                             512,
		fmt.Sprintf("tokenizer: %q", filepath.Dir(vocab)):                               512,
	} {
		mask, _ := row(t, dagtest.Open(t, config(keys, "attention_mask"), tokenize.Kind), strings.Repeat(" a", 3000))
		if got := strings.Count(mask, "1"); got != want {
			t.Errorf("%s: %d tokens, want %d", keys, got, want)
		}
	}
}

func TestTextsThatAreRefused(t *testing.T) {
	plan := dagtest.Open(t, config(miniLM+", max_length: 6, cut: text_pair", "input_ids"), tokenize.Kind)
	for want, texts := range map[string][]string{"not valid UTF-8": {"a\xffb"}, "no room": {"a b c", "x"}} {
		if got, _ := row(t, plan, texts...); !strings.HasPrefix(got, "true ") || !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want the caller's fault with %q", texts, got, want)
		}
	}
}

func TestConfigsThatAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		config(miniLM+", max_length: 2", all):                               "max_length: 2 leaves no room for text beside 2 special",
		config(miniLM+", max_length: 9, pad_to: 8", all):                    "pad_to: 8 is less than max_length",
		config("tokenizer: nowhere.json", all):                              "nowhere.json: no such file",
		config(fmt.Sprintf("tokenizer: %q", t.TempDir()), all):              "no tokenizer.json and no vocab.txt",
		config("tokenizer: "+testenv.File(t, "t.json", `{"model": {`), all): "t.json: cannot read it as a tokenizer.json",
		windows(miniLM+", max_length: 8, overlap: 6", "text"):               "overlap: 6 must be less than the 6 tokens",
		windows(miniLM+", max_length: 0", "text"):                           "max_length: give the number of tokens",
	} {
		_, err := dagtest.Load(t, text, tokenize.Kind, tokenize.WindowsKind, pieces.GatherKind)
		dagtest.ExpectError(t, err, "test.yaml:", want)
	}
}

func TestDetokenize(t *testing.T) {
	for skip, ending := range map[bool]string{true: "", false: "<|endoftext|>"} {
		dagtest.Run(t, dagtest.Case{Config: fmt.Sprintf(`
version: 1
ensembles:
  e:
    inputs: {ids: "int64[-1]"}
    steps: [{name: d, kind: detokenize, %s, skip_special_tokens: %t}]
    outputs: {text: d.text}`, gpt2, skip), Rows: []dagtest.Example{
			{In: `{"ids": [11274, 1110, 32485, 50256, 60000]}`, Out: `{"text": "good day 🙂` + ending + `"}`},
			{In: `{"ids": []}`, Out: `{"text": ""}`},
			{In: `{"ids": [1, -100]}`, Err: "-100 at index 1"},
			{In: `{"ids": [4294967297]}`, Err: "from 0 to 50256"},
		}}, tokenize.DetokenizeKind)
	}
}

func windows(keys, outputs string) string {
	return fmt.Sprintf(`
version: 1
ensembles:
  e:
    inputs: {text: string, text_pair: {type: string, optional: true}}
    steps:
      - {name: w, kind: windows, %s}
      - {name: g, kind: gather, inputs: %s}
    outputs: %s`, keys, wires("w", outputs), wires("g", outputs))
}

func TestWindows(t *testing.T) {
	long, _ := json.Marshal(map[string]string{"text": strings.Repeat("a ", 3*dag.MaxPieces+2)})
	keys := miniLM + ", max_length: 6, pad_to: 6, overlap: 1"
	dagtest.Run(t, dagtest.Case{Config: windows(keys, "input_ids start end text"), Rows: []dagtest.Example{
		{In: `{"text": " á b ç x y z"}`, Out: `{"input_ids": [[101,1037,1038,1039,1060,102], [101,1060,1061,1062,102,0]],
			"start": [1,7], "end": [8,12], "text": ["á b ç x", "x y z"]}`},
		{In: `{"text": "a", "text_pair": "x ý z"}`, Out: `{"input_ids": [[101,1037,102,1060,1061,102], [101,1037,102,1061,1062,102]],
			"start": [0,2], "end": [3,5], "text": ["x ý", "ý z"]}`},
		{In: `{"text": ""}`, Out: `{"input_ids": [], "start": [], "end": [], "text": []}`},
		{In: `{"text": "a b", "text_pair": "x y z"}`, Err: "no room"},
		{In: string(long), Err: "limit of 4096 windows"},
	}}, tokenize.WindowsKind, pieces.GatherKind)
}

func TestEveryWindowHasThePrefix(t *testing.T) {
	plan := dagtest.Open(t, windows(miniLM+", max_length: 5, prefix: 'z '", "input_ids offsets text"), tokenize.WindowsKind,
		pieces.GatherKind)
	dagtest.Expect(t, plan, `{"text": "a b c x"}`, `{"input_ids": [[101,1062,1037,1038,102], [101,1062,1039,1060,102]],
		"offsets": [[[0,0],[0,0],[0,1],[2,3],[0,0]], [[0,0],[0,0],[4,5],[6,7],[0,0]]], "text": ["a b", "c x"]}`)
}

func BenchmarkRow(b *testing.B) {
	plan := dagtest.Open(b, config(miniLM, "input_ids attention_mask token_type_ids"), tokenize.Kind)
	text := tensor.Scalar("I was charged twice for my subscription last month, and nobody has answered my e-mails since.")
	req := &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{text, {}}}}}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := plan.Run(b.Context(), req); err != nil {
			b.Fatal(err)
		}
	}
}

func TestOnlyAPadTokenAllowsPadding(t *testing.T) {
	for keys, want := range map[string]bool{miniLM: true, gpt2: false} {
		if padding := dagtest.Open(t, config(keys, "input_ids"), tokenize.Kind).Outputs()[0].Padding; (padding != nil) != want {
			t.Errorf("%s: the padding is %v", keys, padding)
		}
	}
}
