package engine

import (
	"errors"
	"log/slog"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// An arena is the host's memory for the tensors of calls. All sessions share one, so its size follows the calls that run
// at once, and not the number of models. It keeps what a call has freed until it is shrunk.
type arena struct {
	// tiny is a model of one operator. ONNX Runtime shrinks an arena only at the end of a call.
	tiny *ort.DynamicAdvancedSession
}

// shareArena makes the arena for the sessions that call useSharedArena.
func shareArena() (*arena, error) {
	info, err := ort.GetMemoryInfo()
	if err != nil {
		return nil, err
	}
	if err := ort.CreateAndRegisterAllocator(info, nil); err != nil {
		return nil, err
	}
	tiny, err := openTinyModel()
	if err != nil {
		return nil, err
	}
	a := &arena{tiny: tiny}
	// The arena never frees its first region, so that must be the one for this small call.
	return a, a.shrink()
}

func openTinyModel() (*ort.DynamicAdvancedSession, error) {
	var graph onnxir.Graph
	one := onnxir.Axis{Size: 1}
	graph.Output("y", graph.Op("Neg", graph.Input("x", onnxir.Float32, one)), onnxir.Float32, one)
	data, err := graph.Encode()
	if err != nil {
		return nil, err
	}
	options, err := ort.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	defer destroy(options)
	if err := errors.Join(options.SetIntraOpNumThreads(1), skipOptimization(options), useSharedArena(options, false)); err != nil {
		return nil, err
	}
	return ort.NewDynamicAdvancedSessionWithONNXData(data, []string{"x"}, []string{"y"}, options)
}

// giveBack returns to the system what the arena, and glibc below it, keep without need.
func (a *arena) giveBack() {
	if err := a.shrink(); err != nil {
		slog.Warn("ONNX Runtime's memory cannot be given back to the system", "cause", err)
	}
	trimMalloc()
}

// shrink frees the regions in which no call has a tensor. Calls may be under way.
func (a *arena) shrink() error {
	options, err := ort.NewRunOptions()
	if err != nil {
		return err
	}
	defer destroy(options)
	if err := options.AddRunConfigEntry("memory.enable_memory_arena_shrinkage", "cpu:0"); err != nil {
		return err
	}
	x, err := ort.NewTensor(ort.Shape{1}, []float32{0})
	if err != nil {
		return err
	}
	values := []ort.Value{x, nil}
	defer destroyAll(values)
	return a.tiny.RunWithOptions(values[:1], values[1:], options)
}

// useSharedArena has a session take its tensors from the arena. On the CPU its weights stay out, since each would keep
// a whole region from being freed. A GPU's must count against max_device_bytes.
func useSharedArena(options *ort.SessionOptions, onGPU bool) error {
	if err := options.AddSessionConfigEntry("session.use_env_allocators", "1"); err != nil || onGPU {
		return err
	}
	return options.AddSessionConfigEntry("session.use_device_allocator_for_initializers", "1")
}
