package engine

import (
	"context"
	"errors"
	"fmt"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/engine/internal/library"
)

// Needed reports whether a config that has been checked has a local model.
func (rt *Runtime) Needed() bool { return rt.expected.Load() }

// Fetch makes sure that ONNX Runtime is on this machine, and returns its path. It takes the GPU build if that is asked
// for here or by a config, or if there is a driver.
func (rt *Runtime) Fetch(ctx context.Context, gpu bool) (string, error) {
	found, err := library.Find(ctx, library.Options{GPU: gpu || rt.gpuAsked.Load() || library.HasNVIDIADriver(), Progress: rt.progress})
	return found.Path, err
}

// Load loads ONNX Runtime, and returns its version and its path.
func (rt *Runtime) Load(ctx context.Context) (version, path string, err error) {
	found, err := rt.library(ctx)
	if err != nil {
		return "", "", err
	}
	return ort.GetVersion(), found.Path, nil
}

// TryGPU reports whether the CUDA provider works. That it does not is an error if there is a driver, or a config asks for it.
func (rt *Runtime) TryGPU(ctx context.Context) (bool, error) {
	if !library.HasNVIDIADriver() {
		if rt.gpuAsked.Load() {
			return false, errors.New("the config asks for one, and there is no NVIDIA driver")
		}
		return false, nil
	}
	found, err := rt.library(ctx)
	switch {
	case err != nil:
		return false, err
	case !found.GPU:
		err = errors.New("this build of ONNX Runtime has no CUDA provider")
	default:
		err = Card{}.works(ctx, found, "cuda", "")
	}
	if err != nil {
		return false, fmt.Errorf("there is a driver, but models would run on the CPU: %w", err)
	}
	return true, nil
}
