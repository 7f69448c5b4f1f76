package library

import (
	"context"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/internal/native/sharedlib"
)

// CuDNN is the library that the CUDA provider opens by name, and only for the operators that need it.
const CuDNN = "libcudnn.so.9"

// LoadProvider loads the libraries that the provider cuda or tensorrt is linked to, and names those that are missing.
//
// The system's loader does not look among Python's packages, where pip puts NVIDIA's libraries. Once a library is
// loaded from there, the provider finds it by its name.
func (l Library) LoadProvider(provider string) error {
	if runtime.GOOS != "linux" {
		return nil
	}
	file, err := elf.Open(filepath.Join(filepath.Dir(l.Path), "libonnxruntime_providers_"+provider+".so"))
	if err != nil {
		return fmt.Errorf("this build of ONNX Runtime has no %s provider: %w", provider, err)
	}
	defer func() { _ = file.Close() }() // it is only read
	names, err := file.ImportedLibraries()
	if err != nil {
		return err
	}
	return Load(names...)
}

// Load loads libraries from the system's library path, or else from among Python's packages.
func Load(names ...string) error {
	if runtime.GOOS != "linux" {
		return nil
	}
	var missing []string
	for _, name := range names {
		if _, err := sharedlib.Open(name); err != nil && !loadFromPackages(name) {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%s cannot be loaded, from the library path or from the packages of the python3 on PATH",
			strings.Join(missing, ", "))
	}
	return nil
}

func loadFromPackages(name string) bool {
	for _, folder := range packageFolders() {
		if _, err := sharedlib.Open(filepath.Join(folder, name)); err == nil {
			return true
		}
	}
	return false
}

// packageFolders returns the folders in which NVIDIA's Python packages have libraries. There are none if there is no Python.
// Python is asked once, since a library that is missing is looked for at the load of every model.
var packageFolders = sync.OnceValue(func() (folders []string) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	python := exec.CommandContext(ctx, "python3", "-c", `import sys; print("\n".join(sys.path))`)
	python.WaitDelay = time.Second
	paths, _ := python.Output()
	for site := range strings.Lines(string(paths)) {
		site = strings.TrimSuffix(site, "\n")
		if !filepath.IsAbs(site) { // no code is loaded from the working folder
			continue
		}
		packages, _ := os.ReadDir(filepath.Join(site, "nvidia"))
		for _, p := range packages {
			folders = append(folders, filepath.Join(site, "nvidia", p.Name(), "lib"))
		}
		folders = append(folders, filepath.Join(site, "tensorrt_libs"))
	}
	return folders
})
