package frameworks

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

func script(t testing.TB, keys string) string {
	return pipeline("PYTHON", fmt.Sprintf("pythonConfig: {pythonConfigType: VENV, pythonPath: %q, %s}", plainPython(t), keys))
}

func asJSON(t testing.TB, r record.Record) string {
	return string(must(r.AppendJSON(t.Context(), nil)))
}

func expectRecord(t testing.TB, plan *dag.Plan, request, reply string) {
	t.Helper()
	if got, err := run(t, plan, parse(request)); err != nil || asJSON(t, got) != asJSON(t, parse(reply)) {
		t.Errorf("%s: got %s and %v, want %s", request, asJSON(t, got), err, reply)
	}
}

func TestEachTypeReachesAScriptAsKonduitConvertsIt(t *testing.T) {
	plan := open(t, script(t, `pythonCode: "seen = repr(x if 'x' in globals() else array)",
      ioInputs: {x: {}, array: {pythonType: numpy.ndarray}}, ioOutputs: {seen: {pythonType: str}}`))
	for request, seen := range map[string]string{
		`{"x": true}`:                     `True`,
		`{"x": 9007199254740993}`:         `9007199254740993`,
		`{"x": 1.0}`:                      `1.0`,
		`{"x": "né\u0000"}`:               `'né\x00'`,
		`{"x": {"@BytesBase64": "AP8="}}`: `b'\x00\xff'`,
		`{"x": ["a", "b"]}`:               `['a', 'b']`,
		`{"x": [[1, 2], [3, 4]]}`:         `[[1, 2], [3, 4]]`,
		`{"array": [[1, 2]]}`:             `array([[1., 2.]], dtype=float32)`,
		`{"x": {"inner": 1}}`:             `'{"inner":1}'`,
		`{"x": [{"@Coords": [1, 2, 3]}]}`: `[{'x': 1.0, 'y': 2.0, 'z': 3.0, 'label': None, 'probability': None, 'dimensions': 3}]`,
		`{"x": {"@NDArrayType": "INT16", "@NDArrayShape": [2], "@NDArrayDataBase64": "AQD//w=="}}`: `array([ 1, -1], dtype=int16)`,
		`{"x": {"@x1": 0.25, "@x2": 0.75, "@y1": 0, "@y2": 0.25, "label": "cat", "probability": 0.5}}`: `{'cx': 0.5, 'cy': 0.125, ` +
			`'width': 0.5, 'height': 0.25, 'x1': 0.25, 'y1': 0.0, 'x2': 0.75, 'y2': 0.25, 'label': 'cat', 'probability': 0.5}`,
	} {
		expectRecord(t, plan, request, fmt.Sprintf(`{"seen": %q}`, seen))
	}
	_, err := run(t, plan, parse(`{"arrey": 1}`))
	expectFailure(t, err, dag.Invalid, `ioInputs: unknown key "arrey": did you mean "array"?`)
	for list, says := range map[string]string{
		`[[1, 16777217]]`:       "element 1 would be rounded",
		`[9223372036854775807]`: "would be rounded", `[-9007199254740993]`: "would be rounded",
		`[1e39]`: "out of the range", `[[1, 2], [3]]`: "of one length",
	} {
		_, err = run(t, plan, parse(`{"array": `+list+`}`))
		expectFailure(t, err, dag.Invalid, `"array"`, says)
	}
	expectRecord(t, plan, `{"array": [33554432]}`, `{"seen": "array([3.3554432e+07], dtype=float32)"}`)
	expectRecord(t, plan, `{"array": [16777217.0]}`, `{"seen": "array([1.6777216e+07], dtype=float32)"}`)
	_, err = run(t, plan, record.Record{})
	expectFailure(t, err, dag.Invalid, `key "array" is missing`)
}

func TestEachTypeComesBackFromAScript(t *testing.T) {
	code := `
flag, count, share, text = np.bool_(True), np.int32(7), 1, "né"
raw, len_raw = b"abcdef", 3
turned = np.arange(4, dtype=">i2").reshape(2, 2).T
words, scores, grid, none = ("a", "b"), np.array([1, 2]), [[1, 2], [3, 4]], []
box = {"cx": 0.5, "cy": 0.5, "width": 0.25, "height": 1, "label": "cat", "probability": np.float32(0.5)}
points = [{"x": 1, "y": 2}]
nested = {"a": np.int64(1)}
`
	plan := open(t, script(t, fmt.Sprintf(`importCode: import numpy as np, pythonCode: %q, ioOutputs: {
      flag: {pythonType: bool}, count: {pythonType: int}, share: {pythonType: float}, text: {type: STRING}, raw: {pythonType: bytes},
      turned: {pythonType: numpy.ndarray}, words: {pythonType: list, secondaryType: STRING}, `+
		`scores: {pythonType: list, secondaryType: DOUBLE},
      grid: {pythonType: list, secondaryType: LIST}, box: {pythonType: dict, type: BOUNDING_BOX},
      points: {pythonType: list, type: LIST, secondaryType: POINT}, `+
		`nested: {pythonType: dict, type: DATA}, none: {pythonType: list, secondaryType: INT64}}`, code)))
	expectRecord(t, plan, `{}`, `{"flag": true, "count": 7, "share": 1.0, "text": "né", "raw": {"@BytesBase64": "YWJj"},
		"turned": {"@NDArrayType": "INT16", "@NDArrayShape": [2, 2], "@NDArrayDataBase64": "AAACAAEAAwA="},
		"words": ["a", "b"], "scores": [1.0, 2.0], "grid": [[1, 2], [3, 4]],
		"box": {"@cx": 0.5, "@cy": 0.5, "@w": 0.25, "@h": 1, "label": "cat", "probability": 0.5},
		"points": [{"@Coords": [1, 2]}], "nested": {"a": 1}, "none": []}`)
}

func TestNoItemOfAListIsCutToAWholeNumber(t *testing.T) {
	plan := open(t, script(t, `importCode: import numpy as np, pythonCode: "out = eval(x)", ioInputs: {x: {}},
      ioOutputs: {out: {pythonType: list, secondaryType: INT64}}`))
	expectRecord(t, plan, `{"x": "[np.array([1]), np.array(2), 3]"}`, `{"out": [1, 2, 3]}`)
	_, err := run(t, plan, record.Of("x", "[np.array([1.5]), np.array([2])]"))
	expectFailure(t, err, dag.Internal, "expected INT64, but got float")
}

// A script that finds nothing leaves an empty list, which the next step must still know for its boxes.
func TestAnEmptyListKeepsItsDeclaredType(t *testing.T) {
	plan := open(t, script(t, `pythonCode: "found = []", ioInputs: {image: {}},
      ioOutputs: {image: {type: IMAGE}, found: {pythonType: list, secondaryType: BOUNDING_BOX}}`)+"\n  - {'@type': EXTRACT_BOUNDING_BOX}")
	out, err := run(t, plan, record.Of("image", record.Image{Pixels: pixels.New(3, 2, 3).Tensor()}))
	if err != nil || asJSON(t, out) != `{"image":[]}` {
		t.Errorf("got %v, %v", out, err)
	}
}

func TestImagesAndArraysPassThroughAScript(t *testing.T) {
	plan := open(t, script(t, `pythonCode: "arrays[0] += 1", ioInputs: {image: {}, arrays: {}, odd: {}},
      ioOutputs: {image: {pythonType: bytes, type: IMAGE}, arrays: {pythonType: list, secondaryType: NDARRAY}, odd: {pythonType: float}}`))
	picture := pixels.New(3, 2, 3)
	texts := tensor.New([]string{"a", "né"}, 2, 1)
	empty := tensor.Zeros(tensor.FP16, 0, 3)
	in := record.Of("image", record.Image{Pixels: picture.Tensor()}).
		With("odd", math.Inf(-1)).
		With("arrays", record.ListOf(tensor.Vector([]uint8{1, 2}), texts, empty))
	out := must(run(t, plan, in))
	arrays, _, _ := record.GetList[tensor.Tensor](out, "arrays")
	if image, _ := out.Value("image").(record.Image); image.File != string(must(picture.PNG())) || out.Value("odd") != math.Inf(-1) ||
		len(arrays) != 3 || !arrays[0].Equal(tensor.Vector([]uint8{2, 3})) || !arrays[1].Equal(texts) || !arrays[2].Equal(empty) {
		t.Errorf("got %v with %v", out, arrays)
	}
	_, err := run(t, plan, in.With("image", record.Bytes("no image")))
	expectFailure(t, err, dag.Internal, `output "image"`)
}

func TestAScriptKeepsItsOwnStateAndNoCallers(t *testing.T) {
	libraries := filepath.Dir(testenv.File(t, "mine.py", "STEP = 2"))
	imports := testenv.File(t, "imports.py", "\ufeffimport os, sys, mine\r\ncalls = 0\r\n")
	code := testenv.File(t, "run.py", "calls += mine.STEP\nexec(do)\nassert do != 'fail = 1'")
	plan := open(t, script(t, fmt.Sprintf(`pythonCodePath: %q, importCodePath: %q, pythonLibrariesPath: %q,
      ioInputs: {do: {pythonType: str}}, ioOutputs: {calls: {pythonType: int}, out: {pythonType: int}}`, code, imports, libraries)))
	expectRecord(t, plan, `{"do": "out = 1"}`, `{"calls": 2, "out": 1}`)
	expectRecord(t, plan, `{"do": "out = 5"}`, `{"calls": 4, "out": 5}`)
	for _, c := range [][2]string{
		{"pass", `did not set the output "out"`},
		{"out = 1.5", `output "out": expected INT64, but got float`}, {"out = 2**70", `output "out"`},
		{"fail = 1", "AssertionError:  (run.py, line 3)"}, {"sys.exit(0)", "called exit"}, {"os._exit(3)", "exit status 3"},
	} {
		_, err := run(t, plan, record.Of("do", c[0]))
		expectFailure(t, err, dag.Internal, c[1])
	}
	expectRecord(t, plan, `{"do": "out = 1"}`, `{"calls": 2, "out": 1}`)
}

func TestTheEnvironmentKeysChooseTheInterpreterAndItsModules(t *testing.T) {
	conda := t.TempDir()
	libraries := filepath.Dir(testenv.File(t, "colorsys.py", ""))
	if err := os.Mkdir(filepath.Join(conda, "envs"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(plainPython(t), filepath.Join(conda, "envs", "ml")); err != nil {
		t.Fatal(err)
	}
	for keys, want := range map[string]string{
		fmt.Sprintf("pythonConfigType: CONDA, pythonPath: %q, environmentName: ml", conda):                       "ml False",
		fmt.Sprintf("pythonConfigType: CUSTOM, pythonPath: %q, appendType: AFTER", plainPython(t)+"/bin/python"): ".venv True",
	} {
		plan := open(t, pipeline("PYTHON", fmt.Sprintf(`pythonConfig: {%s, pythonLibrariesPath: %q, importCode: "import colorsys, sys",
      pythonCode: "out = f'{sys.executable.split(chr(47))[-3]} {colorsys.__doc__ is None}'", ioOutputs: {out: {pythonType: str}}}`,
			keys, libraries)))
		expectRecord(t, plan, `{}`, fmt.Sprintf(`{"out": %q}`, want))
	}
}

func TestAScriptsFaultsAreFoundAtLoad(t *testing.T) {
	for keys, fault := range map[string]string{
		`jobSuffix: konduit_job`:                                          "there is no script",
		`pythonCodePath: none.py`:                                         "none.py: no such file",
		`pythonCode: "x = ("`:                                             "SyntaxError",
		`pythonCode: pass, importCode: import nothing`:                    "No module named 'nothing': install it for",
		`pythonCode: pass, ioOutputs: {a: {pythonType: list}}`:            "secondaryType",
		`pythonCode: pass, ioOutputs: {a: {pythonType: dict}}`:            "POINT, BOUNDING_BOX or DATA",
		`pythonCode: pass, ioOutputs: {a: {pythonType: numpy.array}}`:     `did you mean "numpy.ndarray"`,
		"pythonCodePath: " + testenv.File(t, "latin.py", "x = 'caf\xe9'"): "not UTF-8",
	} {
		_, err := load(t, script(t, keys))
		dagtest.ExpectError(t, err, fault)
	}
	_, err := load(t, strings.Replace(script(t, "pythonCode: pass"), plainPython(t), "2", 1))
	dagtest.ExpectError(t, err, "2 is a number in Konduit's own list")
}
