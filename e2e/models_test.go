package e2e_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// A recorded answer is what transformers or sentence-transformers gave for a row. references/generate.py writes them.
type recorded struct {
	Row, Answer json.RawMessage
}

func recordedAnswers(t *testing.T, name string) (cases []recorded, rowsFile string) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "answers", name+".jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	var rows strings.Builder
	for line := range strings.Lines(string(data)) {
		var c recorded
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			t.Fatal(err)
		}
		cases = append(cases, c)
		rows.WriteString(string(c.Row) + "\n")
	}
	return cases, testenv.File(t, "rows.jsonl", rows.String())
}

// configFor has tutti write a model's config, and replaces each given text in it with the next.
func configFor(t *testing.T, model string, edits ...string) string {
	t.Helper()
	if strings.HasPrefix(model, "hf://") {
		testenv.Hub(t, model+"/config.json")
	}
	file := filepath.Join(t.TempDir(), "m.yaml")
	succeed(t, "", "config", "--model", model, "-y", "-o", file)
	text, err := os.ReadFile(file)
	if err == nil {
		err = os.WriteFile(file, []byte(strings.NewReplacer(edits...).Replace(string(text))), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func configInFP32(t *testing.T, model string, edits ...string) string {
	t.Helper()
	return configFor(t, model, append(edits, precisionLine, "precision: fp32")...)
}

// answersOf runs a file of rows, and returns each answer without its notes, and the notes.
func answersOf(t *testing.T, rows int, args ...string) (answers, notes []string) {
	t.Helper()
	for line := range strings.Lines(succeed(t, "", append([]string{"run"}, args...)...)) {
		var answer map[string]json.RawMessage
		if err := json.Unmarshal([]byte(line), &answer); err != nil {
			t.Fatal(err)
		}
		notes = append(notes, string(answer["_rows"]))
		delete(answer, "_rows")
		text, _ := json.Marshal(answer)
		answers = append(answers, string(text))
	}
	if len(answers) != rows {
		t.Fatalf("%d answers for %d rows", len(answers), rows)
	}
	return answers, notes
}

func expectRecorded(t *testing.T, name, config string, args ...string) (notes []string) {
	t.Helper()
	cases, rows := recordedAnswers(t, name)
	answers, notes := answersOf(t, len(cases), append([]string{config, "--input", rows}, args...)...)
	for i, c := range cases {
		if !dagtest.Similar(answers[i], string(c.Answer), 1e-4) {
			t.Errorf("%.150s\n got %.900s\nwant %.900s", c.Row, answers[i], c.Answer)
		}
	}
	return notes
}

func TestModelsAnswerAsInPython(t *testing.T) {
	for _, model := range []string{
		"hf://sentence-transformers/all-mpnet-base-v2",
		"hf://intfloat/e5-small-v2",
		"hf://FacebookAI/roberta-base",
		"hf://answerdotai/ModernBERT-base",
		"hf://cross-encoder/ms-marco-MiniLM-L6-v2",
		"hf://distilbert/distilbert-base-uncased-finetuned-sst-2-english",
		"hf://dslim/bert-base-NER",
		"hf://distilbert/distilbert-base-cased-distilled-squad",
		"testdata/models/prompted",
		"testdata/models/multi-label",
		"testdata/models/roberta-ner",
		"testdata/models/roberta-qa",
		"testdata/models/xlm-roberta-ner",
		"testdata/models/xlm-roberta-reranker",
		"testdata/models/st6-embedder",
		"testdata/models/st6-reranker",
		"testdata/models/st6-pair-classifier",
		"testdata/models/deberta-guard",
		"testdata/models/deberta-reranker",
		"testdata/models/deberta-ner",
		"testdata/models/deberta-qa",
		"testdata/models/bart-nli",
	} {
		t.Run(path.Base(model), func(t *testing.T) {
			edits := []string{"# start:", "start:", "# end:", "end:"}
			expectRecorded(t, path.Base(model), configInFP32(t, model, edits...))
			config := configFor(t, model, edits...)
			expectCloseByDefault(t, path.Base(model), config)
			if strings.HasPrefix(model, "hf://") {
				expectParts(t, serve(t, config).log(), autoArithmetic())
			}
		})
	}
}

func TestMiniLMIsCutAt256Tokens(t *testing.T) {
	for _, owner := range []string{"sentence-transformers", "Xenova"} {
		t.Run(owner, func(t *testing.T) {
			notes := expectRecorded(t, "all-MiniLM-L6-v2", configFor(t, "hf://"+owner+"/all-MiniLM-L6-v2"))
			if notes[0] != "" {
				t.Errorf("a short text has the note %s", notes[0])
			}
			expectParts(t, notes[4], "cut from 304 tokens to 256")
		})
	}
}

func TestANamedPromptHasItsOwnEnsemble(t *testing.T) {
	notes := expectRecorded(t, "prompted-query", configInFP32(t, "testdata/models/prompted"), "-e", "embed_query")
	expectParts(t, notes[len(notes)-1], "tokens to 80")
}

func TestAWrittenConfigSaysWhatItCuts(t *testing.T) {
	for _, name := range []string{"multi-label", "st6-embedder", "st6-reranker", "st6-pair-classifier"} {
		t.Run(name, func(t *testing.T) {
			cases, _ := recordedAnswers(t, name)
			for i, note := range expectRecorded(t, name, configInFP32(t, "testdata/models/"+name)) {
				if len(cases[i].Row) > 1000 {
					expectParts(t, note, "cut from")
				}
			}
		})
	}
}

func TestAWrittenRerankerGetsOneSigmoid(t *testing.T) {
	cases, _ := recordedAnswers(t, "st6-reranker")
	var pair struct{ Query, Text string }
	var answer struct{ Score, Logit float64 }
	if err := errors.Join(json.Unmarshal(cases[0].Row, &pair), json.Unmarshal(cases[0].Answer, &answer)); err != nil {
		t.Fatal(err)
	}
	s := serve(t, configInFP32(t, "testdata/models/st6-reranker"))
	for raw, score := range map[bool]float64{false: answer.Score, true: answer.Logit} {
		got := s.post(t, "/rerank", toJSON(t, map[string]any{"query": pair.Query, "texts": []string{pair.Text}, "raw_scores": raw})).body
		if want := fmt.Sprintf(`[{"index": 0, "score": %f}]`, score); !dagtest.Similar(got, want, 1e-4) {
			t.Errorf("with raw_scores %t: got %s, want %s", raw, got, want)
		}
	}
}

func TestConfigNamesTheCommit(t *testing.T) {
	const model = "hf://sentence-transformers/all-MiniLM-L6-v2"
	commit := filepath.Base(filepath.Dir(testenv.Hub(t, model+"/config.json")))
	config := succeed(t, "", "config", "--model", model)
	expectParts(t, config, `"tokenizer": "`+model+"@"+commit+`"`, `"model": "`+model+"@"+commit+`"`)
}

func TestConfigReplacesAFileOnlyWhenTold(t *testing.T) {
	const edited = "# an afternoon of edits\n"
	for kinds, want := range map[string]string{"clean": "kind: clean", "logging,classifier_output": "CLASSIFIER_OUTPUT"} {
		file := testenv.File(t, "mine.yaml", edited)
		args := []string{"config", "-p", kinds, "-y", "-o", file}
		refused := tutti(t, "", args...)
		expectParts(t, refused.stderr, "already exists", "--force")
		if got := string(testenv.Read(t, file)); refused.code != 1 || got != edited {
			t.Errorf("%s: exit %d, and the file holds %q", kinds, refused.code, got)
		}
		succeed(t, "", append(args, "--force")...)
		expectParts(t, string(testenv.Read(t, file)), want)
		succeed(t, "", args...) // the same text again loses nothing
	}
}

func TestConfigDownloadsNoWeights(t *testing.T) {
	needMiniLM(t)
	cache := t.TempDir()
	t.Setenv("HF_HUB_CACHE", cache)
	for _, owner := range []string{"sentence-transformers", "Xenova"} {
		config := testenv.File(t, "m.json", succeed(t, "", "config", "--model", "hf://"+owner+"/all-MiniLM-L6-v2"))
		expectParts(t, succeed(t, "", "check", config), "fp32[384]")
	}
	blobs, _ := filepath.Glob(filepath.Join(cache, "*", "blobs", "*"))
	for _, blob := range blobs {
		if info, err := os.Stat(blob); err != nil || info.Size() > 1<<20 {
			t.Errorf("%s was downloaded: %v", blob, err)
		}
	}
	if len(blobs) == 0 {
		t.Error("the cache was not used")
	}
}

func TestConfigCommand(t *testing.T) {
	// Every kind's skeleton is sound as far as it goes: all that check can fault is what was left to fill in.
	var names []string
	for line := range strings.Lines(succeed(t, "", "kinds")) {
		names = append(names, strings.Fields(line)[0])
	}
	for _, name := range []string{"all.json", "all.yaml"} {
		file := filepath.Join(t.TempDir(), name)
		succeed(t, "", "config", "-p", strings.Join(names, ","), "-o", file)
		faults := tutti(t, "", "check", file).stderr
		expectParts(t, faults, "REQUIRED")
		if strings.Contains(faults, "not valid") || strings.Contains(faults, "unknown key") || strings.Contains(faults, "given twice") {
			t.Errorf("%s is not a config:\n%s", name, faults)
		}
	}
	skeleton := testenv.File(t, "clean.yaml", succeed(t, "", "config", "--pipeline", "clean", "--yaml"))
	expectParts(t, succeed(t, "", "run", skeleton, "--text", " hi "), `{"text":"hi"}`)

	for want, args := range map[string][]string{
		`did you mean "tokenize"`: {"-p", "tokenise,pool"},
		"[model pipeline]":        {},
		"is read as JSON":         {"-p", "pool", "-y", "-o", filepath.Join(t.TempDir(), "m.json")},
		"write hf://owner/name":   {"--model", "owner/name"},
	} {
		r := tutti(t, "", append([]string{"config"}, args...)...)
		expectParts(t, r.stderr, want)
		if r.code != 1 || r.stdout != "" {
			t.Errorf("%v: exit %d with the output %q", args, r.code, r.stdout)
		}
	}
}
