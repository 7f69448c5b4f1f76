package frameworks

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestAMissingFrameworkFailsServingAndOnlyWarnsACheck(t *testing.T) {
	file := testenv.File(t, "model.bin", "any")
	python := plainPython(t)
	const pip, maven = "python3 -m pip install tensorflow-cpu", "mvn -f"
	for config, advice := range map[string]string{
		ensemble("x: fp32", fmt.Sprintf("kind: tensorflow, model: %q, interpreter: %q", file, python), "y: m.y"): pip,
		ensemble("x: fp32", fmt.Sprintf("kind: tensorflow, model: %q, interpreter: no-python", file), "y: m.y"):  pip,
		ensemble("x: fp32", fmt.Sprintf("kind: jvm, model: %q", file), "y: m.y"):                                 maven,
		pipeline("KERAS", fmt.Sprintf("modelUri: %q, interpreter: %q", file, python)):                            pip,
		pipeline("DEEPLEARNING4J", fmt.Sprintf("modelUri: %q", file)):                                            maven,
		pipeline("SAMEDIFF", fmt.Sprintf("modelUri: %q, outputNames: [y]", file)):                                maven,
	} {
		_, err := load(t, config)
		dagtest.ExpectError(t, err, advice)
		if checked, err := compile(t, config, true); err != nil || !strings.Contains(checked.Warnings.Error(), advice) {
			t.Errorf("a check should only warn of %q, and gives %v for\n%s", advice, err, config)
		}
	}
}

func TestTheAdviceNamesAMavenProjectThatIsThere(t *testing.T) {
	_, err := load(t, pipeline("DEEPLEARNING4J", fmt.Sprintf("modelUri: %q", testenv.File(t, "model.zip", "any"))))
	path := regexp.MustCompile(`mvn -f "([^"]+)" "-Djavacpp.platform=\w+-\w+"`).FindStringSubmatch(fmt.Sprint(err))
	if path == nil || !strings.Contains(string(must(os.ReadFile(path[1]))), "deeplearning4j-nn") {
		t.Errorf("got %v", err)
	}
}

func TestDeclaredTypesLetACheckDoWithoutTheFramework(t *testing.T) {
	step := fmt.Sprintf(`kind: jvm, model: %q, input_types: {x: "fp32[4]"}, output_types: {y: "fp32[3]"}`,
		testenv.File(t, "model.zip", "any"))
	config, err := compile(t, ensemble(`x: "fp32[4]"`, step, "y: m.y"), true)
	if err != nil || len(config.Warnings) > 0 || config.Plans()[0].Outputs()[0].Type.String() != "fp32[3]" {
		t.Fatalf("got %v and %v", config, err)
	}
	_, err = compile(t, ensemble(`x: "fp32[5]"`, step, "y: m.y"), true)
	dagtest.ExpectError(t, err, "needs fp32[4] for each row")
	_, err = load(t, ensemble(`x: "fp32[4]"`, step, "y: m.y"))
	dagtest.ExpectError(t, err, "mvn -f")
}

// testdata/saved is the graph of models.py's SavedModel top, as TensorFlow wrote it.
func TestASavedModelIsCheckedWithoutTensorFlow(t *testing.T) {
	const inputs = `first: "fp32[3]", second: "fp32[3]"`
	folder := must(filepath.Abs("testdata/saved"))
	step := fmt.Sprintf("kind: tensorflow, interpreter: %q, model: %q", plainPython(t), folder)
	config, err := compile(t, ensemble(inputs, step, "values: m.values"), true)
	if err != nil || len(config.Warnings) > 0 || config.Plans()[0].Outputs()[0].Type.String() != "fp32[2]" {
		t.Fatalf("got %v and %v", config, err)
	}
	_, err = load(t, ensemble(inputs, step, "values: m.values"))
	dagtest.ExpectError(t, err, "No module named 'tensorflow'", "pip install tensorflow-cpu")

	_, err = compile(t, pipeline("TENSORFLOW", fmt.Sprintf("modelUri: %q,\n      outputNames: [values, values]", folder)), true)
	dagtest.ExpectError(t, err, `:4: step "tensorflow": outputNames: "values" is there twice`)

	whole := string(must(os.ReadFile(filepath.Join(folder, "saved_model.pb"))))
	truncated := testenv.File(t, "saved_model.pb", whole[:len(whole)/2])
	keras := testenv.File(t, "a.h5", "any")
	for step, fault := range map[string]string{
		step + ", signature: serving-default":                           `did you mean "serving_default"`,
		step + ", input_types: {first: int64}":                          `"first" is fp32 in the model, and not int64`,
		step + ", output_types: {value: fp32}":                          `did you mean "values"`,
		step + ", output_names: [values, values]":                       "twice",
		fmt.Sprintf("kind: tensorflow, model: %q", t.TempDir()):         "has no saved_model.pb",
		fmt.Sprintf("kind: tensorflow, model: %q", truncated):           "cut short",
		fmt.Sprintf("kind: tensorflow, signature: a, model: %q", keras): "only a SavedModel has signatures",
	} {
		_, err := compile(t, ensemble(inputs, step, "values: m.values"), true)
		dagtest.ExpectError(t, err, fault)
	}
}

func TestAPlaceholderIsReportedAsOne(t *testing.T) {
	for _, kind := range []string{"TENSORFLOW", "ND4JTENSORFLOW", "KERAS", "DEEPLEARNING4J", "SAMEDIFF"} {
		_, err := compile(t, pipeline(kind, `modelUri: "<path_to_model>"`), true)
		dagtest.ExpectError(t, err, "<path_to_model> is a placeholder")
	}
}
