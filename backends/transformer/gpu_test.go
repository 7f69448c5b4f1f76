package transformer

import (
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/files"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

func save(t *testing.T, folder string, a *architecture) (path string) {
	t.Helper()
	source, err := checkpoint.Folder{Files: &files.Finder{}, Ref: folder}.Source(t.Context(), "", "fp32", a.write)
	if err == nil {
		err = source.Build(func(g engine.Graph) (err error) {
			path, err = g.Save(t.TempDir())
			return err
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// In fp32, so that rounding hides no fault.
func TestFormsAnswerAsThePlainGraph(t *testing.T) {
	type job struct {
		Name   string
		Models []string
		Inputs []map[string][][]int64
	}
	var jobs []job
	for _, name := range []string{"bert-embedding", "bert-qa", "distilbert-token", "roberta-sequence", "xlm-roberta-embedding", "mpnet-embedding"} {
		folder := filepath.Join(testenv.Root(), "backends", "transformer", "testdata", name)
		a, err := readArchitecture(filepath.Join(folder, "config.json"), folder, "")
		if err != nil {
			t.Fatal(err)
		}
		j := job{Name: name, Models: []string{save(t, folder, a), save(t, folder, a.in(paddedForm))}}
		if !a.family.relativeBias {
			j.Models = append(j.Models, save(t, folder, a.in(packedForm)))
		}
		unpadded := a.probes(engine.Options{MaxBatchSize: 1})[0]
		unpadded[attentionMask] = tensor.New(slices.Repeat([]int64{1}, unpadded[inputIDs].Len()), 1, unpadded[inputIDs].Len())
		for _, probe := range append(a.probes(engine.Options{}), unpadded) {
			inputs := map[string][][]int64{}
			for name, value := range probe {
				inputs[name] = slices.Collect(slices.Chunk(value.Int64s(), value.Dim(1)))
			}
			j.Inputs = append(j.Inputs, inputs)
		}
		jobs = append(jobs, j)
	}
	request, _ := json.Marshal(jobs)
	var answers [][][]float64 // by job and model
	if err := json.Unmarshal(testenv.Python(t, request, filepath.Join("testdata", "forms.py")), &answers); err != nil {
		t.Fatal(err)
	}
	for i, j := range jobs {
		for m, f := range []form{paddedForm, packedForm}[:len(j.Models)-1] {
			got, want := answers[i][m+1], answers[i][0]
			if len(want) == 0 || !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 5e-5 }) {
				t.Errorf("%s, %s:\n got %.5f\nwant %.5f", j.Name, f, got, want)
			}
		}
	}
}

func TestPackedFormRefusesAMaskedStart(t *testing.T) {
	for mask, refused := range map[[4]int64]bool{{1, 0, 1, 1}: false, {1, 1, 0, 1}: true, {0, 0, 1, 0}: true} {
		err := refuseMaskedStart([]tensor.Tensor{{}, tensor.New(mask[:], 2, 2)})
		if refused != (err != nil) || refused && dag.CodeOf(err) != dag.Invalid {
			t.Error(mask, err)
		}
	}
}
