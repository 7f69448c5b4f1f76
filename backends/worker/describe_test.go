//go:build unix

package worker_test

import (
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestNoProgramIsRunFromASharedFolder(t *testing.T) {
	text := `steps: [{"@type": SAMEDIFF, modelUri: "` + testenv.File(t, "a.fb", "") + `"}]`
	t.Setenv("HOME", "")
	t.Setenv("XDG_CACHE_HOME", "")
	_, err := configs.Load(t.Context(), "", configs.Options{Text: text, Kinds: []dag.Kind{worker.JVMKind}})
	if err == nil || !strings.Contains(err.Error(), "no folder for a cache") {
		t.Errorf("got %v", err)
	}
}
