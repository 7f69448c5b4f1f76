package steps_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// pythonStep returns a PYTHON step on the tests' interpreter, with more keys of its pythonConfig.
func pythonStep(t *testing.T, keys string) string {
	t.Helper()
	testenv.Python(t, nil, "-c", "")
	venv := filepath.Join(testenv.Root(), ".venv")
	return fmt.Sprintf(`{t: PYTHON, pythonConfig: {pythonConfigType: VENV, pythonPath: %q, %s}}`, venv, keys)
}

func TestAReloadTakesUpWhatAScriptReads(t *testing.T) {
	module := testenv.File(t, "helper.py", "a = 1")
	weights := testenv.File(t, "weights.txt", "10")
	step := pythonStep(t, fmt.Sprintf(`pythonLibrariesPath: %q, importCode: "b = int(open('%s').read())",
		pythonCode: "import helper; y = helper.a + b", ioOutputs: {y: {pythonType: int}}`, filepath.Dir(module), weights))
	p := open(t, step)
	p.expect(t, `{}`, `{'y':11}`)
	for _, c := range []struct{ path, content, want string }{{module, "a = 2", `{'y':12}`}, {weights, "20", `{'y':22}`}} {
		must(t, os.WriteFile(c.path, []byte(c.content), 0o600))
		next, err := p.load(t, step)
		must(t, err)
		next.expect(t, `{}`, c.want)
		p = next
	}
}

func TestAScriptsIntegerIsNotRounded(t *testing.T) {
	p := open(t, pythonStep(t, `pythonCode: "y = a; z = [0.5, b]", ioInputs: {a: {pythonType: int}, b: {pythonType: int}},
		ioOutputs: {y: {pythonType: float}, z: {pythonType: list, secondaryType: DOUBLE}}`))
	p.expect(t, `{'a':3,'b':4}`, `{'y':3.0,'z':[0.5,4.0]}`)
	for _, in := range []string{`{'a':9007199254740993,'b':1}`, `{'a':1,'b':9007199254740993}`} {
		_, err := p.try(t.Context(), data(t, in))
		dagtest.ExpectError(t, err, "cannot hold the integer exactly")
	}
}
