package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// references/fallback.py made these exports with the commands that tutti printed, from folders that transformers 5 saved.
func TestAFamilyThatIsLackingRunsFromItsExport(t *testing.T) {
	for _, name := range []string{
		"electra-embedder", "electra-reranker", "electra-ner", "albert-classifier", "mobilebert-qa", "gpt2-embedder",
	} {
		t.Run(name, func(t *testing.T) {
			folder := filepath.Join("testdata", "models", name)
			expectParts(t, tutti(t, "", "config", "--model", folder).stderr, "own onnx/model.onnx", "is not implemented")

			edits := []string{"# start:", "start:", "# end:", "end:"}
			expectCloseByDefault(t, name, configFor(t, folder, edits...))
			edits = append(edits, "kind: onnx", "kind: onnx\n        precision: fp32")
			expectRecorded(t, name, configFor(t, folder, edits...))
			expectRecorded(t, name, configFor(t, filepath.Join(folder, "onnx", "model.onnx"), edits...))
		})
	}
}

func TestALoneFileAnswersAsItsLibrary(t *testing.T) {
	for _, name := range []string{
		"sklearn-zipmap", "sklearn-forest", "sklearn-regressor", "sklearn-two-targets", "sklearn-table", "sklearn-tfidf",
		"torch-fixed", "torch-free",
	} {
		t.Run(name, func(t *testing.T) {
			config := configFor(t, filepath.Join("testdata", "onnx", name+".onnx"))
			expectRecorded(t, name, config)

			cases, _ := recordedAnswers(t, name)
			got := serve(t, config).post(t, "/predict", string(cases[1].Row)).body
			if !dagtest.Similar(got, string(cases[1].Answer), 1e-4) {
				t.Errorf("/predict gives %s, want %s", got, cases[1].Answer)
			}
		})
	}
}

// expectRecordedFromCSV runs the recorded rows as a table. record returns the line for a row.
func expectRecordedFromCSV(t *testing.T, name, config, header string, record func(row map[string]any) string) {
	t.Helper()
	cases, _ := recordedAnswers(t, name)
	lines := []string{header}
	for _, c := range cases {
		var row map[string]any
		if err := json.Unmarshal(c.Row, &row); err != nil {
			t.Fatal(err)
		}
		lines = append(lines, record(row))
	}
	answers, _ := answersOf(t, len(cases), config, "--input", testenv.File(t, "rows.csv", strings.Join(lines, "\n")))
	for i, c := range cases {
		if !dagtest.Similar(answers[i], string(c.Answer), 1e-4) {
			t.Errorf("%s: got %s, want %s", lines[i+1], answers[i], c.Answer)
		}
	}
}

func TestALoneFileReadsATable(t *testing.T) {
	config := configFor(t, "testdata/onnx/sklearn-table.onnx")
	expectRecordedFromCSV(t, "sklearn-table", config, "Home Town,age,rooms", func(row map[string]any) string {
		return fmt.Sprint(row["home_town"], ",", row["age"], ",", row["rooms"])
	})

	// The table has its columns in another order than the model.
	const columns = "sepal length (cm),sepal.width,model,4"
	config = testenv.File(t, "m.json", succeed(t, "", "config", "--model", "testdata/onnx/sklearn-zipmap.onnx", "--columns", columns))
	expectRecordedFromCSV(t, "sklearn-zipmap", config, "4,model,sepal.width,sepal length (cm)", func(row map[string]any) string {
		x := row["X"].([]any)
		return fmt.Sprint(x[3], ",", x[2], ",", x[1], ",", x[0])
	})
}

func TestALoneFileOnTheHubGetsTheConfigOfItsRepository(t *testing.T) {
	const repository = "hf://Xenova/all-MiniLM-L6-v2"
	commit := filepath.Base(filepath.Dir(testenv.Hub(t, repository+"/config.json")))
	config := succeed(t, "", "config", "--model", repository+"/onnx/model.onnx")
	expectParts(t, config, repository+"@"+commit+"/onnx/model.onnx")
	expectRecorded(t, "all-MiniLM-L6-v2", testenv.File(t, "m.json", config))
}

func TestAFileBesideOnlyATokenizerTakesText(t *testing.T) {
	folder := t.TempDir()
	for _, file := range []string{"onnx/model.onnx", "tokenizer.json", "tokenizer_config.json"} {
		content := testenv.Read(t, filepath.Join("testdata", "models", "electra-reranker", file))
		if err := os.WriteFile(filepath.Join(folder, filepath.Base(file)), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	expectCloseByDefault(t, "electra-reranker", configFor(t, filepath.Join(folder, "model.onnx")))
}

func (b bucketOfModels) testLoneFile(t *testing.T) {
	useEmptyS3Cache(t)
	b.Put(t, "lone/iris.onnx", string(testenv.Read(t, "testdata/onnx/sklearn-zipmap.onnx")))
	expectRecorded(t, "sklearn-zipmap", configFor(t, b.Ref("lone/iris.onnx")))
}
