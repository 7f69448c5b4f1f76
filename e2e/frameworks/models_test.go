//go:build frameworks && linux

package frameworks

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// makers runs each command once.
var makers sync.Map

func makeOnce(t testing.TB, program string, args ...string) {
	t.Helper()
	once, _ := makers.LoadOrStore(program, sync.OnceValues(exec.Command(program, args...).CombinedOutput))
	if output, err := once.(func() ([]byte, error))(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

// onPython returns the key that names a model of models.py, and that for the interpreter.
func onPython(t testing.TB, key, file string) string {
	t.Helper()
	python := installed(t, ".cache/frameworks/python", "test-frameworks")
	makeOnce(t, filepath.Join(python, "bin", "python"), "testdata/models.py", scratch)
	return fmt.Sprintf("%s: %q, interpreter: %q", key, filepath.Join(scratch, file), python)
}

// onJVM is the same for Models.java.
func onJVM(t testing.TB, key, file string) string {
	t.Helper()
	jars := installed(t, ".cache/frameworks/jars", "test-frameworks")
	classes := filepath.Join(scratch, "classes")
	makeOnce(t, "javac", "-cp", jars+"/*", "-d", classes, "testdata/Models.java", "testdata/Loader.java")
	makeOnce(t, "java", "-cp", jars+"/*:"+classes, "Models", scratch)
	return fmt.Sprintf("%s: %q, classpath: [%q, %q]", key, filepath.Join(scratch, file), jars, classes)
}

// answers are a framework's own, by tensor and then by row.
type answers struct{ Inputs, Outputs map[string][]json.RawMessage }

func answersOf(name string) (a answers) {
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(scratch, name+".json"))), &a); err != nil {
		panic(err)
	}
	return a
}

func (a answers) examples() (all []dagtest.Example) {
	row := func(tensors map[string][]json.RawMessage, i int) string {
		var fields []string
		for _, name := range slices.Sorted(maps.Keys(tensors)) {
			fields = append(fields, fmt.Sprintf("%q: %s", name, tensors[name][i]))
		}
		return "{" + strings.Join(fields, ", ") + "}"
	}
	for i := range 3 {
		all = append(all, dagtest.Example{In: row(a.Inputs, i), Out: row(a.Outputs, i)})
	}
	return all
}

// wires returns the outputs of an ensemble that passes on all of a model's.
func (a answers) wires() string {
	var wires []string
	for _, name := range slices.Sorted(maps.Keys(a.Outputs)) {
		wires = append(wires, fmt.Sprintf("%s: m.%[1]s", name))
	}
	return strings.Join(wires, ", ")
}

// expect asks for all three rows at once. It checks the types of the outputs, and the number of the model's calls.
func (a answers) expect(t *testing.T, plan *dag.Plan, types string, calls uint64) {
	t.Helper()
	var got []string
	for _, port := range plan.Outputs() {
		got = append(got, port.Type.String())
	}
	if strings.Join(got, " ") != types {
		t.Errorf("the outputs are %s, and should be %s", got, types)
	}
	before := executions(plan)
	expectTogether(t, plan, a.examples()...)
	if made := executions(plan) - before; made != calls {
		t.Errorf("three rows took %d calls, and should take %d", made, calls)
	}
}

// expectTogether sends some rows in one request.
func expectTogether(t *testing.T, plan *dag.Plan, examples ...dagtest.Example) {
	t.Helper()
	req := &dag.Request{Rows: dag.NewRows(len(examples), len(plan.Inputs()))}
	for i, example := range examples {
		var fields map[string]json.RawMessage
		_ = json.Unmarshal([]byte(example.In), &fields) // otherwise a field is missing below
		for port, in := range plan.Inputs() {
			req.Rows[i].Values[port] = must(tensorjson.Parse([]byte(fields[in.Name]), in.Type))
		}
	}
	rows, err := plan.Run(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	for i, row := range rows {
		var fields []string
		for port, out := range plan.Outputs() {
			fields = append(fields, fmt.Sprintf("%q: %s", out.Name, tensorjson.Append(nil, row.Values[port])))
		}
		if got := "{" + strings.Join(fields, ", ") + "}"; !dagtest.Similar(got, examples[i].Out, 1e-5) {
			t.Errorf("row %d: got %s, want %s", i, got, examples[i].Out)
		}
	}
}

func executions(plan *dag.Plan) uint64 {
	steps, _ := plan.Describe()
	return steps[len(steps)-1].Metrics.Totals().Executions
}

// record has the inputs as nested lists.
func (a answers) record() record.Record { return parse(string(must(json.Marshal(a.Inputs)))) }

// expectRecord checks that a result has just some keys, in order. Each is written as KEY, or KEY=OUTPUT.
func (a answers) expectRecord(t *testing.T, plan *dag.Plan, in record.Record, keys ...string) {
	t.Helper()
	out, err := run(t, plan, in)
	if err != nil || out.Len() != len(keys) {
		t.Fatalf("got %v and %v, want %s", out, err, keys)
	}
	for i, field := range out.Fields() {
		names := strings.Split(keys[i], "=")
		value, _ := field.Value.(tensor.Tensor)
		got := tensorjson.Append(nil, value)
		want := must(json.Marshal(a.Outputs[names[len(names)-1]]))
		if field.Key != names[0] || !dagtest.Similar(string(got), string(want), 1e-5) {
			t.Errorf("%s is %s, and should be %s: %s", field.Key, got, names[0], want)
		}
	}
}
