package engine

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
)

// gpuMemory is shared by the calls of a model on a GPU, and held alone by one that has run out of it.
type gpuMemory struct {
	lock sync.RWMutex
	warn sync.Once
}

// outOfMemory has the words of ONNX Runtime's arena at its limit and at the device's, then those of CUDA, and of
// cuBLAS and cuDNN. The binding gives no code.
var outOfMemory = []string{
	"is smaller than requested bytes", "Failed to allocate memory", "Failed to find a free memory block",
	"out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED",
}

func isOutOfMemory(err error) bool {
	return err != nil && slices.ContainsFunc(outOfMemory, func(words string) bool { return strings.Contains(err.Error(), words) })
}

// run makes a call of the model. A call that finds the GPU's memory full is repeated with no other beside it, so it fails
// only if it is itself too large. The batcher then tries each half.
func (g *gpuMemory) run(call func() error) error {
	callWith := func(lock sync.Locker) error {
		lock.Lock()
		defer lock.Unlock()
		return call()
	}
	err := callWith(g.lock.RLocker())
	if !isOutOfMemory(err) {
		return err
	}
	g.warn.Do(func() {
		slog.Warn("a batch ran out of GPU memory, which costs time: " +
			"lower max_batch_tokens, max_batch_size or instances, or raise max_device_bytes")
	})
	return explainMemory(callWith(&g.lock))
}

func explainMemory(err error) error {
	if isOutOfMemory(err) {
		return fmt.Errorf("the GPU has too little memory free, or max_device_bytes is too low: %w", err)
	}
	return err
}
