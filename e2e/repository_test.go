package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

type wireOutput struct {
	Name, Datatype string
	Shape          []int
	Data           []any
}

// outputsOf returns the status of an inference, and its outputs by name.
func outputsOf(t *testing.T, s *server, model, inputs string) (int, []wireOutput) {
	t.Helper()
	r := s.post(t, "/v2/models/"+model+"/infer", `{"inputs": [`+inputs+`]}`)
	outputs := fromJSON[struct{ Outputs []wireOutput }](t, r.body).Outputs
	slices.SortFunc(outputs, func(a, b wireOutput) int { return strings.Compare(a.Name, b.Name) })
	return r.status, outputs
}

// Each model of the repository reports the shape that it was given, so a difference anywhere on the way shows.
func TestEnsemblesPassTensorsAsTritonDoes(t *testing.T) {
	testenv.Python(t, nil, "-c", "")
	repository, _ := filepath.Abs("testdata/shapes")
	theirs := &server{url: "http://" + testenv.Triton(t, repository).HTTP}
	ours := serve(t, repository, "--python", filepath.Join(testenv.Root(), ".venv"))
	input := func(name string, shape ...int) string {
		data := []int{0}
		for _, size := range shape {
			data = slices.Repeat(data, size)
		}
		for i := range data {
			data[i] = i
		}
		return fmt.Sprintf(`{"name": %q, "datatype": "INT32", "shape": %s, "data": %s}`, name, toJSON(t, shape), toJSON(t, data))
	}
	answered := 0
	for _, c := range [][2]string{
		{"batched", input("x", 2, 3)},
		{"batched", input("x", 9, 3)},
		{"batched", input("x", 3)},
		{"batched", input("x", 2, 3) + "," + input("copies", 1, 1)},
		{"batched", input("x", 1, 3) + "," + input("copies", 1, 1)},
		{"whole", input("x", 3)},
		{"lifted", input("x", 3)},
		{"dropped", input("x", 1, 3)},
		{"dropped", input("x", 2, 3)},
		{"grown", input("x", 2, 3)},
		{"grown", input("x", 2, 3) + "," + input("copies", 2, 1)},
		{"grown", input("x", 5, 3) + "," + input("copies", 5, 1)},
		{"nested", input("x", 1, 3, 1)},
		{"nested", input("x", 2, 3, 1)},
	} {
		wantStatus, want := outputsOf(t, theirs, c[0], c[1])
		if status, got := outputsOf(t, ours, c[0], c[1]); status != wantStatus || !reflect.DeepEqual(got, want) {
			t.Errorf("%s %s:\ngot  %d %v\nwant %d %v", c[0], c[1], status, got, wantStatus, want)
		} else if status == http.StatusOK {
			answered++
		}
	}
	if answered != 9 {
		t.Errorf("%d requests were answered", answered)
	}
}

func TestOverlayExample(t *testing.T) {
	needMiniLM(t)
	const model = "hf://sentence-transformers/all-MiniLM-L6-v2"
	testenv.Hub(t, model+"/config.json")
	texts := []string{"Where is my refund?", "", "The café 🙂 on the square sells nine kinds of bread."}
	want := fromJSON[reference](t, askPython(t, "texts", texts)).Embeddings
	s := serve(t, examples+"overlay/tutti.yaml")
	predicted := s.post(t, "/predict", toJSON(t, map[string]any{"sentence": texts}))
	expectEmbeddings(t, "from /predict", fromJSON[struct{ Embedding [][]float64 }](t, predicted.body).Embedding, want)

	// A client may also call the ensemble, or its models one by one, with the tensors of their configs.
	as := func(name string, out wireOutput) string {
		return toJSON(t, map[string]any{"name": name, "datatype": out.Datatype, "shape": out.Shape, "data": out.Data})
	}
	sentences := wireOutput{Datatype: "BYTES", Shape: []int{3, 1}, Data: []any{texts[0], texts[1], texts[2]}}
	_, whole := outputsOf(t, s, "sentences", as("sentence", sentences))
	_, tokens := outputsOf(t, s, "tokens", as("SENTENCE", sentences))
	if len(tokens) != 2 || tokens[0].Datatype != "INT32" || !slices.Equal(tokens[0].Shape, []int{3, 128}) {
		t.Fatalf("the tokens are %v", tokens)
	}
	_, states := outputsOf(t, s, "encoder", as("ids", tokens[0])+","+as("mask", tokens[1]))
	_, vectors := outputsOf(t, s, "vector", as("STATES", states[0])+","+as("MASK", tokens[1]))
	for how, out := range map[string]wireOutput{"from the ensemble": whole[0], "step by step": vectors[0]} {
		expectEmbeddings(t, how, slices.Collect(slices.Chunk(fromJSON[[]float64](t, toJSON(t, out.Data)), 384)), want)
	}

	// The lines that tutti overlay suggests are the example's.
	models, _ := filepath.Abs(examples + "overlay/models")
	expectParts(t, succeed(t, "", "check", models), "encoder, version 1: runs on a remote Triton", "send shape [rows,128]")
	expectParts(t, succeed(t, "", "graph", models, "-e", "sentences"), "ids <- tokens.IDS: int32[-1,128]")
	file := filepath.Join(t.TempDir(), "tutti.yaml")
	succeed(t, "", "overlay", models, "-o", file)
	expectParts(t, tutti(t, "", "overlay", models, "-o", file).stderr, "file exists")
	draft, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	replace(t, file, strings.NewReplacer("same:\n    # ", "same:\n    ", "hf://OWNER/NAME", model).Replace(string(draft)))
	got := fromJSON[struct{ Embedding []float64 }](t, succeed(t, "", "run", file, "--text", texts[0]))
	expectEmbeddings(t, "from the draft", [][]float64{got.Embedding}, want[:1])
}
