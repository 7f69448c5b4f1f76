// Package testenv gives tests the real programs and models that they run against.
//
// When one is missing, a test says so and skips. Under CI it fails instead.
package testenv

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Root returns the root folder of the repository.
func Root() string { return root }

// A test starts in its package's folder, and may leave it later. Source paths would not do, since -trimpath removes them.
var root = func() string {
	folder, _ := os.Getwd()
	for folder != filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			break
		}
		folder = filepath.Dir(folder)
	}
	return folder
}()

// Missing ends a test that lacks something it needs.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Python runs a program with the packages of requirements-test.txt, and returns its standard output.
// The arguments are the interpreter's: a file, or "-c" and source text.
func Python(t testing.TB, stdin []byte, args ...string) []byte {
	t.Helper()
	return runPython(t, interpreter(t), stdin, args)
}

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

// File writes content to a new temporary folder, and returns the file's path.
func File(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Read returns the content of a file that must be there.
func Read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
