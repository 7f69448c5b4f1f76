package engine

import (
	"runtime"
	"sync"
)

var (
	initialProcessors = runtime.GOMAXPROCS(0)
	processorsMu      sync.Mutex
)

// addSpareProcessors raises GOMAXPROCS a little above the number of cores that the kernels run on.
//
// Unlike ONNX Runtime's own operators, a kernel is Go code, and holds one of the scheduler's processors while it runs.
// With none to spare, a request that needs no model would wait for a batch to end, and the runtime would take a processor
// from a thread between any two operators, which costs a tenth of the model's speed.
func addSpareProcessors(cores int) {
	processorsMu.Lock()
	defer processorsMu.Unlock()
	cores = min(cores, initialProcessors)
	if want := cores + 1 + cores/8; runtime.GOMAXPROCS(0) < want {
		runtime.GOMAXPROCS(want)
	}
}
