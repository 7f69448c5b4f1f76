package filestamp_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/fetch/filestamp"
)

func write(t *testing.T, path, text string, modified time.Time) fs.FileInfo {
	t.Helper()
	if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chtimes(path, modified, modified)); err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	return info
}

func TestSizeTimeAndIdentityEachCount(t *testing.T) {
	path := filepath.Join(t.TempDir(), "weights")
	built := time.Unix(1e9, 0)
	before := write(t, path, "old", built)
	if again := write(t, path, "old", built); !filestamp.Same(before, again) {
		t.Error("an unchanged file counts as changed")
	}
	for name, after := range map[string]fs.FileInfo{
		"longer":       write(t, path, "longer", built),
		"later":        write(t, path, "old", built.Add(time.Second)),
		"another file": write(t, path+".new", "new", built),
		"removed":      nil,
	} {
		if filestamp.Same(before, after) {
			t.Errorf("%s counts as unchanged", name)
		}
	}
}
