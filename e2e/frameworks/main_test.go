// Package frameworks tests the steps that run on TensorFlow, Deeplearning4j or a user's script, from a config's text.
// What needs a framework has the build tag frameworks: run make test-frameworks.
package frameworks

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/preprocess/tfexample"
	"github.com/tutti-gateway/tutti/tensor"
)

var (
	kinds = []dag.Kind{worker.TensorFlowKind, worker.JVMKind, tfexample.Kind}
	// scratch is the user's cache, and holds the models.
	scratch string
)

func TestMain(m *testing.M) {
	scratch = must(os.MkdirTemp("", "tutti-frameworks-"))
	for name, value := range map[string]string{
		"XDG_CACHE_HOME":          scratch,
		"TUTTI_CLASSPATH":         "",
		"PYTHONDONTWRITEBYTECODE": "1",
		"OPENBLAS_NUM_THREADS":    "1",
	} {
		_ = os.Setenv(name, value)
	}
	code := m.Run()
	_ = os.RemoveAll(scratch)
	os.Exit(code)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// installed returns the path of something that a target of the Makefile has set up.
func installed(t testing.TB, path, target string) string {
	t.Helper()
	path = filepath.Join(testenv.Root(), path)
	if _, err := os.Stat(path); err != nil {
		testenv.Missing(t, "%s is not installed: run make %s", path, target)
	}
	return path
}

// plainPython has NumPy, and no TensorFlow.
func plainPython(t testing.TB) string { return installed(t, ".venv", "test") }

func compile(t testing.TB, text string, checkOnly bool) (*configs.Config, error) {
	t.Helper()
	config, err := configs.Load(t.Context(), testenv.File(t, "config.yaml", text), configs.Options{Kinds: kinds, CheckOnly: checkOnly})
	if err == nil {
		t.Cleanup(func() { _ = config.Close() })
	}
	return config, err
}

func load(t testing.TB, text string) (*dag.Plan, error) {
	t.Helper()
	config, err := compile(t, text, false)
	if err == nil {
		err = config.OpenAll(t.Context())
	}
	if err != nil {
		return nil, err
	}
	return config.Choose("")
}

func open(t testing.TB, text string) *dag.Plan {
	t.Helper()
	plan, err := load(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// ensemble returns a tutti file with one step, called m. Each argument is the inside of a mapping.
func ensemble(inputs, step, outputs string) string {
	return fmt.Sprintf("version: 1\nensembles:\n  e:\n    inputs: {%s}\n    steps: [{name: m, %s}]\n    outputs: {%s}",
		inputs, step, outputs)
}

// pipeline returns a Konduit file with one step.
func pipeline(kind, keys string) string {
	return fmt.Sprintf("pipeline:\n  steps:\n  - {'@type': %s, %s}", kind, keys)
}

func run(t testing.TB, plan *dag.Plan, in record.Record) (record.Record, error) {
	t.Helper()
	rows, err := plan.Run(t.Context(), &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{in.Tensor()}}}})
	if err != nil {
		return record.Record{}, err
	}
	return record.FromTensor(rows[0].Values[0])
}

func parse(text string) record.Record { return must(record.FromJSON([]byte(text))) }

func expectFailure(t testing.TB, err error, code dag.Code, parts ...string) {
	t.Helper()
	dagtest.ExpectError(t, err, parts...)
	if err != nil && dag.CodeOf(err) != code {
		t.Errorf("the code is %v, want %v: %v", dag.CodeOf(err), code, err)
	}
}
