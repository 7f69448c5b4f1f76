package configs_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/postprocess/arrays"
	"github.com/tutti-gateway/tutti/postprocess/classify"
	"github.com/tutti-gateway/tutti/preprocess/text"
	"github.com/tutti-gateway/tutti/preprocess/values"
)

// FuzzLanguages gives each small language of the kinds a source, as a key or as a file, and then a text.
func FuzzLanguages(f *testing.F) {
	kinds := []dag.Kind{
		text.TemplateKind, text.CleanKind, text.RegexKind,
		values.JSONKind, values.LookupKind, values.ConstantKind, arrays.ExprKind, classify.Kind,
	}
	file := filepath.Join(f.TempDir(), "source")
	steps := []struct{ keys, output, source, text string }{
		{"kind: template, template: SOURCE", "text", `a \{{ {{text}}`, "b"},
		{"kind: clean, strip_html: true, strip_control: true, normalize: nfkc, case: fold, max_chars: 9",
			"text", "", "<p>É &amp; <script>x</script></p>"},
		{"kind: regex, pattern: '(?P<a>.)', mode: replace, with: SOURCE", "text", "$a$$", "b"},
		{"kind: regex, mode: find_all, pattern: SOURCE", "matches", `(\pL+)`, "a b"},
		{"kind: json, fields: {f: {type: json, path: SOURCE}}", "f", "a[*].b[-1]", `{"a": [{"b": [1, 2]}]}`},
		{"kind: expr, expr: SOURCE", "output", `len(text) > 1 ? argmax(softmax(logits * 2)) : 7 % 3`, "ab"},
		{`kind: constant, value: [[1]], type: SOURCE`, "output", "int32[1,-1]", ""},
		{"kind: lookup, inputs: {input: text}, file: FILE.csv, key: k, value: [a, b], type: 'fp32[2]'",
			"output", "k,a,b\r\nx,1,2\r\n", "x"},
		{"kind: lookup, inputs: {input: text}, file: FILE.json", "output", `{"x": [1, 2]}`, "x"},
		{"kind: classify, labels: FILE.txt", "label", "no\nyes\n", ""},
		{"kind: classify, labels: FILE.json", "label", `{"id2label": {"0": "no", "1": "yes"}}`, ""},
	}
	run := func(t testing.TB, i int, source, input string) error {
		quoted, _ := json.Marshal(source)
		asked, _ := json.Marshal(input)
		for _, extension := range []string{".csv", ".json", ".txt"} {
			if err := os.WriteFile(file+extension, []byte(source), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		keys := strings.NewReplacer("SOURCE", string(quoted), "FILE", file).Replace(steps[i].keys)
		plan, err := dagtest.Load(t, fmt.Sprintf(`{version: 1, ensembles: {e: {
			inputs: {text: string, logits: {type: "fp32[2]", default: [1, 2]}},
			steps: [{name: s, %s}], outputs: {o: s.%s}}}}`, keys, steps[i].output), kinds...)
		if err == nil {
			_, err = dagtest.Ask(t, plan, `{"text": `+string(asked)+`}`)
		}
		return err
	}
	for i, step := range steps {
		if err := run(f, i, step.source, step.text); err != nil {
			f.Errorf("%s: %v", step.keys, err)
		}
		f.Add(uint8(i), step.source, step.text)
	}
	f.Fuzz(func(t *testing.T, i uint8, source, input string) {
		if err := run(t, int(i)%len(steps), source, input); err != nil && strings.Contains(err.Error(), "it panicked") {
			t.Error(err)
		}
	})
}
