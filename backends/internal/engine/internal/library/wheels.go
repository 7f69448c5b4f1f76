package library

import (
	"fmt"
	"strings"
)

const (
	version = "1.32.0"
	// The library needs no Python. Pinning one Python's wheel gives every user the same file, whichever they have.
	pythonVersion, pythonABI = "3.12", "cp312"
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
	{"linux/amd64", false, "manylinux_2_28_x86_64", "linux-x64", 27780211, "99e1074c4b2197accd5073052a465361be17b89c093b8ffb6e6bd8f986c52df8"},
	{"linux/arm64", false, "manylinux_2_28_aarch64", "linux-aarch64", 23196724, "e36c187006e7a7c8b8d6d57f1a209dd63f52430dca6c282b177718ad6b841054"},
	{"darwin/arm64", false, "macosx_14_0_arm64", "osx-arm64", 22519308, "d52510bbbcc880c13b826f7d75cdf33ac5cf0bb864d960000fc29ce73f0cb83e"},
	{"windows/amd64", false, "win_amd64", "win-x64", 16698767, "efe7456952c243a05a53d5b8732953625144642c2f3989094277f6217f0c0c40"},
	{"windows/arm64", false, "win_arm64", "win-arm64", 16030610, "64d394c69d561af3efd4d4f49dcac8f11d0ce135a20701c16d53b74056cd4cf8"},
	{"linux/amd64", true, "manylinux_2_28_x86_64", "linux-x64", 251396935, "09637f3e38a1addc308dec5ef825a36eeb786e9615f45ec76aa29909df5cdd36"},
	{"linux/arm64", true, "manylinux_2_34_aarch64", "linux-aarch64", 311905052, "44c135429a1a24a5b7fa417dc0164164c34aadc1c6c03273a5b918a1339530f2"},
	{"windows/amd64", true, "win_amd64", "win-x64", 157765830, "d8bc5d7668872889d605c1e7253581e021db7dea41a142ad2ab78d6d96f3f289"},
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
	return wheel{}, fmt.Errorf("there is no ONNX Runtime %s from Microsoft for %s: build or install it, and set %s to the library", version, system, override)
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

// byHand says how to get the same build without pip.
func (w wheel) byHand() string {
	archive := "onnxruntime-" + w.release + "-" + version
	switch {
	case w.gpu:
		archive = "the " + w.release + " GPU archive for CUDA 13"
	case strings.HasPrefix(w.system, "windows/"):
		archive += ".zip"
	default:
		archive += ".tgz"
	}
	return fmt.Sprintf("unpack %s from https://github.com/microsoft/onnxruntime/releases/tag/v%s and set %s to its folder", archive, version, override)
}
