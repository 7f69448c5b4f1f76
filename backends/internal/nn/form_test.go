package nn_test

import (
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/models"
	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/tensor"
)

func save(t *testing.T, form engine.Form) (path string) {
	t.Helper()
	err := form.Build(func(g *onnxir.Graph) (err error) {
		path, err = g.Save(t.TempDir())
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// feed returns all inputs of a form's graph, as forms.py takes them.
func feed(t *testing.T, model *nn.Encoder, form engine.Form, probe map[string]tensor.Tensor) map[string]any {
	t.Helper()
	var b batch.Batch
	for _, in := range model.Text.Inputs() {
		b.Inputs = append(b.Inputs, probe[in.Name])
	}
	if form.Ragged {
		b = joined(t, b)
	}
	added, err := form.Host.Feed(b)
	if err != nil {
		t.Fatal(err)
	}
	inputs := map[string]any{}
	for i, declared := range slices.Concat(model.Declare().Inputs, form.Host.Inputs) {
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

// A job is one form of a model, for forms.py to run.
type job struct {
	Name, Form, Model string
	Inputs            []map[string]any
}

// jobsOf returns a job for each form of one of the transformer kind's tiny models, the plain form first.
func jobsOf(t *testing.T, name string) (jobs []job) {
	t.Helper()
	folder := filepath.Join(testenv.Root(), "backends", "transformer", "testdata", name)
	options := models.EncoderOptions{Name: name}
	if strings.HasPrefix(name, "sparse-") { // these have tokenizers, and lie with the other whole models
		folder = filepath.Join(testenv.Root(), "e2e", "testdata", "models", name)
		options.Head = modelconfig.Sparse
		options.Sparse.Sums = name == "sparse-xlm-roberta"
	}
	model, err := models.ReadEncoder(filepath.Join(folder, "config.json"), options)
	if err != nil {
		t.Fatal(err)
	}
	weights, err := checkpoint.Folder{Files: &files.Finder{}, Ref: folder}.Locate(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	unpadded := model.Probes(engine.Options{MaxBatchSize: 1})[0]
	length := unpadded[nn.InputIDs].Len()
	unpadded[nn.AttentionMask] = tensor.New(slices.Repeat([]int64{1}, length), 1, length)

	for _, formName := range []string{"", "padded", "fused", "packed"} {
		if formName == "padded" && !model.RunsOnTensorRT() {
			continue
		}
		form := model.InForm(weights, formName)
		j := job{Name: name, Form: formName, Model: save(t, form)}
		for _, probe := range append(model.Probes(engine.Options{}), unpadded) {
			j.Inputs = append(j.Inputs, feed(t, model, form, probe))
		}
		jobs = append(jobs, j)
	}
	return jobs
}

// In fp32, so that rounding hides no fault.
func TestFormsAnswerAsThePlainGraph(t *testing.T) {
	var jobs []job
	for _, name := range []string{
		"bert-embedding", "bert-qa", "f16-relu", "distilbert-token", "roberta-sequence", "xlm-roberta-embedding",
		"mpnet-embedding", "mpnet-sequence", "modernbert-embedding", "modernbert-sequence", "modernbert-mean",
		"sparse-distilbert", "sparse-xlm-roberta",
		"llama-embedding", "llama-sequence", "llama-bidirectional", "mistral-embedding", "mistral-bidirectional", "qwen2-embedding",
		"qwen3-embedding", "qwen3-sequence", "gemma3-embedding", "gemma3-sequence",
		"nomic-embedding", "nomic-sequence", "gte-embedding", "gte-sequence", "new-embedding", "new-sequence",
		"deberta-embedding", "deberta-sequence", "deberta-qa", "deberta-c2p", "deberta-p2c", "deberta-absolute", "bart-sequence",
	} {
		jobs = append(jobs, jobsOf(t, name)...)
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
