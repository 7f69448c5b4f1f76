// Package library finds the ONNX Runtime shared library, and fetches Microsoft's build of it on first use.
// Start with Find. install.go downloads a wheel, and nvidia.go loads what the GPU providers are linked to.
package library

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
)

const (
	pathVariable      = "TUTTI_ONNXRUNTIME"
	telemetryVariable = "ORT_DISABLE_TELEMETRY"
	// bundleFolder is the folder beside the program in which an archive or an image has the library.
	bundleFolder = "onnxruntime"
)

var (
	libraryName  = regexp.MustCompile(`^(libonnxruntime(\.so(\.\d+)*|(\.\d+)*\.dylib)|onnxruntime\.dll)$`)
	cudaProvider = regexp.MustCompile(`^(lib)?onnxruntime_providers_cuda\.(so|dll)$`)
)

// Options say which build is wanted.
type Options struct {
	GPU      bool      // the CUDA build, where the platform has one; it also runs on the CPU
	Progress io.Writer // where a download is announced; nil is silent
}

// A Library is ONNX Runtime on disk.
type Library struct {
	Path string // absolute
	GPU  bool   // the CUDA provider lies beside it, which does not yet mean that CUDA works
}

// Find returns the library that TUTTI_ONNXRUNTIME names, or else the one in the folder onnxruntime beside the program,
// or else Microsoft's build from the user's cache. Only that last heeds Options, and only its first use on a machine
// runs pip and needs a network. Find is safe beside other processes.
//
// Microsoft's builds report their use to Microsoft from the moment that they start, before any API can stop them.
// So Find also sets ORT_DISABLE_TELEMETRY=1 in this process, unless the user has set that variable.
func Find(ctx context.Context, o Options) (Library, error) {
	if os.Getenv(telemetryVariable) == "" {
		if err := os.Setenv(telemetryVariable, "1"); err != nil {
			return Library{}, err
		}
	}
	if path := os.Getenv(pathVariable); path != "" {
		lib, err := locate(path)
		if err != nil {
			return Library{}, fmt.Errorf("%s must name the ONNX Runtime library or its folder: %w", pathVariable, err)
		}
		return lib, nil
	}
	if lib, err := besideProgram(); err == nil {
		return lib, nil
	}
	return fetch(ctx, o)
}

// besideProgram follows links, so that a link on PATH can stand for the program in an unpacked archive.
func besideProgram() (Library, error) {
	program, err := os.Executable()
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	if err != nil {
		return Library{}, err
	}
	folder := filepath.Join(filepath.Dir(program), bundleFolder)
	// A program in /usr/local/bin may have some other onnxruntime beside it, which is no folder of ours.
	if firstMatch(libraryName, folder) == "" {
		return Library{}, fs.ErrNotExist
	}
	return locate(folder)
}

// Bundle copies Microsoft's build, with its notices, to where a program in the given folder will find it.
func Bundle(ctx context.Context, folder string, o Options) error {
	lib, err := fetch(ctx, o)
	if err != nil {
		return err
	}
	if o.GPU && !lib.GPU {
		return fmt.Errorf("there is no GPU build of ONNX Runtime for %s/%s", runtime.GOOS, runtime.GOARCH)
	}
	return os.CopyFS(filepath.Join(folder, bundleFolder), os.DirFS(filepath.Dir(lib.Path)))
}

// fetch returns Microsoft's build for this system from the user's cache, which it fills if need be.
func fetch(ctx context.Context, o Options) (Library, error) {
	w, err := choose(runtime.GOOS+"/"+runtime.GOARCH, o.GPU)
	if err != nil {
		return Library{}, err
	}
	lib, err := w.install(ctx, o.Progress)
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("cannot get ONNX Runtime %s: %w\nTo do without the download, %s", version, err, w.manualInstructions())
	}
	return lib, err
}

// HasNVIDIADriver reports whether this machine, or this container, has been given an NVIDIA GPU's driver.
func HasNVIDIADriver() bool {
	// /proc/driver/nvidia would not do: a container with no GPU sees the host's.
	signs := []string{"/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1"}
	if runtime.GOOS == "windows" {
		signs = []string{filepath.Join(os.Getenv("SystemRoot"), "System32", "nvcuda.dll")}
	}
	for _, path := range signs {
		if _, err := os.Stat(path); err == nil {
			return true
		}
	}
	return false
}

// locate accepts the library, its folder, or the folder of an unpacked release archive or Python package.
func locate(path string) (Library, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return Library{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return Library{}, err
	}
	if info.IsDir() {
		folder := path
		path = firstMatch(libraryName, folder, filepath.Join(folder, "lib"), filepath.Join(folder, "capi"))
		if path == "" {
			return Library{}, fmt.Errorf("%s holds no libonnxruntime.so, libonnxruntime.dylib or onnxruntime.dll", folder)
		}
	}
	// ONNX Runtime looks for providers beside the path that it was loaded by, so links are followed here.
	path, err = filepath.EvalSymlinks(path)
	if err != nil {
		return Library{}, err
	}
	return Library{Path: path, GPU: firstMatch(cudaProvider, filepath.Dir(path)) != ""}, nil
}

func firstMatch(name *regexp.Regexp, folders ...string) string {
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder)
		for _, e := range entries {
			if !e.IsDir() && name.MatchString(e.Name()) {
				return filepath.Join(folder, e.Name())
			}
		}
	}
	return ""
}
