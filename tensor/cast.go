package tensor

import (
	"fmt"
	"math"

	"github.com/x448/float16"
)

type number interface {
	uint8 | uint16 | uint32 | uint64 | int8 | int16 | int32 | int64 | float32 | float64
}

// Float32s returns the elements of a tensor of numbers or bools as float32. An FP32 tensor is not copied.
func (t Tensor) Float32s() []float32 { return numbers[float32](t) }

// Float64s returns the elements of a tensor of numbers or bools as float64. An FP64 tensor is not copied.
func (t Tensor) Float64s() []float64 { return numbers[float64](t) }

// Int64s returns the elements of a tensor of numbers or bools as int64. An Int64 tensor is not copied.
// Unlike Cast, Int64s does not check the range.
func (t Tensor) Int64s() []int64 { return numbers[int64](t) }

// Cast converts between number types and bool. Floats are rounded to a narrower float and cut toward zero for an
// integer. A value that the new type has no room for is an error.
func (t Tensor) Cast(to DType) (Tensor, error) {
	if t.dtype == to {
		return t, nil
	}
	if t.dtype.Size() == 0 || to.Size() == 0 {
		return Tensor{}, fmt.Errorf("%s cannot be converted to %s", t.dtype, to)
	}
	out := t.converted(to)
	out.rank = t.rank
	out.shape = t.shape
	if to == Bool || to == FP64 {
		return out, nil
	}
	after := out.Float64s()
	for i, before := range t.Float64s() {
		if overflowed(t.dtype, to, before, after[i]) {
			return Tensor{}, fmt.Errorf("element %d is out of the range of %s", i, to)
		}
	}
	return out, nil
}

// overflowed reports whether a conversion that turned the value before into after had no room for it.
func overflowed(from, to DType, before, after float64) bool {
	if !to.IsInteger() {
		return math.IsInf(after, 0) && !math.IsInf(before, 0)
	}
	if after != math.Trunc(before) {
		return true
	}
	// As a float64, the largest 64-bit integer rounds up to the first value that is too large, so the two compare equal.
	switch to {
	case Int64:
		return from.IsFloat() && before >= 1<<63
	case Uint64:
		return from.IsFloat() && before >= 1<<64
	default:
		return false
	}
}

// converted returns the elements as a vector of another type, without checking their range.
func (t Tensor) converted(to DType) Tensor {
	switch to {
	case Bool:
		return Vector(mapped(t.Float64s(), func(f float64) bool { return f != 0 }))
	case Uint8:
		return Vector(numbers[uint8](t))
	case Uint16:
		return Vector(numbers[uint16](t))
	case Uint32:
		return Vector(numbers[uint32](t))
	case Uint64:
		return Vector(numbers[uint64](t))
	case Int8:
		return Vector(numbers[int8](t))
	case Int16:
		return Vector(numbers[int16](t))
	case Int32:
		return Vector(numbers[int32](t))
	case Int64:
		return Vector(t.Int64s())
	case FP16:
		return Vector(mapped(t.Float32s(), float16.Fromfloat32))
	case BF16:
		return Vector(mapped(t.Float32s(), toBFloat16))
	case FP32:
		return Vector(t.Float32s())
	default:
		return Vector(t.Float64s())
	}
}

// numbers returns the elements of a tensor of numbers or bools as T. It copies them only to convert them.
func numbers[T number](t Tensor) []T {
	switch t.dtype {
	case dtypeOf[T]():
		return Values[T](t)
	case Bool:
		t.dtype = Uint8
		return mapped(Values[uint8](t), func(b uint8) T { return T(min(b, 1)) })
	case Uint8:
		return convert[uint8, T](t)
	case Uint16:
		return convert[uint16, T](t)
	case Uint32:
		return convert[uint32, T](t)
	case Uint64:
		return convert[uint64, T](t)
	case Int8:
		return convert[int8, T](t)
	case Int16:
		return convert[int16, T](t)
	case Int32:
		return convert[int32, T](t)
	case Int64:
		return convert[int64, T](t)
	case FP16:
		return mapped(Values[Float16](t), func(h Float16) T { return T(h.Float32()) })
	case BF16:
		return mapped(Values[BFloat16](t), func(h BFloat16) T { return T(h.Float32()) })
	case FP32:
		return convert[float32, T](t)
	default:
		return convert[float64, T](t)
	}
}

func convert[From, To number](t Tensor) []To {
	return mapped(Values[From](t), func(v From) To { return To(v) })
}

// mapped returns f of each value.
func mapped[From, To any](values []From, f func(From) To) []To {
	out := make([]To, len(values))
	for i, v := range values {
		out[i] = f(v)
	}
	return out
}
