package engine

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"unsafe"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/engine/library"
	"github.com/tutti-gateway/tutti/internal/native/cuda"
)

// StandIn has the CPU run what is meant for a GPU, until the test ends. see gets the options of each session that
// asks for one, and may fail it.
func StandIn(t *testing.T, rt *Runtime, see func(cuda, tensorRT map[string]string) error) {
	t.Helper()
	found, err := rt.LoadLibrary(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	add := addProviders
	load := loadProvider
	cuDNN := loadCuDNN
	open := openCard
	driver := hasDriver
	t.Cleanup(func() {
		addProviders = add
		loadProvider = load
		loadCuDNN = cuDNN
		openCard = open
		hasDriver = driver
		loaded.GPU = found.GPU
	})
	loaded.GPU = true
	hasDriver = func() bool { return true }
	loadProvider = func(library.Library, string) error { return nil }
	loadCuDNN = func() error { return nil }
	addProviders = func(p providers, _ *ort.SessionOptions) error {
		if p.cuda == nil {
			return nil
		}
		return see(p.cuda, p.tensorRT)
	}
	openCard = func(int) (*ort.MemoryInfo, copier, error) {
		info, err := ort.NewMemoryInfo("Cpu", ort.AllocatorTypeArena, 0, ort.MemTypeDefault)
		return info, hostCopier{}, err
	}
}

// OnLoadingCuDNN has load called in place of loading cuDNN for the stand-in.
func OnLoadingCuDNN(load func() error) {
	loadCuDNN = load
}

// hostCopier works on ONNX Runtime's memory for the CPU, as a card does on its own.
type hostCopier struct{}

func bytesOf(runs cuda.Runs, run, size int) []byte {
	start := *(*unsafe.Pointer)(unsafe.Pointer(&runs.Address))
	return unsafe.Slice((*byte)(unsafe.Add(start, run*runs.Stride)), size)
}

func (hostCopier) Copy(to, from cuda.Runs, size, count int) error {
	for run := range count {
		copy(bytesOf(to, run, size), bytesOf(from, run, size))
	}
	return nil
}

func (hostCopier) Zero(runs cuda.Runs, size, count int) error {
	for run := range count {
		clear(bytesOf(runs, run, size))
	}
	return nil
}

// BytesInUse returns how much of their pools the runtime's models on a GPU have allocated.
func BytesInUse(t *testing.T, rt *Runtime) (total int) {
	t.Helper()
	for _, m := range rt.models {
		memory, err := openCardMemory(m.narrow, 0)
		if err != nil {
			t.Fatal(err)
		}
		stats, err := memory.allocator.GetStats()
		bytes, parseErr := strconv.Atoi(stats["InUse"])
		if err := errors.Join(err, parseErr, memory.allocator.Destroy()); err != nil {
			t.Fatal(err)
		}
		total += bytes
	}
	return total
}

// NewGPUMemory returns the function through which a model on a GPU makes its calls.
func NewGPUMemory() func(run func() error) error { return new(gpuMemory).run }

// IsUnpadded reports whether the runtime's one model has been rewritten to compute no padding.
func IsUnpadded(rt *Runtime) bool {
	for _, m := range rt.models {
		return m.form == unpaddedForm
	}
	panic("no model is loaded")
}

// Reclaim does at once what the engine does some seconds after a call.
func Reclaim() { loaded.reclaimer.onTimer() }

// MaxOwnPools is how many models have threads of their own.
const MaxOwnPools = maxOwnPools

// TestMain gives the shared pool two threads, whichever test comes first. Without a library, each test says so.
func TestMain(m *testing.M) {
	_, _ = NewRuntime(2, nil).LoadLibrary(context.Background())
	m.Run()
}
