//go:build unix

package engine

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"unsafe"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// mappedWeights is a model's file of weights, mapped once for both of its sessions. Each would otherwise map the file
// itself, and the process's resident size, by which memory is budgeted, would count each page twice.
type mappedWeights []byte

// mapWeights returns nil where a folder has no weights that can be mapped. ONNX Runtime then reads them, or says why not.
func mapWeights(folder string) mappedWeights {
	file, err := os.Open(filepath.Join(folder, onnxir.WeightsFile))
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }() // the mapping is what counts
	info, err := file.Stat()
	if err != nil {
		return nil
	}
	data, _ := syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ, syscall.MAP_PRIVATE)
	return data
}

// lendTo has a session use the weights in place. It must be destroyed before they are unmapped.
func (w mappedWeights) lendTo(options *ort.SessionOptions) error {
	if w == nil {
		return nil
	}
	name := unsafe.StringData(onnxir.WeightsFile + "\x00")
	start := &w[0]
	length := uintptr(len(w))
	return errors.Join(
		options.AddSessionConfigEntry("session.use_external_initializer_file_buffers_directly", "1"),
		loaded.api.check(loaded.api.addWeightFiles(handleOf(options), &name, &start, &length, 1)),
	)
}

func (w mappedWeights) unmap() {
	if w != nil {
		_ = syscall.Munmap(w) // which fails only for what is not mapped
	}
}
