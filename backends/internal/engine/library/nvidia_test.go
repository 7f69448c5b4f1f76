package library

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/native/sharedlib"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestLibrariesAreFoundAmongPythonsPackages(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux looks there")
	}
	// The provider is linked to one library that pip installed, and to one that nobody did.
	site := t.TempDir()
	elsewhere := t.TempDir()
	beside := t.TempDir()
	compile := func(folder, name string, links ...string) string {
		path := filepath.Join(folder, name)
		args := append([]string{"-shared", "-Wl,-soname," + name, "-Wl,--no-as-needed", "-o", path}, links...)
		if err := os.MkdirAll(folder, 0o700); err != nil {
			t.Fatal(err)
		}
		if said, err := exec.CommandContext(t.Context(), "cc", append(args, "-x", "c", os.DevNull)...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, said)
		}
		return path
	}
	installed := compile(filepath.Join(site, "nvidia", "cu13", "lib"), "libinstalled.so.13")
	provider := compile(beside, "libonnxruntime_providers_cuda.so", installed)
	compile(beside, "libonnxruntime_providers_tensorrt.so", installed, compile(elsewhere, "libabsent.so.10"))
	if _, err := exec.LookPath("python3"); err != nil {
		testenv.Missing(t, "python3 is not on PATH")
	}
	t.Setenv("PYTHONPATH", site)

	l := Library{Path: filepath.Join(beside, "libonnxruntime.so")}
	if _, err := sharedlib.Open(provider); err == nil {
		t.Fatal("the provider loads by itself")
	}
	if err := l.LoadProvider("cuda"); err != nil {
		t.Fatal(err)
	}
	if _, err := sharedlib.Open(provider); err != nil {
		t.Error(err)
	}
	if err := l.LoadProvider("tensorrt"); err == nil || !strings.HasPrefix(err.Error(), "libabsent.so.10 cannot be loaded") {
		t.Errorf("got %v, want the name of the one library that is missing", err)
	}
}
