package pixels

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/tutti-gateway/tutti/dag"
)

// MaxCallBytes bounds what one step makes of the rows that run together. They are freed only together, so past this
// a row would wait for memory that its own request holds.
const MaxCallBytes = MaxMemory / 2

// MaxMemory bounds the bytes of all images that have passed through Hold and are still in use.
const MaxMemory = 2 << 30

// Small is the size in bytes from which an image may fill only some quarters of MaxMemory: two as it is decoded, and three
// as it is worked on. The rest is for what is made of it next, so that the requests that hold large images can end.
const Small = 2 << 20

const decodedQuarters, laterQuarters = 2, 3

// tiny is the size below which an image is not worth counting.
const tiny = 4 << 10

// A file of a few kilobytes can hold an image of hundreds of megabytes, so the bounds on requests say nothing of this
// memory. Tensors are shared and never freed by name: only the garbage collector knows when an image is done with.
var process = &ledger{limit: MaxMemory, patience: 10 * time.Second}

// Hold calls build, which needs about so many bytes, once they fit under MaxMemory. build returns the memory that it has
// allocated for its result, if any, which counts for as long as anything refers to it. After 10 seconds without room, the
// error has the code dag.Overloaded.
func Hold(ctx context.Context, size int, build func() ([]byte, error)) error {
	return process.hold(ctx, size, laterQuarters, build)
}

type ledger struct {
	limit    int
	patience time.Duration

	mu    sync.Mutex
	used  int
	kept  []entry
	swept time.Time // when that last failed to make room
}

type entry struct {
	memory weak.Pointer[byte]
	size   int
}

const pollInterval = 100 * time.Millisecond

func (l *ledger) hold(ctx context.Context, size, quarters int, build func() ([]byte, error)) (err error) {
	if size < tiny {
		_, err = build()
		return err
	}
	size = min(size, l.limit/2-l.limit/16) // what its own limit allows must be able to run, also beside small images
	for start := time.Now(); !l.reserve(size, quarters); {
		if time.Since(start) >= l.patience {
			return dag.Errorf(dag.Overloaded, "the images under way fill the %d MiB that they may take: try again", l.limit>>20)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
	var memory []byte
	defer func() { l.settle(size, memory) }()
	memory, err = build()
	return err
}

func (l *ledger) reserve(size, quarters int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	limit := l.limit
	if size >= Small {
		limit = limit / 4 * quarters
	}
	if l.used+size > limit && time.Since(l.swept) >= pollInterval {
		l.sweep()
		if l.used+size > limit {
			runtime.GC()
			l.sweep()
		}
		if l.used+size > limit { // all who wait would otherwise collect in turn
			l.swept = time.Now()
		}
	}
	if l.used+size > limit {
		return false
	}
	l.used += size
	return true
}

func (l *ledger) sweep() {
	l.kept = slices.DeleteFunc(l.kept, func(e entry) bool {
		gone := e.memory.Value() == nil
		if gone {
			l.used -= e.size
		}
		return gone
	})
}

func (l *ledger) settle(reserved int, memory []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.used -= reserved
	if len(memory) >= tiny {
		l.used += len(memory)
		l.kept = append(l.kept, entry{weak.Make(&memory[0]), len(memory)})
	}
}
