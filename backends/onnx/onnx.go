// Package onnx runs ONNX models in this process, on the CPU or a GPU. It needs cgo.
package onnx

import (
	"context"
	"io"

	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/dag"
)

// Runtime holds what the local models of a process share: its cores, and the models that are already loaded.
type Runtime engine.Runtime

// NewRuntime returns a runtime whose models share the given number of cores. It loads nothing yet.
// Downloads are announced on progress, unless it is nil.
func NewRuntime(cores int, progress io.Writer) *Runtime {
	return (*Runtime)(engine.NewRuntime(cores, progress))
}

func (rt *Runtime) engine() *engine.Runtime { return (*engine.Runtime)(rt) }

// Engine returns what runs the models, for the other kinds in backends that share this runtime.
func (rt *Runtime) Engine() *engine.Runtime { return rt.engine() }

// Kind returns the step kind onnx.
func Kind(rt *Runtime) dag.Kind { return engine.Kind(rt.engine()) }

// Needed reports whether a config that has been checked has a local model.
func (rt *Runtime) Needed() bool { return rt.engine().Needed() }

// Fetch makes sure that ONNX Runtime is on this machine, and returns its path. It takes the GPU build if that is asked
// for here or by a config, or if there is a driver.
func (rt *Runtime) Fetch(ctx context.Context, gpu bool) (string, error) {
	return rt.engine().Fetch(ctx, gpu)
}

// Load loads ONNX Runtime, as the first model otherwise does, and returns its version and its path.
func (rt *Runtime) Load(ctx context.Context) (version, path string, err error) {
	return rt.engine().Load(ctx)
}

// TryGPU reports whether models can run on a GPU. If not, it has an error where the machine has a driver or a config
// that has been checked asks for one.
func (rt *Runtime) TryGPU(ctx context.Context) (bool, error) { return rt.engine().TryGPU(ctx) }
