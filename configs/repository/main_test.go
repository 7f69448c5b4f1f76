package repository_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/backends/triton"
	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/repository"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/postprocess/arrays"
	"github.com/tutti-gateway/tutti/postprocess/pool"
	"github.com/tutti-gateway/tutti/preprocess/text"
	"github.com/tutti-gateway/tutti/preprocess/tokenize"
	"github.com/tutti-gateway/tutti/tensor"
)

var (
	onnxKind = onnx.Kind(onnx.NewRuntime(2, nil))
	kinds    = []dag.Kind{
		onnxKind, triton.Kind(onnxKind), worker.Kind, tokenize.Kind, pool.Kind, text.TemplateKind, arrays.ExprKind, dag.EnsembleKind,
	}
)

// files has the content of each by its path. One that ends in a slash is a folder.
type files map[string]string

var shorthand = regexp.MustCompile(`<(input|output) (\S+) (\w+) (\[[^\]]*\])([^>]*)>`)

// write also expands <input NAME TYPE DIMS ...> in a config.
func (f files) write(t testing.TB, dir string) string {
	t.Helper()
	for name, content := range f {
		path := filepath.Join(dir, name)
		if strings.HasSuffix(name, "/") {
			path = filepath.Join(path, ".keep")
		} else if filepath.Ext(name) == ".pbtxt" {
			content = shorthand.ReplaceAllString(content, `$1 { name: "$2" data_type: TYPE_$3 dims: $4$5 }`)
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// ensemble writes the steps of one, each on a line of its own: MODEL[@VERSION], then KEY<TENSOR and KEY>TENSOR.
func ensemble(steps ...string) string {
	config := "platform: \"ensemble\" ensemble_scheduling {\n"
	for _, step := range steps {
		words := strings.Fields(step)
		name, version, _ := strings.Cut(words[0]+"@-1", "@")
		config += fmt.Sprintf("step { model_name: %q model_version: %s", name, strings.TrimSuffix(version, "@-1"))
		for _, word := range words[1:] {
			role := "input"
			if strings.Contains(word, ">") {
				role = "output"
			}
			key, value, _ := strings.Cut(strings.Replace(word, ">", "<", 1), "<")
			config += fmt.Sprintf(" %s_map { key: %q value: %q }", role, key, value)
		}
		config += " }\n"
	}
	return config + "}\n"
}

var built = map[string]string{}

// graph returns the bytes of an ONNX model.
func graph(t testing.TB, source string) string {
	t.Helper()
	if built[source] == "" {
		data, err := os.ReadFile(testenv.ONNX(t, source))
		if err != nil {
			t.Fatal(err)
		}
		built[source] = string(data)
	}
	return built[source]
}

// times multiplies rows of two numbers.
func times(t testing.TB, factor int) string {
	t.Helper()
	return graph(t, fmt.Sprintf(`g (float[N,2] x) => (float[N,2] y) { k = Constant <value = float {%d}> () y = Mul(x, k) }`, factor))
}

// python returns a model.py whose function gets each input by name, and returns a dict of outputs.
func python(t testing.TB, body string) string {
	t.Helper()
	testenv.Python(t, nil, "-c", "")
	return `import numpy as np
import triton_python_backend_utils as pb

def answer(x=None, **more):
    ` + body + `

class TritonPythonModel:
    def execute(self, requests):
        answers = [answer(**{t.name(): t.as_numpy() for t in r.inputs()}) for r in requests]
        return [pb.InferenceResponse([pb.Tensor(*item) for item in a.items()]) for a in answers]
`
}

func options(repository configs.RepositoryOptions) configs.Options {
	repository.Python = filepath.Join(testenv.Root(), ".venv")
	return configs.Options{Kinds: kinds, Repository: repository}
}

// opened takes the results of a load.
func opened(t testing.TB) func(*configs.Config, error) *configs.Config {
	return func(config *configs.Config, err error) *configs.Config {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = config.Close() })
		if err := config.OpenAll(t.Context()); err != nil {
			t.Fatal(err)
		}
		return config
	}
}

func open(t testing.TB, path string) *configs.Config {
	t.Helper()
	return opened(t)(configs.Load(t.Context(), path, options(configs.RepositoryOptions{})))
}

func check(t testing.TB, path string) (*configs.Config, error) {
	t.Helper()
	config, err := configs.Load(t.Context(), path, configs.Options{Kinds: kinds, CheckOnly: true})
	if err == nil {
		t.Cleanup(func() { _ = config.Close() })
	}
	return config, err
}

// predict asks by rows, as /predict does.
func predict(t testing.TB, config *configs.Config, name, request, reply string) {
	t.Helper()
	plan, err := config.Choose(name)
	if err != nil {
		t.Fatal(err)
	}
	dagtest.Expect(t, plan, request, reply)
}

// infer asks with whole tensors, as the v2 doors do.
func infer(t testing.TB, m *repository.Model, inputs ...tensor.Tensor) ([]tensor.Tensor, error) {
	t.Helper()
	if m == nil || m.Ready() != nil {
		t.Fatalf("the model is not ready: %v", m.Ready())
	}
	rows, err := m.Plan.Run(t.Context(), &dag.Request{Rows: []dag.Row{{Values: inputs}}})
	if err != nil {
		return nil, err
	}
	return rows[0].Values, nil
}

func expect(t testing.TB, m *repository.Model, input tensor.Tensor, outputs ...tensor.Tensor) {
	t.Helper()
	got, err := infer(t, m, input)
	if err != nil {
		t.Fatalf("%s: %v", m.Name, err)
	}
	for i, want := range outputs {
		if !got[i].Equal(want) {
			t.Errorf("%s: output %d is %s %v, want %s %v", m.Name, i, got[i], got[i].Float64s(), want, want.Float64s())
		}
	}
}

func pairs(values ...float32) tensor.Tensor { return tensor.New(values, len(values)/2, 2) }

// index lists each model as NAME/VERSION, with a ! if it is not ready.
func index(config *configs.Config) string {
	var all []string
	for _, m := range config.Models() {
		entry := m.Name + "/" + m.Version
		if m.Ready() != nil {
			entry += "!"
		}
		all = append(all, entry)
	}
	return strings.Join(all, " ")
}

func expectIndex(t testing.TB, config *configs.Config, want string) {
	t.Helper()
	if got := index(config); got != want {
		t.Errorf("the index is %q, want %q", got, want)
	}
}
