package classify_test

import (
	"fmt"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/postprocess/classify"
)

func config(logits, keys string) string {
	return fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {logits: %s}, steps: [{name: c, kind: classify, %s}],
		outputs: {l: c.label, s: c.score, i: c.index}}}}`, logits, keys)
}

func TestClassify(t *testing.T) {
	for keys, want := range map[string][2]string{
		"labels: [no, 1.10, true]": {`{"l": "1.10", "s": 0.66524096, "i": 1}`, `{"l": "no", "s": 0.5, "i": 0}`},
		"activation: none":         {`{"l": "1", "s": 3, "i": 1}`, `{"l": "0", "s": 1000, "i": 0}`},
		"labels: {2: c, 0: a, 1: b}, top_k: 2, activation: sigmoid": {
			`{"l": ["b", "c"], "s": [0.95257413, 0.88079708], "i": [1, 2]}`, `{"l": ["a", "c"], "s": [1, 1], "i": [0, 2]}`,
		},
		"top_k: 9, activation: none": {`{"l": ["1", "2", "0"], "s": [3, 2, 1], "i": [1, 2, 0]}`, ""},
	} {
		t.Run(keys, func(t *testing.T) {
			dagtest.Run(t, dagtest.Case{Config: config("fp32[-1]", keys), Rows: []dagtest.Example{
				{In: `{"logits": [1, 3, 2]}`, Out: want[0]},
				{In: `{"logits": [1000, "-Infinity", 1000]}`, Out: want[1]},
				{In: `{"logits": []}`, Err: "logits"},
			}}, classify.Kind)
		})
	}
}

func TestLabelFiles(t *testing.T) {
	for name, content := range map[string]string{
		"plain.txt":   "a\né\n",
		"windows.txt": "\uFEFFa \r\né\r\n\r\n",
		"utf16.txt":   "\xff\xfea\x00\n\x00\xe9\x00",
		"list.json":   `["a", "é"]`,
		"config.json": `{"model_type": "bert", "id2label": {"1": "é", "0": "a"}}`,
	} {
		plan := dagtest.Open(t, config("fp32[2]", "activation: none, labels: "+testenv.File(t, name, content)), classify.Kind)
		dagtest.Expect(t, plan, `{"logits": [[1, 0], [0, 1]]}`, `{"l": ["a", "é"], "s": [1, 1], "i": [0, 1]}`)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ logits, keys, want string }{
		{"fp32[3]", "labels: [a, b]", "there are 2 labels, and 3 logits"},
		{"fp32[1]", "labels: [a]", "the softmax of one logit is always 1"},
		{"fp32[2]", "labels: {0: a, 2: b}", "none has the index 1"},
		{"fp32[2]", "labels: []", "there are no labels"},
		{"fp32[2]", "labels: " + testenv.File(t, "gap.txt", "a\n\nb"), "line 2 is empty"},
		{"fp32[2]", "labels: " + testenv.File(t, "latin1.txt", "a\n\xe9"), "not UTF-8"},
	} {
		_, err := dagtest.Load(t, config(c.logits, c.keys), classify.Kind)
		dagtest.ExpectError(t, err, c.want)
	}
	_, err := dagtest.Ask(t, dagtest.Open(t, config("fp32[2]", ""), classify.Kind), `{"logits": [1, "NaN"]}`)
	dagtest.ExpectError(t, err, "NaN")
}
