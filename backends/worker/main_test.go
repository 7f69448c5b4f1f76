//go:build unix

package worker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

var anywhere = &files.Finder{}

func TestMain(m *testing.M) {
	_ = os.Setenv("PYTHONDONTWRITEBYTECODE", "1")
	_ = os.Setenv("OPENBLAS_NUM_THREADS", "1")
	os.Exit(m.Run())
}

// environment returns the folder of one of the tests' own: .venv has NumPy 2, and .venv-triton NumPy 1.
func environment(t testing.TB, name string) string {
	t.Helper()
	dir := filepath.Join(testenv.Root(), name)
	if _, err := os.Stat(filepath.Join(dir, "bin", "python")); err != nil {
		testenv.Missing(t, "%s is not installed: run make test", name)
	}
	return dir
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// model writes a file, which gets the usual imports.
func model(t testing.TB, source string) string {
	t.Helper()
	const imports = "import json, os, threading, time\nimport numpy as np\nimport triton_python_backend_utils as pb\n"
	return testenv.File(t, "model.py", imports+source)
}

// touch makes empty files in a folder.
func touch(t testing.TB, dir string, names ...string) {
	t.Helper()
	for _, name := range names {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// step returns a python step of a tutti file, with more keys.
func step(t testing.TB, file, keys string) string {
	t.Helper()
	return fmt.Sprintf("{name: py, kind: python, interpreter: %q, model: %q, %s}", environment(t, ".venv"), file, keys)
}

// config returns a tutti file with one step, from a string text to an output called out.
func config(t testing.TB, file, keys string) string {
	t.Helper()
	return "version: 1\nensembles:\n  main:\n    inputs: {text: string}\n    outputs: {out: py.out}\n    steps:\n      - " +
		step(t, file, "input_types: {text: string}, "+keys)
}

func open(t testing.TB, source, keys string) *dag.Plan {
	t.Helper()
	return dagtest.Open(t, config(t, model(t, source), keys), worker.Kind)
}

func texts(values ...string) *dag.Request {
	req := &dag.Request{}
	for _, value := range values {
		req.Rows = append(req.Rows, dag.Row{Values: []tensor.Tensor{tensor.Scalar(value)}})
	}
	return req
}

// say returns the answer of a plan whose first output is a string.
func say(t testing.TB, plan *dag.Plan, text string) (string, error) {
	t.Helper()
	rows, err := plan.Run(t.Context(), texts(text))
	if err != nil {
		return "", err
	}
	return tensor.Values[string](rows[0].Values[0])[0], nil
}

func expect(t testing.TB, plan *dag.Plan, text, want string) {
	t.Helper()
	if got, err := say(t, plan, text); got != want || err != nil {
		t.Errorf("%s: got %q and %v, want %q", text, got, err, want)
	}
}

func expectFailure(t testing.TB, err error, code dag.Code, parts ...string) {
	t.Helper()
	dagtest.ExpectError(t, err, parts...)
	if err != nil && dag.CodeOf(err) != code {
		t.Errorf("the code is %v, want %v: %v", dag.CodeOf(err), code, err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never happened that %s", what)
		}
	}
}

func exists(path string) func() bool {
	return func() bool { _, err := os.Stat(path); return err == nil }
}

func gone(pid int) func() bool {
	return func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // where nobody reaps orphans, one stays a zombie
		return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
	}
}

// describe reads a model of a repository. Its ports have the dims of its config.
func describe(t testing.TB, dir, text, interpreter string) *worker.Model {
	t.Helper()
	m := &worker.Model{Config: &pb.ModelConfig{}, Version: "1", Dir: dir, Options: worker.Options{Interpreter: interpreter}}
	if err := prototext.Unmarshal([]byte(text), m.Config); err != nil {
		t.Fatal(err)
	}
	m.Config.Name = filepath.Base(dir)
	if m.Completes() {
		m.Config = must(m.Complete(t.Context(), anywhere)).Config
	}
	row := func(datatype pb.DataType, dims []int64) tensor.Type {
		row := tensor.TypeOf(must(v2codec.ParseConfigDatatype(datatype)))
		for _, size := range dims {
			row.Shape = append(row.Shape, int(size))
		}
		return row
	}
	for _, in := range m.Config.Input {
		m.Inputs = append(m.Inputs, dag.Port{Name: in.Name, Type: row(in.DataType, in.Dims), Optional: in.Optional})
	}
	for _, out := range m.Config.Output {
		m.Outputs = append(m.Outputs, dag.Port{Name: out.Name, Type: row(out.DataType, out.Dims)})
	}
	return m
}

// directory says, by name, whether a model takes its tensors unsplit.
type directory map[string]bool

func (d directory) Find(set *dag.Set, name string, _ int64) (dag.Callee, error) {
	plan, err := set.Plan(name)
	return dag.Callee{Plan: plan, Unsplit: d[name]}, err
}

// load opens a plan for each model.
func load(t testing.TB, models ...*worker.Model) (*dag.Set, error) {
	t.Helper()
	var graphs []dag.Graph
	unsplit := directory{}
	for _, m := range models {
		g := dag.Graph{Name: m.Config.Name, Nodes: []dag.Node{{Name: "py", Kind: "python", Config: m}}}
		for _, in := range m.Inputs {
			g.Inputs = append(g.Inputs, dag.Input{Name: in.Name, Type: in.Type, Optional: in.Optional})
		}
		for _, out := range m.Outputs {
			g.Outputs = append(g.Outputs, dag.Wire{Name: out.Name, From: []string{"py." + out.Name}})
		}
		graphs = append(graphs, g)
		unsplit[g.Name] = m.Config.MaxBatchSize == 0
	}
	set, faults := dag.Compile(t.Context(), graphs, dag.Options{Files: anywhere, Directory: unsplit})
	if err := faults.Err(); err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = set.Close() })
	return set, set.Open(t.Context(), set.Plans()...)
}

// inRepository writes a model with one string input and output, and more lines of config.
func inRepository(t testing.TB, source, lines string) *worker.Model {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "main")
	if err := os.CopyFS(filepath.Join(dir, "1"), os.DirFS(filepath.Dir(model(t, source)))); err != nil {
		t.Fatal(err)
	}
	const ports = `input {name: "text" data_type: TYPE_STRING dims: 1} output {name: "out" data_type: TYPE_STRING dims: 1}`
	m := describe(t, dir, ports+lines, environment(t, ".venv"))
	m.Inputs[0].Type = tensor.TypeOf(tensor.String)
	m.Outputs[0].Type = tensor.TypeOf(tensor.String)
	return m
}

func openModel(t testing.TB, source, lines string) *dag.Plan {
	t.Helper()
	return must(must(load(t, inRepository(t, source, lines))).Plan("main"))
}
