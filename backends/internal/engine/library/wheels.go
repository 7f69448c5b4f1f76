package library

import (
	"fmt"
	"strings"
)

const (
	version = "1.32.0"
	// The library needs no Python. Pinning one Python's wheel gives every user the same file, whichever they have.
	pythonVersion = "3.12"
	pythonABI     = "cp312"
)

// A wheel is one of Microsoft's Python packages, which holds the shared library.
type wheel struct {
	system   string // GOOS/GOARCH
	gpu      bool
	platform string // the wheel's tag
	release  string // the platform in the name of Microsoft's release archive
	size     int64
	sha256   string
}

var wheels = []wheel{
	{
		system:   "linux/amd64",
		platform: "manylinux_2_28_x86_64",
		release:  "linux-x64",
		size:     27780211,
		sha256:   "99e1074c4b2197accd5073052a465361be17b89c093b8ffb6e6bd8f986c52df8",
	},
	{
		system:   "linux/arm64",
		platform: "manylinux_2_28_aarch64",
		release:  "linux-aarch64",
		size:     23196724,
		sha256:   "e36c187006e7a7c8b8d6d57f1a209dd63f52430dca6c282b177718ad6b841054",
	},
	{
		system:   "darwin/arm64",
		platform: "macosx_14_0_arm64",
		release:  "osx-arm64",
		size:     22519308,
		sha256:   "d52510bbbcc880c13b826f7d75cdf33ac5cf0bb864d960000fc29ce73f0cb83e",
	},
	{
		system:   "windows/amd64",
		platform: "win_amd64",
		release:  "win-x64",
		size:     16698767,
		sha256:   "efe7456952c243a05a53d5b8732953625144642c2f3989094277f6217f0c0c40",
	},
	{
		system:   "windows/arm64",
		platform: "win_arm64",
		release:  "win-arm64",
		size:     16030610,
		sha256:   "64d394c69d561af3efd4d4f49dcac8f11d0ce135a20701c16d53b74056cd4cf8",
	},
	{
		system:   "linux/amd64",
		gpu:      true,
		platform: "manylinux_2_28_x86_64",
		release:  "linux-x64",
		size:     251396935,
		sha256:   "09637f3e38a1addc308dec5ef825a36eeb786e9615f45ec76aa29909df5cdd36",
	},
	{
		system:   "linux/arm64",
		gpu:      true,
		platform: "manylinux_2_34_aarch64",
		release:  "linux-aarch64",
		size:     311905052,
		sha256:   "44c135429a1a24a5b7fa417dc0164164c34aadc1c6c03273a5b918a1339530f2",
	},
	{
		system:   "windows/amd64",
		gpu:      true,
		platform: "win_amd64",
		release:  "win-x64",
		size:     157765830,
		sha256:   "d8bc5d7668872889d605c1e7253581e021db7dea41a142ad2ab78d6d96f3f289",
	},
}

// choose returns the wheel for a system: the CPU build where there is no GPU build.
func choose(system string, gpu bool) (wheel, error) {
	for _, w := range wheels {
		if w.system == system && w.gpu == gpu {
			return w, nil
		}
	}
	if gpu {
		return choose(system, false)
	}
	return wheel{}, fmt.Errorf("there is no ONNX Runtime %s from Microsoft for %s: build or install it, and set %s to the library",
		version, system, pathVariable)
}

func (w wheel) project() string {
	if w.gpu {
		return "onnxruntime-gpu"
	}
	return "onnxruntime"
}

func (w wheel) fileName() string {
	return strings.Join([]string{strings.ReplaceAll(w.project(), "-", "_"), version, pythonABI, pythonABI, w.platform}, "-") + ".whl"
}

// manualInstructions say how to get the same build without pip.
func (w wheel) manualInstructions() string {
	archive := "onnxruntime-" + w.release + "-" + version
	switch {
	case w.gpu:
		archive = "the " + w.release + " GPU archive for CUDA 13"
	case strings.HasPrefix(w.system, "windows/"):
		archive += ".zip"
	default:
		archive += ".tgz"
	}
	return fmt.Sprintf("unpack %s from https://github.com/microsoft/onnxruntime/releases/tag/v%s and set %s to its folder",
		archive, version, pathVariable)
}
