package rest

import "sync"

// scratch is the memory that one request works in. Pooling it only saves allocations, so a new door can do
// without.
type scratch struct {
	buffer []byte // the request's body, and then the reply's
	timing serverTiming
}

// maxPooledBuffer keeps one huge request from holding its memory for good.
const maxPooledBuffer = 1 << 20

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

func getScratch() *scratch {
	mem, _ := scratchPool.Get().(*scratch)
	return mem
}

func putScratch(mem *scratch) {
	if cap(mem.buffer) <= maxPooledBuffer {
		mem.timing.reset()
		scratchPool.Put(mem)
	}
}
