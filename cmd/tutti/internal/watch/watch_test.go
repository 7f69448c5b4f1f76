package watch_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/watch"
)

func TestAChangeIsToldOnceItHasSettled(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a")
	write := func(text string) func() error { return func() error { return os.WriteFile(path, []byte(text), 0o600) } }
	rest := func() error { return nil }
	var files watch.Files
	files.Accept(path)
	for i, step := range []struct {
		do   func() error
		want bool
	}{
		{rest, false}, {write("half"), false}, {write("half and more"), false}, {rest, true}, {rest, false},
		{func() error { return os.Remove(path) }, false}, {rest, true}, {write("back"), false}, {rest, true},
	} {
		if err := step.do(); err != nil || files.Changed(path) != step.want {
			t.Errorf("step %d: want %t, %v", i, step.want, err)
		}
	}
	for range 2 {
		if files.Changed(path, "watch.go") {
			t.Error("a new path counts as a change")
		}
	}
}
