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
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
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

// feed returns all inputs of a form's graph, as forms.py takes them.
func feed(t *testing.T, a *architecture, b batch.Batch) map[string]any {
	t.Helper()
	host := a.host()
	added, err := host.Feed(b)
	if err != nil {
		t.Fatal(err)
	}
	inputs := map[string]any{}
	for i, declared := range slices.Concat(a.declare().Inputs, host.Inputs) {
		value := slices.Concat(b.Inputs, added)[i]
		inputs[declared.Name] = json.RawMessage(tensorjson.Append(nil, value))
	}
	return inputs
}

// joined returns a batch's rows end to end, each cut after its last real token.
func joined(t *testing.T, b batch.Batch) batch.Batch {
	t.Helper()
	ragged := batch.Batch{Ragged: true}
	for _, mask := range b.Inputs[1].Split() {
		bits := mask.Int64s()
		for bits[len(bits)-1] == 0 {
			bits = bits[:len(bits)-1]
		}
		ragged.Lengths = append(ragged.Lengths, len(bits))
	}
	for _, input := range b.Inputs {
		var all []int64
		for row, length := range ragged.Lengths {
			all = append(all, input.Index(row).Int64s()[:length]...)
		}
		ragged.Inputs = append(ragged.Inputs, tensor.New(all, 1, len(all)))
	}
	return ragged
}

// In fp32, so that rounding hides no fault.
func TestFormsAnswerAsThePlainGraph(t *testing.T) {
	type job struct {
		Name, Form, Model string
		Inputs            []map[string]any
	}
	var jobs []job
	for _, name := range []string{
		"bert-embedding", "bert-qa", "f16-relu", "distilbert-token", "roberta-sequence", "xlm-roberta-embedding", "mpnet-embedding", "mpnet-sequence",
		"modernbert-embedding", "modernbert-sequence", "modernbert-mean",
	} {
		folder := filepath.Join(testenv.Root(), "backends", "transformer", "testdata", name)
		a, err := readArchitecture(filepath.Join(folder, "config.json"), folder, "", nil)
		if err != nil {
			t.Fatal(err)
		}
		unpadded := a.probes(engine.Options{MaxBatchSize: 1})[0]
		unpadded[attentionMask] = tensor.New(slices.Repeat([]int64{1}, unpadded[inputIDs].Len()), 1, unpadded[inputIDs].Len())
		for _, f := range []form{"", paddedForm, fusedForm, packedForm} {
			if f == paddedForm && a.family.rotary {
				continue
			}
			j := job{Name: name, Form: string(f), Model: save(t, folder, a.in(f))}
			for _, probe := range append(a.probes(engine.Options{}), unpadded) {
				var b batch.Batch
				for _, in := range a.inputs() {
					b.Inputs = append(b.Inputs, probe[in.name])
				}
				if f == packedForm && !a.hasTokenAxis() {
					b = joined(t, b)
				}
				j.Inputs = append(j.Inputs, feed(t, a.in(f), b))
			}
			jobs = append(jobs, j)
		}
	}
	request, _ := json.Marshal(jobs)
	var answers [][]float64
	if err := json.Unmarshal(testenv.Python(t, request, filepath.Join("testdata", "forms.py")), &answers); err != nil {
		t.Fatal(err)
	}
	var want []float64
	for i, j := range jobs {
		if j.Form == "" {
			want = answers[i]
		}
		if got := answers[i]; len(want) == 0 || !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 5e-5 }) {
			t.Errorf("%s, %s:\n got %.5f\nwant %.5f", j.Name, j.Form, got, want)
		}
	}
}

func TestPackedFormRefusesAMaskedStart(t *testing.T) {
	for mask, refused := range map[[4]int64]bool{{1, 0, 1, 1}: false, {1, 1, 0, 1}: true, {0, 0, 1, 0}: true} {
		rows := tensor.New(mask[:], 2, 2)
		_, err := (&architecture{form: packedForm}).pack(batch.Batch{Inputs: []tensor.Tensor{rows, rows}})
		if refused != (err != nil) || refused && dag.CodeOf(err) != dag.Invalid {
			t.Error(mask, err)
		}
	}
}

func TestABatchIsSplitIfAnAverageIsNotFinite(t *testing.T) {
	nan := float32(math.NaN())
	inf := float32(math.Inf(1))
	for _, c := range []struct {
		averages tensor.Tensor
		split    bool
	}{
		{tensor.New([]float32{1, 2, 3, 4}, 2, 2), false},
		{tensor.New([]float32{1, nan, 3, inf}, 2, 2), true},
		{tensor.New([]float32{1, inf, 3, nan}, 2, 2), true},
		{tensor.New([]float32{1, nan}, 1, 2), false},
	} {
		if err := refuseSpoiledAverages([]tensor.Tensor{c.averages}); (err != nil) != c.split {
			t.Errorf("%v gave %v", c.averages.Float32s(), err)
		}
	}
}
