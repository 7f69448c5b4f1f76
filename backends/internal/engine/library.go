package engine

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/engine/library"
	"github.com/tutti-gateway/tutti/dag"
)

// loaded is the library of this process. ONNX Runtime allows one, and cannot be unloaded safely.
// Nothing in it changes once LoadLibrary has succeeded.
var loaded struct {
	sync.Mutex
	library.Library
	api *cAPI
	// sharedThreads is the size of the shared pool: the cores of the first Runtime.
	sharedThreads int
	reclaimer     *reclaimer
}

// LibraryOptions say which build of ONNX Runtime the models need: the GPU build if a config asks for a GPU, or if there
// is a driver.
func (rt *Runtime) LibraryOptions() library.Options {
	return library.Options{GPU: rt.ExpectsGPU() || library.HasNVIDIADriver(), Progress: rt.progress}
}

// LoadLibrary returns the process's ONNX Runtime. The first call fetches it if need be, and loads it.
func (rt *Runtime) LoadLibrary(ctx context.Context) (library.Library, error) {
	loaded.Lock()
	defer loaded.Unlock()
	if loaded.Path != "" {
		return loaded.Library, nil
	}
	found, err := library.Find(ctx, rt.LibraryOptions())
	if err != nil {
		return found, dag.Errorf(dag.Unavailable, "%w", err)
	}
	if err := initialize(found.Path, rt.cores.Slots()); err != nil {
		return found, fmt.Errorf("%s could not be loaded as ONNX Runtime 1.31 or later: %w", found.Path, err)
	}
	loaded.Library = found
	return found, nil
}

// initialize sets up what the sessions of a process share. Its caller holds the lock of loaded.
func initialize(path string, threads int) error {
	api, err := openCAPI(path)
	if err != nil {
		return err
	}
	tuneMalloc()
	if err := createEnvironment(api, threads); err != nil {
		return err
	}
	ort.SetSharedLibraryPath(path)
	// The library's log repeats the errors that we return, and those may quote a user's values.
	if err := ort.InitializeEnvironment(ort.WithLogLevelFatal()); err != nil {
		return err
	}
	tensors, err := shareArena()
	if err != nil {
		return err
	}
	loaded.api = api
	loaded.sharedThreads = threads
	loaded.reclaimer = newReclaimer(tensors.giveBack, debug.FreeOSMemory)
	return nil
}

// LibraryVersion returns the version of ONNX Runtime, which must have been loaded.
func LibraryVersion() string { return ort.GetVersion() }

// destroy frees native memory, which fails only for what is already freed.
func destroy(native interface{ Destroy() error }) { _ = native.Destroy() }

func destroyAll(values []ort.Value) {
	for _, value := range values {
		if value != nil {
			destroy(value)
		}
	}
}
