//go:build unix

package repository_test

import (
	"path/filepath"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// loose declares fp32, and gives what the first number of its input chooses.
func loose(t *testing.T) files {
	t.Helper()
	return files{
		"loose/config.pbtxt": plain + onCPU,
		"loose/1/model.py": python(t, `return {"y": np.array([
        [[3.0, 7.0]], [[1700000000.25, 0]], [[123456789, 0]], [[True, False]], [[b"a", b"b"]]][int(x[0, 0])])}`),
		"last/config.pbtxt": outer + ensemble("loose x<a y>b"), "last/1/": "",
	}
}

func TestAnOutputOfAnotherTypeIsPassedOnAsTritonDoes(t *testing.T) {
	dir := loose(t).write(t, t.TempDir())
	outputs := []tensor.Tensor{
		tensor.New([]float64{3, 7}, 1, 2),
		tensor.New([]float64{1700000000.25, 0}, 1, 2),
		tensor.New([]int64{123456789, 0}, 1, 2),
		tensor.New([]bool{true, false}, 1, 2),
		tensor.New([]string{"a", "b"}, 1, 2).As(tensor.Bytes),
	}
	config := open(t, dir)
	for i, want := range outputs {
		expect(t, config.Model("loose", ""), pairs(float32(i), 0), want)
		expect(t, config.Model("last", ""), pairs(float32(i), 0), want)
	}
	predict(t, config, "loose", `{"x": [2, 0]}`, `{"y": [123456789, 0]}`)

	triton := realTriton(t, dir, "last")
	for i, want := range outputs {
		inputs := []kserve.Tensor{{Name: "a", Value: pairs(float32(i), 0)}}
		response, err := triton.Infer(t.Context(), &kserve.Request{Model: "last", Inputs: inputs})
		if err != nil || !response.Output("b").Equal(want) {
			t.Errorf("Triton gave %v and %v, want %s", response, err, want)
		}
	}
}

func TestAReaderGetsTheDeclaredTypeOrAnError(t *testing.T) {
	repository := loose(t)
	repository["twice/1/model.onnx"] = times(t, 2)
	repository["both/config.pbtxt"] = "max_batch_size: 4 <input a FP32 [2]> <output b FP32 [2]>" +
		ensemble("loose x<a y>c", "twice x<c y>b")
	repository["tutti.yaml"] = `version: 1
repository: .
ensembles:
  own: {inputs: {x: "fp32[2]"}, steps: [{name: m, kind: ensemble, ensemble: loose}], outputs: {y: m.y}}
`
	config := open(t, filepath.Join(repository.write(t, t.TempDir()), "tutti.yaml"))
	own, err := config.Choose("own")
	if err != nil {
		t.Fatal(err)
	}
	expect(t, config.Model("both", ""), pairs(0, 0), pairs(6, 14))
	dagtest.Expect(t, own, `{"x": [0, 0]}`, `{"y": [3, 7]}`)
	for which, row := range map[float32]string{1: `{"x": [1, 0]}`, 2: `{"x": [2, 0]}`} {
		_, err := infer(t, config.Model("both", ""), pairs(which, 0))
		dagtest.ExpectError(t, err, `input "x", from an earlier step`, "the declared fp32 cannot hold exactly")
		_, err = dagtest.Ask(t, own, row)
		dagtest.ExpectError(t, err, `output "y"`, "the declared fp32 cannot hold exactly")
	}
}

func TestAnONNXInputWithAnInitializerMayBeLeftOut(t *testing.T) {
	const config = `backend: "onnxruntime" <input x FP32 [2]> <input k FP32 [2] optional: true> <output y FP32 [2]>`
	served := open(t, files{
		"m/config.pbtxt": config, "m/1/model.onnx": graph(t, `g (float[2] x, float[2] k = {10, 10}) => (float[2] y) { y = Mul(x, k) }`),
		"n/config.pbtxt": config, "n/1/model.onnx": graph(t, `g (float[2] x, float[2] k) => (float[2] y) { y = Mul(x, k) }`),
	}.write(t, t.TempDir()))
	predict(t, served, "m", `{"x": [1, 2]}`, `{"y": [10, 20]}`)
	predict(t, served, "m", `{"x": [1, 2], "k": [2, 3]}`, `{"y": [2, 6]}`)
	if len(served.Warnings) != 1 {
		t.Fatalf("the warnings are %v", served.Warnings)
	}
	dagtest.ExpectError(t, served.Warnings, filepath.Join("n", "config.pbtxt"), `has no initializer for "k"`)
}
