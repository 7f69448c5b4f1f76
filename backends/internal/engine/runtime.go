// Package engine runs graphs on ONNX Runtime, on the CPU or a GPU, for the kinds onnx, transformer and generate.
// It is the only package that uses cgo.
package engine

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/engine/internal/library"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
)

// Runtime holds what the local models of a process share: its cores, and the models that are already loaded.
type Runtime struct {
	cores    *batch.Pool
	progress io.Writer
	// gpuAsked is set while a config is checked. A process loads one build of the library, at its first model,
	// and that must be the GPU build if any later model needs it.
	gpuAsked atomic.Bool
	expected atomic.Bool

	mu     sync.Mutex
	models map[string]*model
}

// NewRuntime returns a runtime whose models share the given number of cores. It loads nothing yet.
// Downloads are announced on progress, unless it is nil.
func NewRuntime(cores int, progress io.Writer) *Runtime {
	return &Runtime{cores: batch.NewPool(cores), progress: progress, models: map[string]*model{}}
}

// Cores returns the pool in which all local models wait for a core.
func (rt *Runtime) Cores() *batch.Pool { return rt.cores }

// loaded is the library of this process. ONNX Runtime allows one, and cannot be unloaded safely.
var loaded struct {
	sync.Mutex
	library.Library
}

func (rt *Runtime) library(ctx context.Context) (library.Library, error) {
	loaded.Lock()
	defer loaded.Unlock()
	if loaded.Path != "" {
		return loaded.Library, nil
	}
	found, err := library.Find(ctx, library.Options{GPU: rt.gpuAsked.Load() || library.HasNVIDIADriver(), Progress: rt.progress})
	if err != nil {
		return found, dag.Errorf(dag.Unavailable, "%w", err)
	}
	ort.SetSharedLibraryPath(found.Path)
	// Its log repeats the errors that we return, and those may quote a user's values.
	if err := ort.InitializeEnvironment(ort.WithLogLevelFatal()); err != nil {
		return found, fmt.Errorf("%s could not be loaded as ONNX Runtime 1.31 or later: %w", found.Path, err)
	}
	loaded.Library = found
	return found, nil
}

// Expect is told, while a config is checked, of the device that a model will ask for.
func (rt *Runtime) Expect(device string) {
	rt.expected.Store(true)
	if asksForGPU(device) {
		rt.gpuAsked.Store(true)
	}
}

// acquire returns a model on the device cpu, cuda or tensorrt. It loads the model if no other step has.
func (rt *Runtime) acquire(ctx context.Context, spec modelSpec, spread bool) (_ *model, err error) {
	spec.library, err = rt.library(ctx)
	if err != nil {
		return nil, err
	}
	spec.threads = 1
	if spread {
		spec.threads = rt.cores.Slots()
	}
	key := fmt.Sprintf("%q %q %q %t %s %d", spec.Key, spec.inputs, spec.padded, spec.Verbatim, spec.device, spec.threads)
	key += fmt.Sprint(spec.summaries, spec.placement)
	if spec.device != "cpu" {
		key += fmt.Sprint(spec.TF32, spec.Forms[spec.device].Name)
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	m := rt.models[key]
	if m == nil {
		if spec.device == "cpu" {
			m, err = spec.load()
		} else {
			m, err = spec.loadOnGPU(ctx)
		}
		if err != nil {
			return nil, err
		}
		m.key, rt.models[key] = key, m
	}
	m.users++
	return m, nil
}

func (rt *Runtime) release(m *model) error {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	m.users--
	if m.users > 0 {
		return nil
	}
	delete(rt.models, m.key)
	return m.close()
}
