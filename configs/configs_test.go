package configs_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

// show is a kind that answers with its own decoded keys.
type show struct {
	Text  string          `key:"text" json:",omitempty"`
	Count int             `key:"count" min:"1" max:"9" json:",omitempty"`
	On    bool            `key:"on" json:",omitempty"`
	Wait  time.Duration   `key:"wait" json:",omitempty"`
	Mode  string          `key:"mode" enum:"mean,max" json:",omitempty"`
	List  []string        `key:"list" json:",omitempty"`
	Map   dag.Map[int]    `key:"map" json:",omitempty"`
	Any   json.RawMessage `key:"any" json:",omitempty"`
	File  string          `key:"file" json:",omitempty"`
}

func (s *show) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	if s.File != "" {
		path, err := site.Path(ctx, s.File)
		if err != nil {
			return dag.Signature{}, dag.KeyErrorf("file", "%w", err)
		}
		content, _ := os.ReadFile(path)
		s.File = string(content)
	}
	keys, err := json.Marshal(s)
	return dag.Signature{
		Outputs: []dag.Port{{Name: "keys", Type: tensor.TypeOf(tensor.JSON)}},
		Open: dag.PerRow(func(_ *dag.Request, _ dag.Row, out *dag.Row) error {
			out.Values[0] = tensor.Scalar(string(keys)).As(tensor.JSON)
			return nil
		}).Open,
	}, err
}

var options = configs.Options{Kinds: []dag.Kind{{Name: "show", New: func() dag.Config { return &show{} }}}}

func withKeys(keys string) string {
	return "version: 1\nensembles:\n  e:\n    inputs: {x: fp32[-1, 2]}\n    outputs: {keys: s.keys}\n" +
		"    steps:\n      - name: s\n        kind: show\n        " +
		strings.ReplaceAll(keys, "\n", "\n        ") + "\n"
}

func expectKeys(t *testing.T, path, want string) {
	t.Helper()
	config, err := configs.Load(t.Context(), path, options)
	if err != nil {
		t.Fatal(err)
	}
	plan, _ := config.Choose("")
	if err := config.Open(t.Context(), plan); err != nil {
		t.Fatal(err)
	}
	dagtest.Expect(t, plan, `{"x": []}`, `{"keys": `+want+`}`)
}

func TestValues(t *testing.T) {
	t.Setenv("WORD", "a: [b] # c")
	t.Setenv("N", "3")
	t.Setenv("EMPTY", "")
	for keys, want := range map[string]string{
		"text: ${WORD}\ncount: ${N}":                  `{"Text": "a: [b] # c", "Count": 3}`,
		"list: [${N}, x${EMPTY}, ${UNSET:-a,b}]":      `{"List": ["3", "x", "a,b"]}`,
		"text: ${EMPTY:-d} $${N} $5 # ${UNSET}":       `{"Text": "d ${N} $5"}`,
		"list: [no, 1.10, 010, Where is my refund?]":  `{"List": ["no", "1.10", "010", "Where is my refund?"]}`,
		"list: one\non: yes\nwait: 2s\nmode:":         `{"List": ["one"], "On": true, "Wait": 2000000000}`,
		"map: {z: 1, a: 2}":                           `{"Map": [{"Key": "z", "Value": 1}, {"Key": "a", "Value": 2}]}`,
		"any: {a: [1, .5, '2', ${N}, True, ~, .inf]}": `{"Any": {"a": [1, 0.5, "2", 3, true, null, "Infinity"]}}`,

		"any: &b {a: 1, b: 2}\nmap: {<<: *b, a: 3}": `{"Any": {"a": 1, "b": 2}, ` +
			`"Map": [{"Key": "a", "Value": 3}, {"Key": "b", "Value": 2}]}`,
	} {
		expectKeys(t, testenv.File(t, "c.yaml", withKeys(keys)), want)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	const inJSON = "{\n\t\"version\": 1,\n\t\"ensembles\": " +
		"{\"e\": {\"inputs\": {\"x\": \"fp32[-1,2]\"}, \"outputs\": {\"keys\": \"s.keys\"},\n" +
		`"steps": [{"name": "s", "kind": "show", "text": "é\ud83d\ude42\n"}]}}}` + "\n"
	for name, clean := range map[string]string{"c.yaml": withKeys("text: |\n  é🙂"), "c.json": inJSON} {
		windows := strings.ReplaceAll(clean, "\n", "\r\n")
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		for _, content := range []string{clean, windows, "\uFEFF" + windows, wide, "\n\n" + clean} {
			expectKeys(t, testenv.File(t, name, content), `{"Text": "é🙂\n"}`)
		}
	}
}

func TestPathsAreRelativeToTheConfig(t *testing.T) {
	path := testenv.File(t, "c.yaml", withKeys("file: ./beside.txt"))
	if err := os.WriteFile(filepath.Join(filepath.Dir(path), "beside.txt"), []byte("here"), 0o600); err != nil {
		t.Fatal(err)
	}
	expectKeys(t, path, `{"File": "here"}`)
}

func TestFaults(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	for _, c := range []struct{ name, content, want string }{
		{"c.yaml", withKeys("mdoe: mean"), `c.yaml:9: step "s": unknown key "mdoe": did you mean "mode"?`},
		{"c.yaml", withKeys("mode: maen"), `c.yaml:9: step "s": mode: unknown value "maen": did you mean "mean"?`},
		{"c.yaml", withKeys("count: 10"), "10 is more than the most allowed, 9"},
		{"c.yaml", withKeys("timeout: 5"), `timeout: expected a duration such as 100ms or 2s, but got "5"`},
		{"c.yaml", withKeys("text: [a]"), "text: expected a string, but got a list"},
		{"c.yaml", withKeys("count: ${UNSET}"), "c.yaml:9: environment variable UNSET is not set"},
		{"c.yaml", withKeys("text: ${a b}"), "is neither ${VAR} nor"},
		{"c.yaml", withKeys("text: ${A:-${B}}"), "a default cannot hold another variable"},
		{"c.yaml", withKeys("text: a\ntext: b"), `c.yaml:10: key "text" is given twice, first on line 9`},
		{"c.yaml", withKeys("count: 1\nfile: nowhere"), `c.yaml:10: step "s": file: `},
		{"c.yaml", withKeys("when: !x"), "c.yaml:9: YAML takes !x for a tag"},
		{"c.yaml", withKeys("when: ! x"), "c.yaml:9: YAML takes ! for a tag"},
		{"c.yaml", withKeys("when:"), "the condition is empty"},
		{"c.yaml", withKeys("on_error: ignore"), "expected fail, skip or"},
		{"c.yaml", withKeys("") + "repository: {path: x}", "repository: open "},
		{"c.yaml", withKeys("") + "default: f", `default: unknown ensemble "f"`},
		{"c.yaml", withKeys("") + "---\nversion: 1", "a second YAML document"},
		{"c.yaml", strings.Replace(withKeys(""), "version: 1", "version: 2", 1), "version 2 is not known"},
		{"c.yaml", strings.Replace(withKeys(""), "version: 1", "", 1), `key "version" is missing`},
		{"c.yaml", strings.Replace(withKeys(""), "fp32", "float32", 1), `c.yaml:4: input "x": unknown type "float32"`},
		{"c.yaml", "version: 1", "there are no ensembles"},
		{"c.yaml", "# nothing\n", "the file is empty"},
		{"c.yaml", "version: 1\nensembles:\n\te: 1", "c.yaml:3: this line is indented with a tab"},
		{"c.yaml", "version: 1\n# caf\xe9", "c.yaml:2: this is not UTF-8"},
		{"c.yaml", "version: [1,\nensembles: {}\n", "that starts on line 1"},
		{"c.yaml", "a: &a [*a]", "deeper than the limit of 64"},
		{"c.yaml", bomb, "more values than the limit"},
		{"c.yaml", "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a, ", 1000) + "]", "more text than the limit"},
		{"c.yaml", strings.Repeat("#", 9<<20), "larger than the limit"},
		{"c.json", "{\n\"version\": 1,\n\"ensembles\": {\"e\": {},}\n}", "c.json:3: this is not valid JSON: a comma follows the last item"},
		{"c.json", "{\n// why\n}", "c.json:2: this is not valid JSON: it has no comments"},
		{"c.json", "\n", "the file is empty"},
		{"c.yaml", "version:\u00a01\nensembles: {}\n", "c.yaml:1: this is not valid YAML: a no-break space"},
		{"c.yaml", "# note:\u00a0a\nversion: 1\nensembles: @\n", "the parser stopped on line 3"},
		{"c.json", "{\"version\": 1,\n\n\"ensembels\": {}}", `c.json:3: unknown key "ensembels"`},
		{"c.json", strings.Repeat("[", 100_000), "deeper than the limit of 64"},
	} {
		_, err := configs.Load(t.Context(), testenv.File(t, c.name, c.content), options)
		dagtest.ExpectError(t, err, c.want)
		if strings.Contains(fmt.Sprint(err), "\n") {
			t.Errorf("one mistake made several faults:\n%v", err)
		}
	}
}

func TestACheckGoesOnWithoutTheHub(t *testing.T) {
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	t.Setenv("HF_HUB_OFFLINE", "1")
	path := testenv.File(t, "c.yaml", withKeys("file: hf://owner/name/file"))
	lenient := options
	_, err := configs.Load(t.Context(), path, options)
	dagtest.ExpectError(t, err, "HF_HUB_OFFLINE")
	lenient.CheckOnly = true
	config, err := configs.Load(t.Context(), path, lenient)
	if err != nil {
		t.Fatal(err)
	}
	dagtest.ExpectError(t, config.Warnings, "c.yaml:9: warning: ", "were not checked")
}

func FuzzLoad(f *testing.F) {
	f.Add(withKeys("any: &b {a: 1}\nmap: {<<: *b}\nwhen: x[0][1] > 1\non_error: {fallback: {keys: 1}}\ninputs: {x: [x, s.keys]}"), false)
	f.Add(`{"version": 1, "ensembles": {"e": {"inputs": {"x": {"type": "int8[2]", "default": [1, 2]}}, "outputs": {"y": "x"}}}}`, true)
	f.Fuzz(func(t *testing.T, content string, isJSON bool) {
		if strings.Contains(content, "file") {
			t.Skip("it could name any path or address")
		}
		config, err := configs.Load(t.Context(),
			testenv.File(t, map[bool]string{true: "c.json", false: "c.yaml"}[isJSON], content), options)
		if (config == nil) == (err == nil) || strings.Contains(fmt.Sprint(err), "panicked") {
			t.Errorf("got %v, %v", config, err)
		}
	})
}
