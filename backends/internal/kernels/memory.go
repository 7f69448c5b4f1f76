package kernels

import "unsafe"

const cacheLine = 64

// view returns the same memory with another type of element.
func view[To, From any](values []From) []To {
	var (
		to   To
		from From
	)
	length := len(values) * int(unsafe.Sizeof(from)) / int(unsafe.Sizeof(to))
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(values))), length)
}

// A buffer is scratch memory that is kept between calls.
type buffer []byte

// bytes returns memory that begins on a cache line, with whatever an earlier call left in it.
func (b *buffer) bytes(size int) []byte {
	if len(*b) < size {
		whole := make([]byte, size+cacheLine)
		*b = whole[-uintptr(unsafe.Pointer(&whole[0]))%cacheLine:]
	}
	return (*b)[:size]
}

func (b *buffer) floats(count int) []float32 { return view[float32](b.bytes(4 * count)) }

// strided returns the part of a matrix that some rows of a width take. Assembly checks no bounds, so this does.
func strided(matrix []float32, rows, width, stride int) []float32 {
	return matrix[: (rows-1)*stride+width : len(matrix)]
}

// zeros stands for a matrix of zeros that is a panel wide, with a stride of 0.
var zeros = make([]float32, panelWidth)
