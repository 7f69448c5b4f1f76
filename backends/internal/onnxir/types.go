package onnxir

import (
	"encoding/binary"
	"slices"

	"github.com/x448/float16"

	"github.com/tutti-gateway/tutti/tensor"
)

// A Type is an element type, numbered as in an ONNX file. Zero is no type.
type Type int

// The element types that builders and passes name.
const (
	Float32 Type = 1
	Uint8   Type = 2
	Int8    Type = 3
	Int16   Type = 5
	Int32   Type = 6
	Int64   Type = 7
	Bool    Type = 9
	Float16 Type = 10
	Float64 Type = 11
)

// widths are the bytes of one element.
var widths = map[Type]int{Float32: 4, Uint8: 1, Int8: 1, Int16: 2, Int32: 4, Int64: 8, Bool: 1, Float16: 2, Float64: 8}

// dtypes is indexed by Type.
var dtypes = []tensor.DType{
	1: tensor.FP32, 2: tensor.Uint8, 3: tensor.Int8, 4: tensor.Uint16, 5: tensor.Int16, 6: tensor.Int32, 7: tensor.Int64,
	8: tensor.String, 9: tensor.Bool, 10: tensor.FP16, 11: tensor.FP64, 12: tensor.Uint32, 13: tensor.Uint64, 16: tensor.BF16,
}

// TypeOf returns ONNX's number for an element type, or -1 if ONNX has no such type.
func TypeOf(dtype tensor.DType) Type { return Type(slices.Index(dtypes, dtype)) }

// DType returns tutti's name for the type, and whether tutti has one.
func (t Type) DType() (_ tensor.DType, ok bool) {
	if t < 0 || int(t) >= len(dtypes) {
		return tensor.Any, false
	}
	return dtypes[t], dtypes[t] != tensor.Any
}

// An Axis of an input or output has a fixed size, or else its size varies and it may have a name.
type Axis struct {
	Size int // tensor.Variable if it varies; the builder takes an axis with a name to vary whatever its size
	Name string
}

// AppendFloats appends values as the bytes of a Float32 or Float16 tensor.
func AppendFloats(dst []byte, typ Type, values ...float32) []byte {
	if typ == Float16 {
		for _, v := range values {
			dst = binary.LittleEndian.AppendUint16(dst, float16.Fromfloat32(v).Bits())
		}
		return dst
	}
	return append(dst, tensor.Vector(values).Raw()...)
}

func toInt64s(values []int) []int64 {
	wide := make([]int64, len(values))
	for i, v := range values {
		wide[i] = int64(v)
	}
	return wide
}
