package passes

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"testing"

	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

// The answers of rewritten models are tested in backends/internal/engine.

var inInt16 = UseKernels(operators.Plan{Format: kernels.Int16})

// exports returns the files that e2e/references/exports.py writes. Each has two blocks.
func exports(t testing.TB) []string {
	t.Helper()
	files, _ := filepath.Glob("testdata/exports/*.onnx")
	if len(files) == 0 {
		t.Fatal("there are no exported models")
	}
	return files
}

func countOperators(g *onnxir.Graph) map[string]int {
	counts := map[string]int{}
	for _, n := range g.Proto().Graph.Node {
		counts[n.GetOpType()]++
	}
	return counts
}

func TestUseKernelsFindsEveryLayerOfAnExport(t *testing.T) {
	for _, file := range exports(t) {
		g := mustRead(t, testenv.Read(t, file))
		g.WeightsFolder = filepath.Dir(file)
		if !HasAttention(g) {
			t.Errorf("%s is not taken for a transformer", file)
		}
		if err := inInt16(g); err != nil {
			t.Fatal(err)
		}
		counts := countOperators(g)
		left := counts["MatMul"] + counts["Softmax"] + counts["Erf"] + counts["Gelu"] + counts["LayerNormalization"] + counts["ReduceMean"]
		if counts["Linear"] != 8 || counts["Attention"] != 2 || counts["Norm"] != 5 || left > 0 {
			t.Errorf("%s has %v", file, counts)
		}
	}
}

func TestUseKernelsLeavesAloneWhatIsNoLinearLayer(t *testing.T) {
	const graph = `g (float[N,2] x, float[2,2] given = {1,2,3,4}) => (float[] y) <float[2,2] w = {1,2,3,4}, float[1,2] c = {1,2}> { %s }`
	for _, body := range []string{
		"y = MatMul(x, given)",
		"y = MatMul(w, x)",
		"y = Gemm<transA=1>(x, w)",
		"y = Gemm<alpha=2.0>(x, w)",
		"y = Gemm(x, w, c)",
	} {
		if model, err := apply(inInt16, testenv.Read(t, testenv.ONNX(t, fmt.Sprintf(graph, body)))); model != nil || err != nil {
			t.Errorf("%s is rewritten, or fails with %v", body, err)
		}
	}
}

func FuzzUseKernels(f *testing.F) {
	for _, file := range exports(f) {
		f.Add(testenv.Read(f, file))
	}
	f.Fuzz(func(t *testing.T, model []byte) {
		rewritten, _ := apply(inInt16, model)
		if rewritten == nil || bytes.Contains(model, []byte(onnxir.Prefix)) {
			return
		}
		if _, err := newDataflow(mustRead(t, rewritten)); err != nil {
			t.Errorf("the rewritten model is unsound: %v", err)
		}
	})
}

// lookUp returns a graph that reads rows of a table, and then does what more adds.
func lookUp(rows, width int, value func(i int) float32, more func(g *onnxir.Graph, table onnxir.Value)) *onnxir.Graph {
	g := new(onnxir.Graph)
	table := g.Weight(onnxir.Float32, []int{rows, width}, func(w io.Writer) error {
		values := make([]float32, rows*width)
		for i := range values {
			values[i] = value(i)
		}
		_, err := w.Write(tensor.Vector(values).Raw())
		return err
	})
	g.Output("y", g.Op("Gather", table, g.Input("ids", onnxir.Int64)), onnxir.Float32)
	more(g, table)
	return g
}

func TestRoundTables(t *testing.T) {
	wave := func(i int) float32 { return float32(math.Sin(float64(i))) }
	nothing := func(*onnxir.Graph, onnxir.Value) {}
	tied := func(g *onnxir.Graph, table onnxir.Value) { g.Output("z", g.Op("Transpose", table), onnxir.Float32) }
	for name, c := range map[string]struct {
		graph *onnxir.Graph
		share float64 // of its bytes that the model keeps
	}{
		"a large table": {lookUp(4096, 257, wave, nothing), 0.5},
		"a small table": {lookUp(512, 257, wave, nothing), 1},
		"a tied table":  {lookUp(4096, 257, wave, tied), 1},
	} {
		before, _ := c.graph.Encode()
		if err := RoundTables(c.graph); err != nil {
			t.Fatal(err)
		}
		after, err := c.graph.Encode()
		if share := float64(len(after)) / float64(len(before)); err != nil || math.Abs(share-c.share) > 0.01 {
			t.Errorf("%s: %.2f of the bytes are left, want %v; %v", name, share, c.share, err)
		}
	}

	infinite := lookUp(4096, 257, func(i int) float32 { return 1 / float32(i-9000) }, nothing)
	if err := RoundTables(infinite); err != nil {
		t.Fatal(err)
	}
	if _, err := infinite.Encode(); err == nil {
		t.Error("an infinity is rounded")
	}
}

func TestARoundedRowIsWithinHalfAStep(t *testing.T) {
	for _, row := range [][]float32{{0, 0}, {1, -0.3, 1e-6}, {-3e38, 1e38}, {-7, 7, 6.9999}, {1e-30, -2e-31}} {
		integers, scale := roundRow(nil, row)
		for i, value := range row {
			if got := float64(integers[i]) * float64(scale); math.Abs(got-float64(value)) > 0.51*float64(scale) {
				t.Errorf("%v: element %d has become %v", row, i, got)
			}
		}
	}
}
