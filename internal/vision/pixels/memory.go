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

// MaxCallBytes bounds the images that one step makes for the rows that run together. Those are freed only together, so
// past this bound a row would wait for memory that its own request holds.
const MaxCallBytes = MaxMemory / 2

// MaxMemory bounds the bytes of all images that have passed through Hold and are still in use.
const MaxMemory = 2 << 30

// Small is the size in bytes from which an image may fill only some quarters of MaxMemory: two as it is decoded, and three
// as it is worked on. The rest is for what is made of it next, so that the requests that hold large images can end.
const Small = 2 << 20

// The quarters of MaxMemory that large images may fill.
const (
	decodedQuarters = 2
	laterQuarters   = 3
)

// minCounted is the size below which an image is not worth counting.
const minCounted = 4 << 10

// processBudget is the one budget of the process.
//
// A file of a few kilobytes can hold an image of hundreds of megabytes, so the bounds on requests say nothing of this
// memory. Tensors are shared and never freed explicitly: only the garbage collector knows when an image is done with.
var processBudget = &memoryBudget{limit: MaxMemory, maxWait: 10 * time.Second}

// Hold calls build, which needs about size bytes, once they fit under MaxMemory. build returns the memory that it has
// allocated for its result, if any, and that memory counts for as long as anything refers to it. After 10 seconds
// without room, the error has the code dag.Overloaded.
func Hold(ctx context.Context, size int, build func() ([]byte, error)) error {
	return processBudget.hold(ctx, size, laterQuarters, build)
}

// A memoryBudget counts the bytes of images, and makes callers wait for room.
type memoryBudget struct {
	limit   int
	maxWait time.Duration

	mu              sync.Mutex
	used            int // the bytes reserved by builds under way, and those of tracked
	tracked         []trackedImage
	lastFailedSweep time.Time // when a sweep last failed to make room
}

// A trackedImage is memory that counts until the garbage collector frees it.
type trackedImage struct {
	memory weak.Pointer[byte]
	size   int
}

const pollInterval = 100 * time.Millisecond

// hold implements Hold. An image of Small or more may fill only the given quarters of the limit.
func (b *memoryBudget) hold(ctx context.Context, size, quarters int, build func() ([]byte, error)) (err error) {
	if size < minCounted {
		_, err = build()
		return err
	}
	// Any image within the limit on pixels must be able to run, also beside small images.
	size = min(size, b.limit/2-b.limit/16)
	start := time.Now()
	for !b.reserve(size, quarters) {
		if time.Since(start) >= b.maxWait {
			return dag.Errorf(dag.Overloaded, "the images under way fill the %d MiB that they may take: try again", b.limit>>20)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}

	var memory []byte
	defer func() { b.finishBuild(size, memory) }()
	memory, err = build()
	return err
}

// reserve counts size bytes if there is room, after freeing what it can, and reports whether there was.
func (b *memoryBudget) reserve(size, quarters int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	limit := b.limit
	if size >= Small {
		limit = limit / 4 * quarters
	}
	if b.used+size > limit && time.Since(b.lastFailedSweep) >= pollInterval {
		b.sweep()
		if b.used+size > limit {
			runtime.GC()
			b.sweep()
		}
		if b.used+size > limit { // or each waiting caller would run a collection in turn
			b.lastFailedSweep = time.Now()
		}
	}
	if b.used+size > limit {
		return false
	}
	b.used += size
	return true
}

// sweep stops counting the images that the garbage collector has freed. The caller holds b.mu.
func (b *memoryBudget) sweep() {
	b.tracked = slices.DeleteFunc(b.tracked, func(image trackedImage) bool {
		gone := image.memory.Value() == nil
		if gone {
			b.used -= image.size
		}
		return gone
	})
}

// finishBuild replaces the reservation of a build with the memory that its result holds.
func (b *memoryBudget) finishBuild(reserved int, memory []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= reserved
	if len(memory) >= minCounted {
		b.used += len(memory)
		b.tracked = append(b.tracked, trackedImage{memory: weak.Make(&memory[0]), size: len(memory)})
	}
}
