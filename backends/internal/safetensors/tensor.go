package safetensors

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/x448/float16"

	"github.com/tutti-gateway/tutti/tensor"
)

// A Tensor names a run of bytes in a file. Its values stay there until they are read.
type Tensor struct {
	Name  string
	Type  string // as the file spells it: F32, BF16, I64
	Shape []int

	file        *os.File
	start, size int64
}

// A format is a type of element, with its size in bytes.
type format struct {
	width  int
	decode func(dst []float32, src []byte)
}

// formats are the types that Scan reads. A file may hold others, such as a buffer of position ids.
var formats = map[string]format{
	"F32": {4, func(dst []float32, src []byte) {
		view, _ := tensor.Adopt(tensor.FP32, src, len(dst)) // which fails only for a wrong size
		copy(dst, tensor.Values[float32](view))
	}},
	"F16": {2, func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = float16.Frombits(binary.LittleEndian.Uint16(src[2*i:])).Float32()
		}
	}},
	"BF16": {2, func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(src[2*i:])) << 16)
		}
	}},
}

// Readable returns an error unless the tensor is of a type that Scan reads.
func (t Tensor) Readable() error {
	if _, ok := formats[t.Type]; !ok {
		return fmt.Errorf("tensor %q is of type %.20q, expected F32, F16 or BF16", t.Name, t.Type)
	}
	return nil
}

// Part returns one of several equal parts along the first axis, whose size they must divide.
func (t Tensor) Part(index, parts int) Tensor {
	if len(t.Shape) == 0 {
		return t
	}
	rows := t.Shape[0] / parts
	return t.Rows(index*rows, (index+1)*rows)
}

// Rows returns a range of the first axis, which must lie within it.
func (t Tensor) Rows(from, to int) Tensor {
	if len(t.Shape) == 0 || t.Shape[0] == 0 {
		return t
	}
	rowBytes := t.size / int64(t.Shape[0])
	t.Shape = slices.Clone(t.Shape)
	t.Shape[0] = to - from
	t.size = int64(to-from) * rowBytes
	t.start += int64(from) * rowBytes
	return t
}

// Scan passes the values to visit in row-major order, a few thousand at a time and in whole runs of the
// last axis. The slice is reused between calls. A value that is not finite is an error.
func (t Tensor) Scan(visit func(values []float32) error) error {
	if err := t.Readable(); err != nil {
		return err
	}
	return t.scan(formats[t.Type], visit)
}

func (t Tensor) scan(format format, visit func(values []float32) error) error {
	if t.size == 0 {
		return nil
	}
	lastAxis := 1
	if len(t.Shape) > 0 {
		lastAxis = t.Shape[len(t.Shape)-1]
	}
	chunkValues := max(1, 8192/lastAxis) * lastAxis
	chunk := min(int64(chunkValues*format.width), t.size)
	raw := make([]byte, chunk)
	values := make([]float32, int(chunk)/format.width)

	for done := int64(0); done < t.size; done += chunk {
		raw = raw[:min(chunk, t.size-done)]
		if _, err := t.file.ReadAt(raw, t.start+done); err != nil {
			return fmt.Errorf("reading tensor %q of %s: %w", t.Name, t.file.Name(), err)
		}
		values = values[:len(raw)/format.width]
		format.decode(values, raw)
		for _, v := range values {
			if v-v != 0 { // which holds for infinity and NaN
				return fmt.Errorf("%s is %w: tensor %q holds %v", t.file.Name(), ErrDamaged, t.Name, v)
			}
		}
		if err := visit(values); err != nil {
			return err
		}
	}
	return nil
}
