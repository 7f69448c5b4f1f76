package e2e_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// commandIn runs a program that must succeed, and returns its standard output. A nil environment is the test's.
func commandIn(t *testing.T, folder string, env []string, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = folder
	cmd.Env = env
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

// miniLMCache returns the hub cache that holds the example's files.
func miniLMCache(t *testing.T) string {
	t.Helper()
	needMiniLM(t)
	cache, _, _ := strings.Cut(testenv.Hub(t, minilm+"tokenizer.json"), "/models--")
	return cache
}

func TestGoInstallRunsFromAnotherFolder(t *testing.T) {
	needMiniLM(t)
	bin := t.TempDir()
	commandIn(t, testenv.Root(), append(os.Environ(), "GOBIN="+bin), "go", "install", "./cmd/tutti")
	expectParts(t, commandIn(t, t.TempDir(), nil, filepath.Join(bin, "tutti"), "run", "--text", "I was charged twice"), `"label":"billing"`)
}

func TestTheArchiveNeedsNeitherGoNorPython(t *testing.T) {
	cache := miniLMCache(t)
	name := "tutti-v1.2.3-" + runtime.GOOS + "-" + runtime.GOARCH
	dist := t.TempDir()
	// Without -trimpath, the packages that were compiled for the other tests serve again.
	commandIn(t, testenv.Root(), append(os.Environ(), "BUILD_FLAGS="), "make", "dist", "DIST="+dist, "VERSION=v1.2.3")

	unpacked := filepath.Join(t.TempDir(), "with a space")
	bin := t.TempDir()
	home := t.TempDir()
	if err := os.Mkdir(unpacked, 0o700); err != nil {
		t.Fatal(err)
	}
	commandIn(t, unpacked, nil, "tar", "-xzf", filepath.Join(dist, name+".tar.gz"))
	link := filepath.Join(bin, "tutti")
	if err := os.Symlink(filepath.Join(unpacked, name, "tutti"), link); err != nil {
		t.Fatal(err)
	}
	bare := []string{"PATH=" + bin, "HOME=" + home, "HF_HUB_CACHE=" + cache, "HF_HUB_OFFLINE=1"}
	expectParts(t, commandIn(t, t.TempDir(), bare, link, "run", "--text", "I was charged twice"), `"label":"billing"`)
	expectParts(t, commandIn(t, t.TempDir(), bare, link, "version"), "tutti v1.2.3 ")

	for file, words := range map[string][]string{
		"LICENSE":                           {"Apache License"},
		"THIRD-PARTY-LICENSES":              {"github.com/gin-gonic/gin: LICENSE", "google.golang.org/grpc: NOTICE", "Go: LICENSE"},
		"onnxruntime/LICENSE":               {"Microsoft"},
		"onnxruntime/ThirdPartyNotices.txt": {"THIRD PARTY"},
		"docs/install.md":                   {"make dist"},
	} {
		text, _ := os.ReadFile(filepath.Join(unpacked, name, file))
		expectParts(t, string(text), words...)
	}

	cmd := exec.CommandContext(t.Context(), link, "run", "--text", "a")
	cmd.Env = append(bare, "TUTTI_ONNXRUNTIME="+home) //nolint:gocritic // its last use
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "TUTTI_ONNXRUNTIME must name") {
		t.Errorf("the variable did not come before the archive's library: %v\n%s", err, out)
	}
}

func TestThePackagesCompileForMacOSAndWindows(t *testing.T) {
	checker := filepath.Join(t.TempDir(), "portable")
	commandIn(t, testenv.Root(), nil, "go", "build", "-o", checker, "./deploy/internal/portable")
	commandIn(t, testenv.Root(), nil, checker, "darwin/arm64", "windows/amd64")

	module := filepath.Dir(testenv.File(t, "go.mod", "module unixonly\n"))
	if err := os.WriteFile(filepath.Join(module, "a.go"),
		[]byte(`package a; import "syscall"; func f() { syscall.Kill(0, 0) }`), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), checker, "windows/amd64")
	cmd.Dir = module
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "undefined: syscall.Kill") {
		t.Errorf("a call that Windows lacks passed: %v\n%s", err, out)
	}
}
