package steps_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

func onnxStep(uri, fields string) string {
	return fmt.Sprintf(`{t: ONNX, modelUri: %q, %s}`, uri, fields)
}

const runtimeAnswers = `
import json, sys, numpy, onnxruntime
answers = []
for model in sys.argv[1:]:
    x = numpy.float32([[1, -2, 0.5], [30, 4, -7], [0.25, 0, 2]])
    y = onnxruntime.InferenceSession(model).run(["y"], {"x": x})[0]
    answers.append({"shape": y.shape, "values": y.ravel().tolist()})
print(json.dumps(answers))
`

func TestONNXMatchesONNXRuntime(t *testing.T) {
	var models []string
	for _, graph := range []string{
		`g (float[batch,3] x) => (float[batch,2] y) <float[3,2] w = {1, -2, 0.3, 0.4, 0.5, 0.7}> { h = MatMul(x, w) y = Softmax(h) }`,
		`g (float[3,3] x) => (float[3,3] y) { y = Transpose(x) }`,
		`g (float[time,3] x) => (float[time,3] y) { y = Softmax<axis = 0>(x) }`,
		`g (float[batch,3] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }`,
		`g (float[batch,3] x) => (float[batch,3] y) { q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z) }`,
		`g (float[batch,3] x, float[3] w) => (float[batch,3] y) <float[3] w = {1, 2, 3}> { y = Mul(x, w) }`,
	} {
		models = append(models, testenv.ONNX(t, graph))
	}
	var answers []struct {
		Shape  []int
		Values []float32
	}
	must(t, json.Unmarshal(testenv.Python(t, nil, append([]string{"-c", runtimeAnswers}, models...)...), &answers))
	in := data(t, `{'other':'text','x':[[1,-2,0.5],[30,4,-7],[0.25,0,2]]}`)
	for i, model := range models {
		want := record.Of("y", tensor.New(answers[i].Values, answers[i].Shape...))
		same(t, fmt.Sprint("model ", i), open(t, onnxStep(model, `inputNames: ["1"], outputNames: [y]`)).ask(t, in), want, 1e-6)
	}
}

const twoWays = `g (int64[batch] a, int64[batch] b) => (int64[batch] sum, int64[batch] product) { sum = Add(a, b) product = Mul(a, b) }`

func TestONNXRecordsShareACallAndFailAlone(t *testing.T) {
	model := testenv.ONNX(t, twoWays)
	for fields, executed := range map[string]uint64{``: 3, `batch: false`: 2} {
		p := open(t, onnxStep(model, `outputNames: [product, sum], `+fields))
		out, errs := p.each(t.Context(), data(t, `{'a':[1,9007199254740993],'b':[3,1]}`), data(t, `{'a':[1]}`),
			data(t, `{'a':[1.5],'b':[1]}`),
			data(t, `{'a':[[1]],'b':[1]}`), record.Of("a", tensor.Vector([]float32{1})), data(t, `{'a':[5],'b':[2]}`))
		if want := tensor.Vector([]int64{3, 9007199254740993}); errs[0] != nil || !out[0].Value("product").(tensor.Tensor).Equal(want) {
			t.Errorf("the first record gives %s, %v", out[0], errs[0])
		}
		dagtest.ExpectError(t, errs[1], `step "s0"`, `"b"`)
		dagtest.ExpectError(t, errs[2], `key "a"`, "int64")
		dagtest.ExpectError(t, errs[3], `key "a"`, "int64[-1]", "int64[1,1]")
		dagtest.ExpectError(t, errs[4], `key "a"`, "fp32[1]")
		same(t, "the last", out[5], record.Of("product", tensor.Vector([]int64{10})).With("sum", tensor.Vector([]int64{7})), 0)
		if totals := p.label(0).Totals(); totals.Executed != executed {
			t.Errorf("with %q, the batcher ran %d rows, want %d", fields, totals.Executed, executed)
		}
	}
	_, err := open(t, onnxStep(model, ``)).try(t.Context(), data(t, `{'a':[1,2],'b':[1]}`))
	dagtest.ExpectError(t, err, `key "b" has 1 rows`)
}

func times(t *testing.T, factor int) []byte {
	t.Helper()
	model, err := os.ReadFile(testenv.ONNX(t, fmt.Sprintf(`g (int64[1] x) => (int64[1] y) <int64[1] w = {%d}> { y = Mul(x, w) }`, factor)))
	must(t, err)
	return model
}

func (p pipeline) multipliesBy(t *testing.T, factor int64) {
	t.Helper()
	same(t, "the result", p.ask(t, data(t, `{'x':[1]}`)), record.Of("y", tensor.Vector([]int64{factor})), 0)
}

func TestAReloadSeesAChangedModel(t *testing.T) {
	path := testenv.File(t, "a b.onnx", string(times(t, 2)))
	step := onnxStep((&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String(), ``)
	first := open(t, step)
	first.multipliesBy(t, 2)
	if watched := first.set.Files(); len(watched) != 1 || watched[0] != path {
		t.Errorf("the watched files are %q", watched)
	}
	must(t, os.WriteFile(path, times(t, 3000), 0o600))
	second, err := first.load(t, step)
	must(t, err)
	must(t, first.set.Close())
	second.multipliesBy(t, 3000)
}

func TestBadModels(t *testing.T) {
	refused(t, onnxStep("<path_to_model>", ``), "modelUri: <path_to_model> is a placeholder")
	refused(t, onnxStep("", ``), "modelUri: it is empty")
	refused(t, onnxStep("absent.onnx", ``), "modelUri: absent.onnx")
	refused(t, onnxStep(testenv.File(t, "a.onnx", "not a model"), ``), "modelUri: ")
	refused(t, onnxStep("gs://bucket/a.onnx", ``), "gs:// is not supported")
	refused(t, onnxStep("file://models/a.onnx", ``), "three slashes")
	refused(t, onnxStep(testenv.ONNX(t, twoWays), `outputNames: [prodcut]`), `outputNames: unknown output "prodcut"`, `"product"`)
}

func TestAURLIsDownloadedOnce(t *testing.T) {
	open(t, onnxStep(testenv.ONNX(t, twoWays), ``)) // ONNX Runtime is loaded from the real cache
	models := map[string][]byte{"/a/m.onnx": times(t, 2), "/b/m.onnx": times(t, 3), "/a/m.onnx?v=2": times(t, 4)}
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(name, t.TempDir())
	}
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch count := requests.Add(1); {
		case count == 1:
			w.Header().Set("Content-Length", "1000")
			_, _ = w.Write([]byte{8, 9})
		case r.URL.Path == "/login":
			_, _ = w.Write([]byte("<html></html>"))
		case models[r.RequestURI] == nil:
			http.NotFound(w, r)
		default:
			_, _ = w.Write(models[r.RequestURI])
		}
	}))
	defer server.Close()
	dagtest.ExpectError(t, check(t, onnxStep(server.URL+"/a/m.onnx", ``), `{t: LOGGING}`), "is not downloaded until", "were not checked")
	for range 2 { // the first download breaks off, and is made again
		for i, path := range []string{"/a/m.onnx", "/b/m.onnx", "/a/m.onnx?v=2"} {
			open(t, onnxStep(server.URL+path, ``)).multipliesBy(t, int64(i+2))
		}
	}
	if faults := check(t, onnxStep(server.URL+"/a/m.onnx", ``)); len(faults) > 0 {
		t.Errorf("the copy was not checked: %v", faults)
	}
	if requests.Load() != 4 {
		t.Errorf("there were %d requests", requests.Load())
	}
	refused(t, onnxStep(server.URL+"/login", ``), "a web page")
	_, err := pipeline{}.load(t, onnxStep(strings.Replace(server.URL, "//", "//me:secret@", 1)+"/gone?token=secret", ``))
	dagtest.ExpectError(t, err, "/gone", "404")
	if strings.Contains(err.Error(), "secret") {
		t.Errorf("the error shows a secret: %v", err)
	}
}
