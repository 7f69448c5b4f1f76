package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestAStartRemovesWhatAKilledLoadHasLeft(t *testing.T) {
	needMiniLM(t)
	config := testenv.File(t, "c.yaml", "version: 1\nensembles:\n  e:"+embedder+"\n    outputs: {y: vector.embedding}\n")
	noModel := testenv.File(t, "c.yaml", adding(1))
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	hasWeights := func() bool {
		files, _ := filepath.Glob(filepath.Join(folder, "*", "*"))
		return len(files) > 0
	}
	killDuringLoad := func() bool {
		cmd := exec.CommandContext(t.Context(), binary, "serve", config, "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		for deadline := time.Now().Add(10 * time.Second); !hasWeights() && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return hasWeights()
	}

	for name, start := range map[string]func(){
		"run":                  func() { succeed(t, "", "run", config, "--text", "a") },
		"serve, with no model": func() { serve(t, noModel) },
	} {
		eventually(t, "a killed load leaves weights", killDuringLoad)
		start()
		if left, _ := os.ReadDir(folder); len(left) > 0 {
			t.Fatalf("%s leaves %v", name, left)
		}
	}
}
