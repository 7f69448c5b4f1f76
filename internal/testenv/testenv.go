// Package testenv gives tests the real programs and models that they run against.
//
// Each server has a file: Triton, Redis, Kafka, Mosquitto and S3. process.go has what keeps them from outliving the tests.
// When a program or model is missing, a test says so and skips. Under CI the test fails instead.
package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// Root returns the root folder of the repository.
func Root() string { return root }

// root is found at startup, since a test starts in its package's folder and may leave it later.
// Source paths would not do, since -trimpath removes them.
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

// Missing skips a test that lacks something it needs, or fails the test under CI.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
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
