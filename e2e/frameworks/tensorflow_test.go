//go:build frameworks && linux

package frameworks

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestASavedModelParsesWhatTFExampleWrites(t *testing.T) {
	t.Parallel()
	model := onPython(t, "model", "intent")
	a := answersOf("intent")
	a.expect(t, open(t, fmt.Sprintf(`version: 1
ensembles:
  e:
    inputs: {utterance: string, age: int64}
    steps:
      - {name: example, kind: tf_example, features: {utterance: bytes, age: int64}}
      - {name: m, kind: tensorflow, %s, batch: true}
    outputs: {%s}`, model, a.wires())), "string fp32[2]", 1)
}

func TestWhatIsNoExampleIsTheCallersFault(t *testing.T) {
	t.Parallel()
	plan := open(t, ensemble("examples: string", "kind: tensorflow, "+onPython(t, "model", "intent"), "label: m.label"))
	_, err := dagtest.Ask(t, plan, `{"examples": "no example"}`)
	expectFailure(t, err, dag.Invalid, "the model failed on examples string[1]: Could not parse example input")
}

func TestRowsThatAModelWouldMixGoAlone(t *testing.T) {
	for file, c := range map[string][2]string{
		"intent": {", signature: centre", `{"y": [0, 0]}`}, "mixing.keras": {"", `{"y": [1, 1]}`}, "wrapped.keras": {"", `{"y": [1, 1]}`},
	} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			plan := open(t, ensemble(`x: "fp32[2]"`, "kind: tensorflow, "+onPython(t, "model", file)+c[0], "y: m.y"))
			expectTogether(t, plan, dagtest.Example{In: `{"x": [1, 2]}`, Out: c[1]}, dagtest.Example{In: `{"x": [5, 9]}`, Out: c[1]})
		})
	}
}

func TestTensorFlowGivesTheFrameworksAnswers(t *testing.T) {
	for _, c := range []struct {
		file, inputs, types string
		calls               uint64
	}{
		{"frozen.pb", `x: "fp32[6,6,1]"`, "fp32[3]", 3},
		{"image.h5", `pixels: "fp32[6,6,1]"`, "fp32[3]", 1},
		{"pair.keras", `ids: "int32[-1]", extra: "fp32[2]"`, "fp32[2] fp32[1]", 1},
	} {
		t.Run(c.file, func(t *testing.T) {
			t.Parallel()
			model := onPython(t, "model", c.file)
			a := answersOf(strings.Split(c.file, ".")[0])
			a.expect(t, open(t, ensemble(c.inputs, "kind: tensorflow, "+model, a.wires())), c.types, c.calls)
		})
	}
}

func TestTensorFlowKeepsTheContract(t *testing.T) {
	model := onPython(t, "model", "pair.keras")
	a := answersOf("pair")
	dagtest.Run(t, dagtest.Case{
		Config: ensemble(`ids: "int32[-1]", extra: "fp32[-1]"`, "kind: tensorflow, "+model, a.wires()),
		Rows: append(a.examples(),
			dagtest.Example{In: `{"ids": [1], "extra": [1, 2]}`},
			dagtest.Example{In: `{"ids": [1, 2, 3, 99], "extra": [1, 2]}`, Err: "99 is not in [0, 10)"},
			dagtest.Example{In: `{"ids": [1], "extra": [1, 2, 3]}`, Err: "expected fp32[2]"}),
	}, worker.TensorFlowKind)
}

func TestWhatTensorFlowCannotLoadIsNamed(t *testing.T) {
	for file, c := range map[string][2]string{
		"words.txt": {"", "words.txt is no frozen graph, SavedModel or Keras file"},
		"top.pb":    {", output_names: [out/tops]", `unknown output "out/tops": did you mean "out/top"?`},
	} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			_, err := load(t, ensemble("x: fp32", "kind: tensorflow, "+onPython(t, "model", file)+c[0], "y: m.y"))
			dagtest.ExpectError(t, err, c[1])
		})
	}
}

func TestKonduitsTensorFlowSteps(t *testing.T) {
	for kind, file := range map[string]string{"TENSORFLOW": "top/saved_model.pb", "ND4JTENSORFLOW": "top.pb"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			plan := open(t, pipeline(kind, onPython(t, "modelUri", file)+`, input_names: [in/a, b], output_names: ["out/top:1", out/top]`))
			a := answersOf("top")
			_, err := run(t, plan, a.record().With("b", tensor.Zeros(tensor.FP32, 2, 3)))
			expectFailure(t, err, dag.Invalid, "Incompatible shapes")
			_, err = run(t, plan, a.record().With("b", tensor.Zeros(tensor.Int64, 3, 3)))
			expectFailure(t, err, dag.Invalid, `key "b": expected an array of fp32[-1,3], but got int64[3,3]`)
			_, err = run(t, plan, a.record().With("other", "text"))
			if (err == nil) != (kind == "TENSORFLOW") {
				t.Errorf("another key gives %v", err)
			}
			a.expectRecord(t, plan, a.record(), "out/top:1", "out/top")
		})
	}
}

func TestKonduitsKerasTakesALoneArrayByAnyName(t *testing.T) {
	t.Parallel()
	plan := open(t, pipeline("KERAS", onPython(t, "modelUri", "image.h5")))
	a := answersOf("image")
	a.expectRecord(t, plan, record.Of("any", a.record().Value("pixels")), "default=classes")
}

func TestKonduitsKerasNamesByPosition(t *testing.T) {
	t.Parallel()
	plan := open(t, pipeline("KERAS", onPython(t, "modelUri", "pair.keras")+", inputNames: [one, two], outputNames: [z, a]"))
	a := answersOf("pair")
	a.expectRecord(t, plan, record.Of("two", a.record().Value("extra")).With("one", a.record().Value("ids")), "z=score", "a=aside")
}
