package tensor

import (
	"fmt"
	"math"
	"strings"

	"github.com/x448/float16"
)

// DType is the type of a tensor's elements.
type DType uint8

// The element types. Any, AnyInteger, AnyFloat and AnyNumber only describe what a step accepts: no tensor has them.
const (
	Any DType = iota
	Bool
	Uint8
	Uint16
	Uint32
	Uint64
	Int8
	Int16
	Int32
	Int64
	FP16
	BF16
	FP32
	FP64
	String // valid UTF-8
	Bytes  // any bytes
	JSON   // a string that holds one JSON value
	AnyInteger
	AnyFloat
	AnyNumber
)

var dtypes = [...]struct {
	name string
	size int
}{
	Any:        {"any", 0},
	Bool:       {"bool", 1},
	Uint8:      {"uint8", 1},
	Uint16:     {"uint16", 2},
	Uint32:     {"uint32", 4},
	Uint64:     {"uint64", 8},
	Int8:       {"int8", 1},
	Int16:      {"int16", 2},
	Int32:      {"int32", 4},
	Int64:      {"int64", 8},
	FP16:       {"fp16", 2},
	BF16:       {"bf16", 2},
	FP32:       {"fp32", 4},
	FP64:       {"fp64", 8},
	String:     {"string", 0},
	Bytes:      {"bytes", 0},
	JSON:       {"json", 0},
	AnyInteger: {"integer", 0},
	AnyFloat:   {"float", 0},
	AnyNumber:  {"number", 0},
}

// ParseDType reads the name of an element type, from bool to bytes.
func ParseDType(name string) (DType, error) {
	var names []string
	for d := Bool; d <= Bytes; d++ {
		if d.String() == name {
			return d, nil
		}
		names = append(names, d.String())
	}
	return Any, fmt.Errorf("unknown type %q: expected one of %s", name, strings.Join(names, ", "))
}

// String returns the name of the type as a config writes it.
func (d DType) String() string { return dtypes[d].name }

// Size returns the bytes of one element, or 0 where that varies.
func (d DType) Size() int { return dtypes[d].size }

// IsInteger reports whether d is a signed or unsigned integer type.
func (d DType) IsInteger() bool { return d >= Uint8 && d <= Int64 }

// IsFloat reports whether d is a floating-point type.
func (d DType) IsFloat() bool { return d >= FP16 && d <= FP64 }

// IsText reports whether d's elements are held as Go strings.
func (d DType) IsText() bool { return d >= String && d <= JSON }

// isClass reports whether d stands for several element types, as AnyFloat does.
func (d DType) isClass() bool { return d == Any || d >= AnyInteger }

// Accepts reports whether elements of type given can be read as d with no conversion.
func (d DType) Accepts(given DType) bool {
	switch d {
	case Any:
		return true
	case AnyInteger:
		return given.IsInteger()
	case AnyFloat:
		return given.IsFloat()
	case AnyNumber:
		return given.IsInteger() || given.IsFloat()
	case String:
		return given == String || given == JSON
	case Bytes:
		return given.IsText()
	default:
		return d == given
	}
}

// Float16 is the element of an FP16 tensor.
type Float16 = float16.Float16

// BFloat16 is the element of a BF16 tensor: the upper half of a float32.
type BFloat16 uint16

// Float32 returns the same value as a float32.
func (b BFloat16) Float32() float32 { return math.Float32frombits(uint32(b) << 16) }

// toBFloat16 rounds to the nearest value, ties to even.
func toBFloat16(f float32) BFloat16 {
	bits := math.Float32bits(f)
	if math.IsNaN(float64(f)) {
		return BFloat16(bits>>16 | 0x40) // the quiet bit, without which a NaN could be cut to an infinity
	}
	return BFloat16((bits + 0x7fff + bits>>16&1) >> 16)
}

// Element lists the Go types that hold a tensor's elements.
type Element interface {
	bool | uint8 | uint16 | uint32 | uint64 | int8 | int16 | int32 | int64 | Float16 | BFloat16 | float32 | float64 | string
}

func dtypeOf[T Element]() DType {
	switch any((*T)(nil)).(type) {
	case *bool:
		return Bool
	case *uint8:
		return Uint8
	case *uint16:
		return Uint16
	case *uint32:
		return Uint32
	case *uint64:
		return Uint64
	case *int8:
		return Int8
	case *int16:
		return Int16
	case *int32:
		return Int32
	case *int64:
		return Int64
	case *Float16:
		return FP16
	case *BFloat16:
		return BF16
	case *float32:
		return FP32
	case *float64:
		return FP64
	default:
		return String
	}
}
