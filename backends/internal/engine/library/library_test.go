package library

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// emptyCache returns the folder that Find will fill, and this machine's CPU wheel.
func emptyCache(t *testing.T) (string, wheel) {
	t.Helper()
	w, err := choose(runtime.GOOS+"/"+runtime.GOARCH, false)
	if err != nil || runtime.GOOS != "linux" {
		t.Skip("the cache can be moved, without moving pip's settings too, only on Linux")
	}
	cache := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", cache)
	t.Setenv(pathVariable, "")
	return filepath.Join(cache, "tutti"), w
}

func needPip(t *testing.T) {
	t.Helper()
	if _, err := findPip(t.Context()); err != nil {
		testenv.Missing(t, "pip is not installed")
	}
}

func names(dir string) []string {
	var found []string
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if !strings.HasSuffix(e.Name(), ".lock") {
			found = append(found, e.Name())
		}
	}
	return found
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error with %q", err, word)
		}
	}
}

func TestFirstUseDownloadsOnce(t *testing.T) {
	cache, w := emptyCache(t)
	needPip(t)
	t.Setenv("PIP_REQUIRE_VIRTUALENV", "true")
	name := "onnxruntime-" + version + "-" + w.platform
	if err := os.MkdirAll(filepath.Join(cache, name+".incomplete", "unpacked"), 0o700); err != nil { // as a killed process leaves it
		t.Fatal(err)
	}
	want := Library{Path: filepath.Join(cache, name, "libonnxruntime.so."+version)}
	var said [3]strings.Builder
	var callers sync.WaitGroup
	for i := range said {
		callers.Go(func() {
			if got, err := Find(t.Context(), Options{Progress: &said[i]}); got != want || err != nil {
				t.Errorf("got %+v and %v, want %+v", got, err, want)
			}
		})
	}
	callers.Wait()
	if all := fmt.Sprint(&said[0], &said[1], &said[2]); strings.Count(all, "Downloading onnxruntime "+version) != 1 {
		t.Errorf("the callers said %q", all)
	}
	files := []string{
		"LICENSE", "Privacy.md", "ThirdPartyNotices.txt", "libonnxruntime.so." + version, "libonnxruntime_providers_shared.so",
	}
	if got := names(filepath.Dir(want.Path)); !slices.Equal(got, files) || len(names(cache)) != 1 {
		t.Errorf("the cache holds %q, with %q", names(cache), got)
	}

	const askVersion = `import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
library.OrtGetApiBase.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.c_char_p) * 2)
print(library.OrtGetApiBase().contents[1]().decode(), end="")`
	if got := testenv.Python(t, nil, "-c", askVersion, want.Path); string(got) != version {
		t.Errorf("the library says that it is version %s", got)
	}

	t.Setenv("PATH", "")
	if got, err := Find(t.Context(), Options{}); got != want || err != nil {
		t.Errorf("without pip: got %+v and %v", got, err)
	}
}

func TestAnotherWheelIsRefused(t *testing.T) {
	cache, w := emptyCache(t)
	needPip(t)
	links := t.TempDir()
	t.Setenv("PIP_NO_INDEX", "1")
	t.Setenv("PIP_FIND_LINKS", links)
	_, err := Find(t.Context(), Options{})
	wantError(t, err, "pip download failed", "No matching distribution", pathVariable)

	const makeWheel = `import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as z:
    info = f"onnxruntime-{sys.argv[2]}.dist-info/"
    z.writestr(info + "METADATA", f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {sys.argv[2]}\n")
    z.writestr(info + "WHEEL", "Wheel-Version: 1.0\n")
    z.writestr("onnxruntime/capi/libonnxruntime.so", "another build")`
	testenv.Python(t, nil, "-c", makeWheel, filepath.Join(links, w.fileName()), version)
	_, err = Find(t.Context(), Options{})
	wantError(t, err, "is not Microsoft's", w.sha256)
	if left := names(cache); left != nil {
		t.Errorf("the cache holds %q", left)
	}
}

type cancelOnWrite context.CancelFunc

func (cancel cancelOnWrite) Write(p []byte) (int, error) {
	cancel()
	return len(p), nil
}

func TestInterrupted(t *testing.T) {
	cache, _ := emptyCache(t)
	needPip(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := Find(ctx, Options{Progress: cancelOnWrite(cancel)}); !errors.Is(err, context.Canceled) || names(cache) != nil {
		t.Errorf("got %v, and the cache holds %q", err, names(cache))
	}
}

func TestWithoutPip(t *testing.T) {
	_, w := emptyCache(t)
	t.Setenv("PATH", t.TempDir())
	_, err := Find(t.Context(), Options{})
	wantError(t, err, "no pip on PATH", "onnxruntime-"+w.release+"-"+version+".tgz", "set "+pathVariable)
	_, err = Find(t.Context(), Options{GPU: true})
	wantError(t, err, "GPU archive for CUDA 13")
}

func TestOverride(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	for _, file := range []string{
		"release/lib/libonnxruntime.so.1.32.0", "release/lib/libonnxruntime_providers_cuda.so",
		"package/capi/libonnxruntime.1.32.0.dylib", "windows/onnxruntime.dll", "other/libonnxruntime_providers_shared.so",
	} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	release := Library{Path: filepath.Join(dir, "release/lib/libonnxruntime.so.1.32.0"), GPU: true}
	if err := os.Symlink(release.Path, "link.so"); err != nil {
		t.Fatal(err)
	}
	for value, want := range map[string]Library{
		release.Path:  release,
		"release":     release,
		"release/lib": release,
		"link.so":     release,
		"package":     {Path: filepath.Join(dir, "package/capi/libonnxruntime.1.32.0.dylib")},
		"windows":     {Path: filepath.Join(dir, "windows/onnxruntime.dll")},
	} {
		t.Setenv(pathVariable, value)
		if got, err := Find(t.Context(), Options{GPU: true}); got != want || err != nil {
			t.Errorf("%s: got %+v and %v, want %+v", value, got, err, want)
		}
	}
	for value, words := range map[string]string{"other": "holds no libonnxruntime.so", "absent": "absent"} {
		t.Setenv(pathVariable, value)
		_, err := Find(t.Context(), Options{})
		wantError(t, err, pathVariable, words)
	}
}

func TestTelemetryIsOffUnlessChosen(t *testing.T) {
	t.Setenv(pathVariable, testenv.File(t, "libonnxruntime.so", ""))
	for before, want := range map[string]string{"": "1", "0": "0"} {
		t.Setenv(telemetryVariable, before)
		if _, err := Find(t.Context(), Options{}); err != nil || os.Getenv(telemetryVariable) != want {
			t.Errorf("from %q: got %q and %v, want %q", before, os.Getenv(telemetryVariable), err, want)
		}
	}
}

func TestChoose(t *testing.T) {
	for system, want := range map[string]string{
		"linux/amd64":  "onnxruntime_gpu-1.32.0-cp312-cp312-manylinux_2_28_x86_64.whl",
		"darwin/arm64": "onnxruntime-1.32.0-cp312-cp312-macosx_14_0_arm64.whl",
	} {
		if w, err := choose(system, true); err != nil || w.fileName() != want {
			t.Errorf("%s: got %s and %v, want %s", system, w.fileName(), err, want)
		}
	}
	_, err := choose("freebsd/amd64", true)
	wantError(t, err, "freebsd/amd64", pathVariable)
}

// TestEveryWheel is for a change of version: it downloads 800 MB.
func TestEveryWheel(t *testing.T) {
	if os.Getenv("TUTTI_TEST_EVERY_WHEEL") == "" {
		t.Skip("set TUTTI_TEST_EVERY_WHEEL=1 to check every platform's wheel")
	}
	for _, w := range wheels {
		t.Run(w.fileName(), func(t *testing.T) {
			emptyCache(t)
			lib, err := w.install(t.Context(), os.Stderr)
			if err != nil || lib.GPU != w.gpu {
				t.Fatalf("got %+v and %v", lib, err)
			}
			t.Log(names(filepath.Dir(lib.Path)))
		})
	}
}
