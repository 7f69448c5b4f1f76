package modules_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tutti-gateway/tutti/backends/modules"
	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// The tests in e2e hold whole models to the answers of sentence-transformers.

var kind = modules.Kind(onnx.NewRuntime(2, nil))

func tiny(name string) string {
	return filepath.Join(testenv.Root(), "e2e", "testdata", "models", name)
}

func config(model, vector, keys string) string {
	return fmt.Sprintf(`{version: 1, ensembles: {main: {inputs: {embedding: %q}, outputs: {out: m.embedding},
		steps: [{name: m, kind: modules, model: %q, %s}]}}}`, vector, model, keys)
}

func TestNormalizeAloneTakesAnyWidth(t *testing.T) {
	dagtest.Run(t, dagtest.Case{Config: config(tiny("st6-poolings"), "fp32[-1]", ""), Rows: []dagtest.Example{
		{In: `{"embedding": [3, -4]}`, Out: `{"out": [0.6, -0.8]}`},
		{In: `{"embedding": [0, 0]}`, Out: `{"out": [0, 0]}`},
		{In: `{"embedding": [1, 1, 1, 1]}`, Out: `{"out": [0.5, 0.5, 0.5, 0.5]}`},
	}}, kind)
}

func TestARowIsAnsweredAloneAsInABatch(t *testing.T) {
	text := config(tiny("st6-dense"), "fp32[-1]", "")
	plan := dagtest.Open(t, text, kind)
	examples := []dagtest.Example{{In: `{"embedding": [1, 2, 3]}`, Err: "fp32[8]"}}
	for _, row := range []string{`{"embedding": [1, 2, 3, 4, 5, 6, 7, 8]}`, `{"embedding": [0, 0, 0, -1, 0, 0, 0, 0]}`} {
		alone, err := dagtest.Ask(t, plan, row)
		if err != nil {
			t.Fatal(err)
		}
		examples = append(examples, dagtest.Example{In: row, Out: alone})
	}
	dagtest.Run(t, dagtest.Case{Config: text, Rows: examples}, kind)
}

func TestWhatIsRefusedAtLoad(t *testing.T) {
	for want, text := range map[string]string{
		"fp32[5]":               config(tiny("st6-dense"), "fp32[5]", ""),
		"fp32[-1,8]":            config(tiny("st6-dense"), "fp32[-1,8]", ""),
		"no Router module":      config(tiny("st6-dense"), "fp32[8]", "route: query"),
		`did you mean "query"`:  config(tiny("st6-two-heads"), "fp32[8]", "route: querry"),
		"found no modules.json": config(tiny("roberta-qa"), "fp32[8]", ""),
		"remove this step":      config(tiny("st6-embedder"), "fp32[8]", ""),
	} {
		_, err := dagtest.Load(t, text, kind)
		dagtest.ExpectError(t, err, want)
	}
}

func TestAFaultInTheWeightsNamesItsModule(t *testing.T) {
	sound := testenv.Read(t, filepath.Join(tiny("st6-dense"), "7_Dense", "model.safetensors"))
	other := testenv.Read(t, filepath.Join(tiny("st6-dense"), "4_Dense", "model.safetensors"))
	for _, c := range []struct {
		file    string
		content []byte
		want    string
	}{
		{"model.safetensors", sound[:len(sound)-1], "cut short"},
		{"model.safetensors", other, "has shape [12 8], but config.json asks for [12 12]"},
		{"pytorch_model.bin", sound, "SentenceTransformer(MODEL).save(FOLDER)"},
	} {
		folder := t.TempDir()
		err := errors.Join(
			os.CopyFS(folder, os.DirFS(tiny("st6-dense"))),
			os.Remove(filepath.Join(folder, "7_Dense", "model.safetensors")),
			os.WriteFile(filepath.Join(folder, "7_Dense", c.file), c.content, 0o600),
		)
		if err != nil {
			t.Fatal(err)
		}
		_, err = dagtest.Load(t, config(folder, "fp32[8]", ""), kind)
		dagtest.ExpectError(t, err, "7_Dense", c.want)
	}
}
