package e2e_test

import (
	"encoding/xml"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestHelp(t *testing.T) {
	expectParts(t, succeed(t, "", "--help"), "serve", "run", "check", "graph", "config")
	expectParts(t, succeed(t, "", "serve", "--help"), "--http", "127.0.0.1:8000")
}

func TestRun(t *testing.T) {
	needMiniLM(t)
	expectParts(t, succeed(t, "", "run", "--text", "I was charged twice"), `{"label":"billing","score":`)
	expectParts(t, succeed(t, "hi\n", "run", "-e", "embed"), `{"embedding":[`)
	got := tutti(t, "", "run", "--input",
		testenv.File(t, "rows.csv", "id;text\r\n1;I forgot my password\r\n2;caf\xe9\r\n3;\"Where is\nmy parcel?\"\r\n"))
	if !regexp.MustCompile(`^{"label":"login".*\n{"error":"line 3: .*UTF-8.*\n{"label":"delivery".*\n$`).MatchString(got.stdout) ||
		got.code != 1 {
		t.Errorf("exit %d:\n%s", got.code, got.stdout)
	}
	expectParts(t, got.stderr, "1 of 3 rows failed")
}

func TestRunShowsProgressOnATerminal(t *testing.T) {
	config := testenv.File(t, "c.yaml", "{version: 1, ensembles: {e: {inputs: {text: string}, outputs: {text: text}}}}")
	rows := testenv.File(t, "rows.txt", strings.Repeat("a row\n", 5000))
	screen := testenv.Python(t, nil, "-c", "import pty, sys; pty.spawn(['sh', '-c', '\"$@\" >/dev/null', 'sh', *sys.argv[1:]])",
		binary, "run", config, "--input", rows)
	expectParts(t, string(screen), " rows ", "%")
	if got := tutti(t, "", "run", config, "--input", rows); got.stderr != "" {
		t.Errorf("with no terminal it wrote %q", got.stderr)
	}
}

func TestCheckReportsEveryFault(t *testing.T) {
	needMiniLM(t)
	path := testenv.File(t, "bad.yaml", `version: 1
ensembles:
  e:
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "`+minilm+`tokenizer.json", max_lngth: 8, dtype: int32}
      - {name: encoder, kind: onnx, model: "`+minilm+`onnx/model.onnx"}
      - {name: best, kind: classify}
      - {name: a, kind: pool, inputs: {last_hidden_state: b.embedding}}
      - {name: b, kind: pool, inputs: {last_hidden_state: a.embedding}}
    outputs: {label: best.lable}
`)
	got := tutti(t, "", "check", path)
	expectParts(t, got.stderr, path+`:6: step "tokens": unknown key "max_lngth": did you mean "max_length"?`,
		`:7: step "encoder": input "input_ids" needs int64[...], but tokens.input_ids is int32[-1]`,
		`:8: step "best": input "logits" (number[-1]) is not wired`, ":9: steps form a cycle: a -> b -> a", `:11: output "label"`)
	if got.code != 1 {
		t.Errorf("exit %d", got.code)
	}
}

func TestCheckDownloadsNoWeights(t *testing.T) {
	needMiniLM(t)
	cache := t.TempDir()
	t.Setenv("HF_HUB_CACHE", cache)
	expectParts(t, succeed(t, "", "check"), "ok embed(text: string) -> embedding: fp32[384]")
	if models, _ := filepath.Glob(cache + "/*/snapshots/*/onnx/*"); models != nil {
		t.Errorf("it fetched %v", models)
	}
}

func TestADamagedModelIsRemovedFromTheCache(t *testing.T) {
	needMiniLM(t)
	cache := t.TempDir()
	t.Setenv("HF_HUB_CACHE", cache)
	model := testenv.Hub(t, minilm+"onnx/model_quantized.onnx")
	if !strings.HasPrefix(model, cache) {
		t.Fatalf("%s is not the test's own copy", model)
	}
	if err := os.Truncate(model, 1<<20); err != nil {
		t.Fatal(err)
	}
	config := testenv.File(t, "c.yaml", `{version: 1, ensembles: {e: {inputs: {input_ids: "int64[-1]", attention_mask: "int64[-1]"},
		steps: [{name: m, kind: onnx, model: "`+minilm+`onnx/model_quantized.onnx"}], outputs: {h: m.last_hidden_state}}}}`)
	const row = `{"input_ids": [101], "attention_mask": [1]}`
	expectParts(t, tutti(t, row, "run", config).stderr, "was damaged and is now removed")
	expectParts(t, succeed(t, row, "run", config), `{"h":[[`)
}

func TestGraph(t *testing.T) {
	config := testenv.File(t, "c.yaml", `{version: 1, ensembles: {'<e> & "f"': {inputs: {last_hidden_state: "fp32[-1,4]", n: int64},
		steps: [{name: 'a"]<b>', kind: pool, when: 'n < 3'}], outputs: {v: 'a"]<b>.embedding', n: n}}}}`)
	expectParts(t, succeed(t, "", "graph", config), `a"]<b> (pool), when n < 3`,
		"last_hidden_state <- last_hidden_state: fp32[-1,4]", "-> embedding: fp32[4]")
	expectParts(t, succeed(t, "", "graph", config, "--format", "mermaid"),
		"flowchart TD", `n0_2["a#34;]#60;b#62; (pool)<br>when n #60; 3"]`,
		`n0_2 -->|"embedding: fp32[4]"| n0_3`)
	var picture struct {
		Text []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(succeed(t, "", "graph", config, "--format", "svg")), &picture); err != nil {
		t.Fatal(err)
	}
	expectParts(t, strings.Join(picture.Text, "\n"), `<e> & "f"`, `a"]<b> (pool)`, "v: fp32[4]")

	if _, err := exec.LookPath("dot"); err != nil {
		testenv.Missing(t, "Graphviz is not installed")
	}
	dot := exec.CommandContext(t.Context(), "dot", "-Tplain")
	dot.Stdin = strings.NewReader(succeed(t, "", "graph", config, "--format", "dot"))
	plain, err := dot.CombinedOutput()
	expectParts(t, string(plain), "edge n0_2 n0_3", "embedding: fp32[4]")
	if err != nil {
		t.Error(err)
	}
}

func TestTheReferenceIsCurrent(t *testing.T) {
	if page, err := os.ReadFile("../docs/steps.md"); err != nil || string(page) != succeed(t, "", "kinds", "--markdown") {
		t.Errorf("docs/steps.md is out of date: run make docs (%v)", err)
	}
}

func TestFilesThatAreThereCostNoNetworkCall(t *testing.T) {
	needMiniLM(t)
	hub := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the hub was asked for %s", r.URL)
	}))
	defer hub.Close()
	// A cache with only the two files that the config names, as Python's hf_hub_download leaves it.
	cache := t.TempDir()
	commit := regexp.MustCompile(`@([0-9a-f]{40})/`).FindStringSubmatch(string(testenv.Read(t, examples+"triage.yaml")))[1]
	repository := filepath.Join(cache, "models--Xenova--all-MiniLM-L6-v2")
	snapshot := filepath.Join(repository, "snapshots", commit)
	if err := errors.Join(
		os.MkdirAll(filepath.Join(snapshot, "onnx"), 0o700), os.Mkdir(filepath.Join(repository, "refs"), 0o700),
		os.WriteFile(filepath.Join(repository, "refs", "main"), []byte(commit), 0o600),
		os.Symlink(testenv.Hub(t, minilm+"tokenizer.json"), filepath.Join(snapshot, "tokenizer.json")),
		os.Symlink(testenv.Hub(t, minilm+"onnx/model.onnx"), filepath.Join(snapshot, "onnx", "model.onnx")),
	); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HF_HUB_CACHE", cache)
	t.Setenv("HF_ENDPOINT", hub.URL)
	expectParts(t, succeed(t, "", "run", "--text", "I was charged twice"), `"billing"`)
}
