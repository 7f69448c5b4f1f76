package repository_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// reader returns a model that runs some code as it is imported, and multiplies by factor().
func reader(t *testing.T, code string) string {
	t.Helper()
	return python(t, `return {"y": x * np.float32(factor())}`) + "import os, sys, pathlib\nHERE = pathlib.Path(__file__).parent\n" + code
}

// rewrite replaces files as a reproducible build does, with ones of the same time.
func (f files) rewrite(t *testing.T, dir string) {
	t.Helper()
	for name, content := range f {
		before, err := os.Stat(filepath.Join(dir, name))
		files{name + ".new": content}.write(t, dir)
		if err == nil {
			_ = os.Chtimes(filepath.Join(dir, name+".new"), before.ModTime(), before.ModTime())
		}
		if err := os.Rename(filepath.Join(dir, name+".new"), filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
}

const loneStep = `version: 1
ensembles:
  m:
    inputs: {x: "fp32[2]"}
    steps:
      - {name: py, kind: python, model: model.py, interpreter: %q, inputs: {x: x}, output_types: {y: "fp32[2]"}, pure: true, cache: %t}
    outputs: {y: py.y}
`

func TestAReloadTakesUpWhatAPythonStepReads(t *testing.T) {
	t.Setenv("PYTHONDONTWRITEBYTECODE", "")
	const native = "import onnxruntime\nsession = onnxruntime.InferenceSession(str(%s))\n" +
		"factor = lambda: session.run(None, {'x': np.ones((1, 2), 'f4')})[0][0, 0]"
	for name, c := range map[string]struct {
		code, file, before, after string
		// atLoad says that the file is watched, and keys cached answers.
		atLoad bool
	}{
		"beside":    {"k = int((HERE / 'k.txt').read_text())\nfactor = lambda: k", "app/k.txt", "2", "3", true},
		"elsewhere": {"k = int((HERE.parent / 'data' / 'k').read_text())\nfactor = lambda: k", "data/k", "2", "3", true},
		"package":   {"from lib.deep import factor", "app/lib/deep.py", "factor = lambda: 2", "factor = lambda: 3", true},
		"native":    {fmt.Sprintf(native, "HERE / 'w.onnx'"), "app/w.onnx", times(t, 2), times(t, 3), true},
		"native in a folder": {
			"folder = HERE.parent / 'data'\n" + fmt.Sprintf(native, "folder / f'w{1}.onnx'"),
			"data/w1.onnx", times(t, 2), times(t, 3), true,
		},
		"at the first request": {
			"import functools\nfactor = functools.cache(lambda: int((HERE.parent / 'data' / 'k').read_text()))", "data/k", "2", "3", false,
		},
		"installed": {
			"sys.path.append(str(HERE.parent / 'site-packages'))\nfrom pkg import factor",
			"site-packages/pkg/__init__.py", "factor = lambda: 2", "factor = lambda: 3.0", false,
		},
		"hidden": {"k = int((HERE / '.env').read_text())\nfactor = lambda: k", "app/.env", "2", "3", false},
		"fetched by the model": {
			"file = HERE / 'k'\nfile.exists() or file.write_text('2')\nk = int(file.read_text())\nfactor = lambda: k",
			"app/k", "", "3", false,
		},
		"fetched by a program": {
			"file = HERE / 'k'\nfile.exists() or os.system(f'echo 2 > {file}')\nk = int(file.read_text())\nfactor = lambda: k",
			"app/k", "", "3", false,
		},
		"after many files": {
			"import functools\n@functools.cache\ndef factor():\n    for i in range(5000): (HERE / f'{i}.out').write_text('')\n" +
				"    return int((HERE / 'k').read_text())", "app/k", "2", "3", false,
		},
		"new in a folder": {"k = int(max(os.listdir(HERE.parent / 'data')))\nfactor = lambda: k", "data/3", "", "new", false},
		"missing before": {
			"try:\n    k = int((HERE.parent / 'data' / 'k').read_text())\nexcept OSError:\n    k = 2\nfactor = lambda: k",
			"data/k", "", "3", false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			start := files{
				"app/model.py": reader(t, c.code), "data/2": "",
				"app/tutti.yaml": fmt.Sprintf(loneStep, filepath.Join(testenv.Root(), ".venv"), c.atLoad),
			}
			if c.before != "" {
				start[c.file] = c.before
			}
			dir := start.write(t, t.TempDir())
			config := open(t, filepath.Join(dir, "app", "tutti.yaml"))
			predict(t, config, "m", `{"x": [1, 2]}`, `{"y": [2, 4]}`)
			if watched := slices.Contains(config.Sources(), filepath.Join(dir, c.file)); watched != c.atLoad {
				t.Errorf("the sources are %q", config.Sources())
			}
			files{c.file: c.after}.rewrite(t, dir)
			predict(t, opened(t)(config.Reload(t.Context())), "m", `{"x": [1, 2]}`, `{"y": [3, 6]}`)
		})
	}
}

func TestAReloadKeepsAPythonStepWhoseFilesAreTheSame(t *testing.T) {
	const code = `import itertools, importlib.metadata, helper
list(importlib.metadata.distributions())
count = itertools.count(1)
def factor():
    with open(HERE / "log.txt", "a") as log:
        log.write("x")
    (HERE / "log.txt").read_text()
    return next(count)`
	dir := files{
		"model.py": reader(t, code), "helper.py": "", "log.txt": "", "other.onnx": "1",
		"tutti.yaml": fmt.Sprintf(loneStep, filepath.Join(testenv.Root(), ".venv"), false),
	}.write(t, t.TempDir())
	config := open(t, filepath.Join(dir, "tutti.yaml"))
	predict(t, config, "m", `{"x": [1, 1]}`, `{"y": [1, 1]}`)
	predict(t, config, "m", `{"x": [1, 1]}`, `{"y": [2, 2]}`)
	files{"rows.jsonl": "", "other.onnx": "22"}.write(t, dir)
	predict(t, opened(t)(config.Reload(t.Context())), "m", `{"x": [1, 1]}`, `{"y": [3, 3]}`)
}

func TestWhatAModelWritesIsNotWatchedAndStartsNothingAgain(t *testing.T) {
	const code = `import itertools, tempfile
count = itertools.count(1)
(HERE / "state").read_text()
log = open(HERE / "log", "a", buffering=1)
def factor():
    print("a request", file=log)
    with tempfile.TemporaryDirectory() as folder:
        pathlib.Path(folder, "upload").write_text("")
        pathlib.Path(folder, "upload").read_text()
    (HERE / "next").write_text("1")
    os.replace(HERE / "next", HERE / "state")
    return next(count)`
	dir := files{
		"m/config.pbtxt": plain, "m/1/model.py": reader(t, code), "m/1/state": "", "m/1/log": "", "m/1/data": "",
	}.write(t, t.TempDir())
	config := open(t, dir)
	expect(t, config.Model("m", ""), pairs(1, 1), pairs(1, 1))
	config = opened(t)(config.Reload(t.Context()))
	expect(t, config.Model("m", ""), pairs(1, 1), pairs(2, 2))
	for name, want := range map[string]bool{"state": false, "log": false, "data": true} {
		if slices.Contains(config.Sources(), filepath.Join(dir, "m", "1", name)) != want {
			t.Errorf("%s: the sources are %q", name, config.Sources())
		}
	}
}

func TestAStateThatIsSavedInFinalizeIsNotWatched(t *testing.T) {
	const code = `factor = lambda: 1
(HERE / "state").read_text()
TritonPythonModel.finalize = lambda _: (HERE / "state").write_text("1")`
	dir := files{"m/config.pbtxt": plain, "m/1/model.py": reader(t, code), "m/1/state": ""}.write(t, t.TempDir())
	first := open(t, dir)
	files{"m/1/model.py": reader(t, code+"\n")}.write(t, dir)
	second := opened(t)(first.Reload(t.Context()))
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	if slices.Contains(second.Sources(), filepath.Join(dir, "m", "1", "state")) {
		t.Errorf("the sources are %q", second.Sources())
	}
}

func TestTheSystemsFilesAreNotWatchedAndKeyNoAnswer(t *testing.T) {
	const code = "factor = lambda: 1\nos.name == 'posix' and open('/etc/hosts').close()"
	config := open(t, files{"m/config.pbtxt": plain, "m/1/model.py": reader(t, code)}.write(t, t.TempDir()))
	if slices.Contains(config.Files(), "/etc/hosts") {
		t.Errorf("the files are %q", config.Files())
	}
}

func TestAReloadTakesUpWhatARepositorysModelReadsElsewhere(t *testing.T) {
	const code = `k = int((HERE.parents[2] / "shared" / "k").read_text())
factor = lambda: k
def complete(config):
    config.set_max_batch_size(k)
    return config
TritonPythonModel.auto_complete_config = staticmethod(complete)`
	dir := files{
		"models/m/config.pbtxt": strings.Replace(plain, "max_batch_size: 8", "", 1),
		"models/m/1/model.py":   reader(t, code), "shared/k": "2",
	}.write(t, t.TempDir())
	config := open(t, filepath.Join(dir, "models"))
	expect(t, config.Model("m", ""), pairs(1, 2), pairs(2, 4))
	files{"shared/k": "3"}.rewrite(t, dir)
	m := opened(t)(config.Reload(t.Context())).Model("m", "")
	expect(t, m, pairs(1, 2), pairs(3, 6))
	if got := m.Config.GetMaxBatchSize(); got != 3 {
		t.Errorf("max_batch_size is %d, from the file before", got)
	}
}
