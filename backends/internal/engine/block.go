package engine

import "github.com/tutti-gateway/tutti/internal/native/cuda"

const floatBytes = 4

// A Block is floats that outlive a call of a Session: in Go's memory, or in a GPU's. The zero value is empty.
type Block struct {
	host []float32

	card    *cardMemory // nil for Go's memory
	address uintptr
	length  int
}

// BlockOf returns a block that is some of Go's memory. A session on any device can read and write it.
func BlockOf(floats []float32) Block { return Block{host: floats, length: len(floats)} }

// Len returns the number of floats.
func (b Block) Len() int { return b.length }

// Free gives back the memory of a block that was allocated.
func (b Block) Free() {
	if b.card != nil {
		b.card.free(b)
	}
}

// Runs are stretches of a block at even distances: the first starts at the float Start, and each next Stride floats on.
type Runs struct {
	Block
	Start, Stride int
}

// CopyFrom fills count runs of size floats from those of a block on the same device. The two must not overlap.
func (r Runs) CopyFrom(from Runs, size, count int) error {
	if size == 0 || count == 0 {
		return nil
	}
	if r.card != nil {
		return r.card.copier.Copy(r.onCard(size, count), from.onCard(size, count), size*floatBytes, count)
	}
	for i := range count {
		copy(r.onHost(i, size), from.onHost(i, size))
	}
	return nil
}

// Zero clears count runs of size floats.
func (r Runs) Zero(size, count int) error {
	if size == 0 || count == 0 {
		return nil
	}
	if r.card != nil {
		return r.card.copier.Zero(r.onCard(size, count), size*floatBytes, count)
	}
	for i := range count {
		clear(r.onHost(i, size))
	}
	return nil
}

func (r Runs) onHost(run, size int) []float32 { return r.host[r.Start+run*r.Stride:][:size] }

// onCard checks the bounds as Go does for its own memory, since a GPU would write over another tensor.
func (r Runs) onCard(size, count int) cuda.Runs {
	if r.Start < 0 || size > r.Stride || r.Start+(count-1)*r.Stride+size > r.length {
		panic("engine: runs outside their block")
	}
	return cuda.Runs{Address: r.address + uintptr(r.Start*floatBytes), Stride: r.Stride * floatBytes}
}
