package safetensors

import (
	"encoding/binary"
	"fmt"
	"math"
)

// plainNumbers are the further types that Numbers reads. In a transformer's weights, integers would be quantized, and mean
// nothing without their scales, which is why Scan refuses them.
var plainNumbers = map[string]format{
	"F64": eachNumber(8, func(b []byte) float32 { return float32(math.Float64frombits(binary.LittleEndian.Uint64(b))) }),
	"I8":  eachNumber(1, func(b []byte) float32 { return float32(int8(b[0])) }),
	"I32": eachNumber(4, func(b []byte) float32 { return float32(int32(binary.LittleEndian.Uint32(b))) }),
	"I64": eachNumber(8, func(b []byte) float32 { return float32(int64(binary.LittleEndian.Uint64(b))) }),
}

func eachNumber(width int, decode func([]byte) float32) format {
	return format{width, func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = decode(src[width*i:])
		}
	}}
}

// CountNumbers returns how many values Numbers would return, or why it cannot.
func (t Tensor) CountNumbers() (int, error) {
	f, err := t.numberFormat()
	if err != nil {
		return 0, err
	}
	return int(t.size) / f.width, nil
}

// Numbers returns all the values of a tensor of floats or of integers. Integers are exact up to 2^24.
func (t Tensor) Numbers() ([]float32, error) {
	f, err := t.numberFormat()
	if err != nil {
		return nil, err
	}
	all := make([]float32, 0, int(t.size)/f.width)
	askForLargePages(all)
	err = t.scan(f, func(values []float32) error {
		all = append(all, values...)
		return nil
	})
	return all, err
}

func (t Tensor) numberFormat() (format, error) {
	if f, ok := formats[t.Type]; ok {
		return f, nil
	}
	f, ok := plainNumbers[t.Type]
	if !ok {
		return f, fmt.Errorf("tensor %q is of type %.20q, expected F64, F32, F16, BF16, I8, I32 or I64", t.Name, t.Type)
	}
	if !hasSize(t.Shape, f.width, t.size) {
		return f, fmt.Errorf("%w: tensor %q is %s of shape %v, which does not match its %d bytes",
			ErrDamaged, t.Name, t.Type, t.Shape, t.size)
	}
	return f, nil
}
