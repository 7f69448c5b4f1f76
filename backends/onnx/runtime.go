// Package onnx is the step kind that runs an ONNX file in this process, on the CPU or a GPU. It needs cgo.
// Its Runtime is shared with the kinds transformer and generate.
//
// Start with kind.go, which checks a file's signature against a config. source.go finds the files when the step opens.
package onnx

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/engine/library"
)

// Runtime holds what the local models of a process share: its cores, and the models that are already loaded.
type Runtime struct {
	engine *engine.Runtime
}

// NewRuntime returns a runtime whose models share the given number of cores. It loads nothing yet.
// Downloads are announced on progress, unless it is nil.
func NewRuntime(cores int, progress io.Writer) *Runtime {
	return &Runtime{engine: engine.NewRuntime(cores, progress)}
}

// Engine returns what runs the models, for the other kinds in backends that share this runtime.
func (rt *Runtime) Engine() *engine.Runtime { return rt.engine }

// Needed reports whether a config that has been checked has a local model.
func (rt *Runtime) Needed() bool { return rt.engine.ExpectsModel() }

// Fetch makes sure that ONNX Runtime is on this machine, and returns its path. It takes the GPU build if that is asked
// for here or by a config, or if there is a driver.
func (rt *Runtime) Fetch(ctx context.Context, gpu bool) (string, error) {
	options := rt.engine.LibraryOptions()
	options.GPU = options.GPU || gpu
	found, err := library.Find(ctx, options)
	return found.Path, err
}

// Load loads ONNX Runtime, as the first model otherwise does, and returns its version and its path.
func (rt *Runtime) Load(ctx context.Context) (version, path string, err error) {
	found, err := rt.engine.LoadLibrary(ctx)
	if err != nil {
		return "", "", err
	}
	return engine.LibraryVersion(), found.Path, nil
}

// Arithmetic says what precision auto comes to on this machine's CPU.
func (rt *Runtime) Arithmetic() string { return engine.DescribeKernels() }

// TryGPU reports whether models can run on a GPU. If they cannot, that is an error where the machine has a driver, or
// where a config that has been checked asks for a GPU.
func (rt *Runtime) TryGPU(ctx context.Context) (bool, error) {
	if !library.HasNVIDIADriver() {
		if rt.engine.ExpectsGPU() {
			return false, errors.New("the config asks for one, and there is no NVIDIA driver")
		}
		return false, nil
	}
	found, err := rt.engine.LoadLibrary(ctx)
	if err != nil {
		return false, err
	}
	if err := checkCUDA(ctx, found); err != nil {
		return false, fmt.Errorf("there is a driver, but models would run on the CPU: %w", err)
	}
	return true, nil
}

func checkCUDA(ctx context.Context, found library.Library) error {
	if !found.GPU {
		return errors.New("this build of ONNX Runtime has no CUDA provider")
	}
	return engine.Card{}.Check(ctx, found, "cuda", "")
}
