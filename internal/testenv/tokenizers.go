package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// Tokenizers1 returns the folder that has release 1 of the Python package tokenizers, to put first on Python's path.
func Tokenizers1(t testing.TB) string {
	t.Helper()
	folder := filepath.Join(Root(), ".venv", "tokenizers-1")
	if _, err := os.Stat(folder); err != nil {
		Missing(t, "release 1 of tokenizers is not installed: run make test")
	}
	return folder
}
