package onnx

import (
	"context"
	"errors"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/onnx/internal/library"
)

// Needed reports whether a config that has been checked has a local model.
func (rt *Runtime) Needed() bool { return rt.expected.Load() }

// Fetch makes sure that ONNX Runtime is on this machine, and returns its path. It takes the GPU build if that is asked
// for here or by a config, or if there is a driver.
func (rt *Runtime) Fetch(ctx context.Context, gpu bool) (string, error) {
	found, err := library.Find(ctx, library.Options{GPU: gpu || rt.gpuAsked.Load() || library.HasNVIDIADriver(), Progress: rt.progress})
	return found.Path, err
}

// Diagnosis says what local models would run on.
type Diagnosis struct {
	Path, Version string
	// Driver says that the machine has an NVIDIA GPU's, and Asked that a config demands a GPU.
	Driver, Asked bool
	// CUDA is why that cannot be used, or nil.
	CUDA error
}

// Diagnose loads ONNX Runtime, and tries its CUDA provider.
func (rt *Runtime) Diagnose(ctx context.Context) (Diagnosis, error) {
	d := Diagnosis{Driver: library.HasNVIDIADriver(), Asked: rt.gpuAsked.Load()}
	found, err := rt.library(ctx)
	if err != nil {
		return d, err
	}
	if d.Path, d.Version = found.Path, ort.GetVersion(); !found.GPU {
		d.CUDA = errors.New("this build of ONNX Runtime has no CUDA provider")
		return d, nil
	}
	d.CUDA = GPU{}.convolve(ctx)
	return d, nil
}
