package testenv

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Python runs a program with the packages of requirements-test.txt, and returns its standard output.
// The arguments are the interpreter's: a file, or "-c" and source text.
func Python(t testing.TB, stdin []byte, args ...string) []byte {
	t.Helper()
	return runPython(t, interpreter(t), stdin, args)
}

// interpreter returns the path of the Python that has the reference implementations.
func interpreter(t testing.TB) string {
	t.Helper()
	python := filepath.Join(Root(), ".venv", "bin", "python")
	if _, err := os.Stat(python); err != nil {
		Missing(t, "the reference implementations are not installed: run make test")
	}
	return python
}

func runPython(t testing.TB, python string, stdin []byte, args []string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), python, args...)
	cmd.Stdin = bytes.NewReader(stdin)
	cmd.Stderr = &stderr
	cmd.Env = append(os.Environ(), "PYTHONDONTWRITEBYTECODE=1", "ORT_DISABLE_TELEMETRY=1")
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("python: %v\n%s", err, stderr.Bytes())
	}
	return out
}
