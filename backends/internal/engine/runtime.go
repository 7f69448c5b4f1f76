// Package engine runs graphs on ONNX Runtime, on the CPU or a GPU, for the kinds onnx, transformer and generate.
// It is the only package that uses cgo.
//
// A kind describes its model as a Source. Runtime.Signature (step.go) makes a batching step of that, and Runtime.Open
// (session.go) makes a Session for a step that batches by itself. Either way the model is loaded by load.go, which has
// rewrite.go apply the passes and then cpu.go or gpu.go make the sessions. run.go makes a call.
//
// On a CPU, kernels.go first tries the model on tutti's own kernels, and checks it against fp32. operators.go and
// operators.c hand those kernels to ONNX Runtime.
//
// The models of a process share their threads (threads.go) and the memory of their calls (arena.go), which reclaim.go
// gives back to the system.
package engine

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/dag/batch"
)

// Runtime holds what the local models of a process share: its cores, and the models that are already loaded.
type Runtime struct {
	cores    *batch.Pool
	progress io.Writer

	// These are set while a config is checked. A process loads one build of the library, at its first model,
	// and that must be the GPU build if any later model needs it.
	expectsModel atomic.Bool
	expectsGPU   atomic.Bool

	mu     sync.Mutex
	models map[string]*model // by modelSpec.key
}

// NewRuntime returns a runtime whose models share the given number of cores. It loads nothing yet.
// Downloads are announced on progress, unless it is nil.
func NewRuntime(cores int, progress io.Writer) *Runtime {
	return &Runtime{cores: batch.NewPool(cores), progress: progress, models: map[string]*model{}}
}

// Cores returns the pool in which all local models wait for a core.
func (rt *Runtime) Cores() *batch.Pool { return rt.cores }

// Expect records, while a config is checked, the device that a model will ask for.
func (rt *Runtime) Expect(device string) {
	rt.expectsModel.Store(true)
	if asksForGPU(device) {
		rt.expectsGPU.Store(true)
	}
}

// ExpectsModel reports whether a config that has been checked has a local model.
func (rt *Runtime) ExpectsModel() bool { return rt.expectsModel.Load() }

// ExpectsGPU reports whether a config that has been checked asks for a GPU by name.
func (rt *Runtime) ExpectsGPU() bool { return rt.expectsGPU.Load() }

// acquire returns a model on the device cpu, cuda or tensorrt, which must be released. It loads the model if no other
// step has. spread lets a lone call use every core.
func (rt *Runtime) acquire(ctx context.Context, spec modelSpec, spread bool) (_ *model, err error) {
	spec.library, err = rt.LoadLibrary(ctx)
	if err != nil {
		return nil, err
	}
	spec.threads = 1
	if spread {
		spec.threads = rt.cores.Slots()
	}
	key := spec.key()

	rt.mu.Lock()
	defer rt.mu.Unlock()
	m := rt.models[key]
	if m == nil {
		if spec.onGPU() {
			m, err = spec.loadOnGPU(ctx)
		} else {
			m, err = spec.loadOnCPU(ctx)
		}
		if err != nil {
			return nil, err
		}
		if m.usesKernels() {
			addSpareProcessors(rt.cores.Slots())
		}
		m.key = key
		rt.models[key] = m
	}
	m.users++
	return m, nil
}

// key is the same for specs that can share one loaded model.
func (spec *modelSpec) key() string {
	key := fmt.Sprintf("%q %q %q %t %s %d", spec.Key, spec.inputs, spec.padded, spec.Verbatim, spec.device, spec.threads)
	key += fmt.Sprint(spec.summaries, spec.card, spec.tensorRT)
	if spec.onGPU() {
		return key + fmt.Sprint(spec.TF32, spec.Forms[spec.device].Name)
	}
	return key + fmt.Sprint(spec.Kernels.Format, spec.Kernels.isAuto() && spec.Build == nil)
}

// release closes a model when its last user has released it.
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
