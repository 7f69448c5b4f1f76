package engine_test

import (
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	textInputs  = `input_ids: "int64[-1]", attention_mask: "int64[-1]"`
	imageInputs = `pixel_values: "fp32[3,4,4]"`
	someTexts   = `{"input_ids": [[5,9,30,4,4,17,3,8,8], [7], [3,4,5,6,7,8,9,10]], ` +
		`"attention_mask": [[1,1,1,1,1,1,1,1,1], [1], [1,1,1,0,1,1,1,1]]}`
)

func exported(name string) string {
	return filepath.Join(testenv.Root(), "backends", "internal", "passes", "testdata", "exports", name)
}

// openFile loads a model in a runtime of its own, and returns its arithmetic too.
func openFile(t *testing.T, file, inputs, output, keys string) (*dag.Plan, string) {
	t.Helper()
	if kernels.Fastest() == nil {
		t.Skip("there are no kernels for this processor")
	}
	plan := dagtest.Open(t, fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {%s}, outputs: {y: m.%s},
		steps: [{name: m, kind: onnx, device: cpu, model: %q, %s}]}}}`, inputs, output, file, keys), onnx.Kind(onnx.NewRuntime(2, nil)))
	steps, _ := plan.Describe()
	return plan, steps[0].Arithmetic
}

func mustAsk(t *testing.T, plan *dag.Plan, request string) string {
	t.Helper()
	reply, err := dagtest.Ask(t, plan, request)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func captureLog(t *testing.T, level slog.Level) *strings.Builder {
	t.Helper()
	var log strings.Builder
	before := slog.Default()
	t.Cleanup(func() { slog.SetDefault(before) })
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: level})))
	return &log
}

func TestEachWayOfExportingAnswersAsInFP32(t *testing.T) {
	files, _ := filepath.Glob(exported("*.onnx"))
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			inputs := textInputs
			request := someTexts
			if strings.HasPrefix(filepath.Base(file), "vit") {
				inputs = imageInputs
				plane := "[[0.1,-1,0.3,0.9],[0.5,0.2,0,-0.4],[1,1,-1,0.7],[0,0.6,0.8,-0.2]]"
				request = fmt.Sprintf(`{"pixel_values": [%s,%[1]s,%[1]s]}`, plane)
			}
			exact, _ := openFile(t, file, inputs, "last_hidden_state", "rewrite: false")
			want := mustAsk(t, exact, request)
			for precision, c := range map[string]struct {
				arithmetic string
				tolerance  float64
			}{"auto": {"int16", 5e-4}, "fp32": {"fp32", 1e-5}, "int8": {"int8", 0.15}, "fp16": {"fp16", 0.01}} {
				plan, arithmetic := openFile(t, file, inputs, "last_hidden_state", "precision: "+precision)
				if got := mustAsk(t, plan, request); arithmetic != c.arithmetic || !dagtest.Similar(got, want, c.tolerance) {
					t.Errorf("%s runs in %s\n got %.300s\nwant %.300s", precision, arithmetic, got, want)
				}
			}
		})
	}
	if len(files) == 0 {
		t.Error("there are no exported models")
	}
}

func TestARowThatIsNotFiniteComesOutAsInFP32AndSpoilsNoOther(t *testing.T) {
	run := func(keys string, corners ...float32) (states [][]float32) {
		plan, _ := openFile(t, exported("vit-sdpa-dynamo.onnx"), imageInputs, "last_hidden_state", "instances: 1, "+keys)
		request := &dag.Request{Rows: dag.NewRows(len(corners), 1)}
		for i, corner := range corners {
			request.Rows[i].Values[0] = tensor.New(append(make([]float32, 47), corner), 3, 4, 4)
		}
		rows, err := plan.Run(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		for _, row := range rows {
			states = append(states, row.Values[0].Float32s())
		}
		return states
	}
	corners := []float32{float32(math.NaN()), 1, float32(math.Inf(1)), 1, float32(math.Inf(-1)), 1}
	got := run("precision: auto", corners...)
	want := run("precision: fp32", corners...)
	alone := run("precision: auto", 1)[0]
	for row, corner := range corners {
		sameKind := func(a, b float32) bool { return math.IsNaN(float64(a)) == math.IsNaN(float64(b)) }
		if !slices.EqualFunc(got[row], want[row], sameKind) || corner == 1 && !slices.Equal(got[row], alone) {
			t.Errorf("with a pixel of %v: got %v, and in fp32 %v", corner, got[row], want[row])
		}
	}
}

func TestAModelThatIsNoTransformerStaysInFP32UnlessAsked(t *testing.T) {
	file := testenv.ONNX(t, `g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {0.001, 0.002, 0.3, -0.7}> { y = MatMul(x, w) }`)
	const row = `{"x": [812.5, 0.37]}`
	for precision, want := range map[string]string{"auto": "fp32", "int16": "int16", "int8": "int8"} {
		plan, arithmetic := openFile(t, file, `x: "fp32[2]"`, "y", "precision: "+precision)
		tolerance := map[string]float64{"fp32": 1e-6, "int16": 1e-3, "int8": 0.3}[want]
		if got := mustAsk(t, plan, row); arithmetic != want || !dagtest.Similar(got, `{"y": [0.9235, 1.366]}`, tolerance) {
			t.Errorf("%s runs in %s, and gives %s", precision, arithmetic, got)
		}
	}
	_, err := dagtest.Load(t, fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {x: "fp32[2]"}, outputs: {y: m.y},
		steps: [{name: m, kind: onnx, model: %q, rewrite: false, precision: int8}]}}}`, file), onnx.Kind(onnx.NewRuntime(1, nil)))
	dagtest.ExpectError(t, err, "int8 rewrites the model, which rewrite: false forbids")
}

// cancelling is a block with two linear layers. Each has an offset added to its input, which its bias takes away again.
// A large one leaves too few bits for the rest.
func cancelling(t *testing.T, first, second float64) string {
	t.Helper()
	return testenv.ONNX(t, fmt.Sprintf(`g (int64[batch,T] input_ids, int64[batch,T] attention_mask) => (float[batch,T,2] y)
		<float[32,2] table = {%s}, float[2,2] w = {0.3,-0.7, 0.2,0.9}, float[2,2] v = {0.3,-0.7, 0.2,0.9},
		float[2] o = {%f,0}, float[2] b = {%f,%f}, float[2] p = {%f,0}, float[2] c = {%f,%f}> {
		x = Gather(table, input_ids)  keys = Transpose<perm=[0,2,1]>(x)  scores = MatMul(x, keys)  weights = Softmax(scores)
		mixed = MatMul(weights, x)  raised = Add(mixed, o)  product = MatMul(raised, w)  h = Add(product, b)
		again = Add(h, p)  other = MatMul(again, v)  g = Add(other, c)  y = Add(g, x) }`,
		strings.Repeat("0.1,0.9, -0.6,0.3, 0.7,-0.8, 0.45,0.2,", 7)+"1,0, 0,1, -1,0, 0,-1",
		first, -0.3*first, 0.7*first, second, -0.3*second, 0.7*second))
}

func TestWhatIsTooFarFromFP32StaysInIt(t *testing.T) {
	for want, offsets := range map[string][2]float64{
		"int16":                             {0, 0},
		"int16, with 1 of 2 layers in fp32": {0, 2000},
		"fp32":                              {2000, 2000},
	} {
		log := captureLog(t, slog.LevelWarn)
		file := cancelling(t, offsets[0], offsets[1])
		exact, _ := openFile(t, file, textInputs, "y", "precision: fp32")
		for range 2 { // the second goes by the kept verdict
			plan, arithmetic := openFile(t, file, textInputs, "y", "")
			if got := mustAsk(t, plan, someTexts); arithmetic != want || !dagtest.Similar(got, mustAsk(t, exact, someTexts), 1e-3) {
				t.Errorf("got %s, want %s; it answers %s", arithmetic, want, got)
			}
		}
		if strings.Contains(log.String(), "not close enough to fp32") != (want == "fp32") {
			t.Errorf("%s: the log has %q", want, log)
		}
	}
}

func TestAModelThatCannotBeCheckedStaysInFP32AndTheLogSaysWhy(t *testing.T) {
	const graph = `g (int64[batch,T] input_ids, int64[batch,T] attention_mask) => (%s y) <%s> {
		x = Gather(table, %s)  keys = Transpose<perm=[0,2,1]>(x)  scores = MatMul(x, keys)  weights = Softmax(scores)
		mixed = MatMul(weights, x)  h = MatMul(mixed, wo)  y = %s }`
	for cause, model := range map[string]string{
		"no output of floats": fmt.Sprintf(graph, "int64[batch,T]", blockWeights, "input_ids", "ArgMax<axis=2, keepdims=0>(h)"),
		"no test inputs": strings.Replace(fmt.Sprintf(graph, "float[batch,T,4]", blockWeights, "ids", "Identity(h)"),
			"x = ", "ids = Mul(input_ids, attention_mask)  x = ", 1),
	} {
		log := captureLog(t, slog.LevelWarn)
		_, arithmetic := openFile(t, testenv.ONNX(t, model), textInputs, "y", "")
		if arithmetic != "fp32" || !strings.Contains(log.String(), cause) {
			t.Errorf("with %s, it runs in %s, and logs %q", cause, arithmetic, log)
		}
	}
}

func TestAModelIsCheckedOnlyUntilItsVerdictIsKept(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a variable for the cache folder")
	}
	file := cancelling(t, 0, 0)
	_, library, err := onnx.NewRuntime(1, nil).Load(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	cache := t.TempDir()
	t.Setenv("TUTTI_ONNXRUNTIME", library)
	t.Setenv("XDG_CACHE_HOME", cache)
	expect := func(when string, checked bool, want string) {
		log := captureLog(t, slog.LevelDebug)
		_, arithmetic := openFile(t, file, textInputs, "y", "")
		if strings.Contains(log.String(), "checked against fp32") != checked || arithmetic != want {
			t.Errorf("%s: it runs in %s, and logs:\n%s", when, arithmetic, log)
		}
	}
	overwrite := func(path string, data []byte) {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}

	expect("at first", true, "int16")
	expect("again", false, "int16")
	verdicts, _ := filepath.Glob(filepath.Join(cache, "tutti", "checks", "*"))
	overwrite(verdicts[0], []byte(`{"in_fp`))
	expect("with a damaged verdict", true, "int16")
	overwrite(file, append(testenv.Read(t, cancelling(t, 2000, 2000)), 0x28, 1)) // a field more, so that the size differs
	expect("with another file", true, "fp32")
	t.Setenv("XDG_CACHE_HOME", file)
	expect("with no cache folder", true, "fp32")
}
