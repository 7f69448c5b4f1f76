// Package tensor holds the immutable values that flow between steps.
//
// A Tensor is the value of one row, so the rows of a request may differ in shape. They become a rectangle only
// where a model needs one, through Stack or StackPadded. Tensors share memory freely: nobody may write to a
// slice after giving it to a constructor, or to one that an accessor returned.
//
// Start with Tensor in tensor.go. Type, in type.go, describes the tensors that a port accepts.
package tensor

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"unsafe"
)

// Tensor is a dense array in row-major order. The zero Tensor is absent: a row that has no value.
type Tensor struct {
	data  unsafe.Pointer
	shape []int   // nil below two axes, so that scalars and vectors allocate no shape
	marks **Marks // points at an array with an entry for each element, or is nil
	count int     // the number of elements
	rank  uint8
	dtype DType
}

// Scalar returns a tensor with no axes.
func Scalar[T Element](value T) Tensor { return New([]T{value}) }

// Vector returns a tensor with one axis, which shares the memory of values.
func Vector[T Element](values []T) Tensor {
	return Tensor{data: unsafe.Pointer(unsafe.SliceData(values)), count: len(values), rank: 1, dtype: dtypeOf[T]()}
}

// New returns a tensor that shares the memory of values. It panics unless the shape has exactly that many elements.
func New[T Element](values []T, shape ...int) Tensor {
	return must(Vector(values).Reshape(shape...))
}

// Zeros returns a tensor of zeros, or of empty strings. It panics on a shape that Count refuses.
func Zeros(dtype DType, shape ...int) Tensor {
	count := must(Count(shape))
	t := Tensor{count: count, dtype: dtype}
	if dtype.IsText() {
		t.data = unsafe.Pointer(unsafe.SliceData(make([]string, count)))
	} else {
		t.data = unsafe.Pointer(unsafe.SliceData(make([]uint64, (count*dtype.Size()+7)/8)))
	}
	return t.withShape(shape)
}

// FromRaw returns a tensor of numbers or bools that holds a copy of raw, which is in the machine's byte order.
func FromRaw(dtype DType, raw []byte, shape ...int) (Tensor, error) {
	count, err := Count(shape)
	if err != nil {
		return Tensor{}, err
	}
	if dtype.Size() == 0 || count*dtype.Size() != len(raw) {
		return Tensor{}, fmt.Errorf("%d bytes do not make a tensor of type %s", len(raw), TypeOf(dtype, shape...))
	}
	t := Tensor{data: unsafe.Pointer(unsafe.SliceData(bytes.Clone(raw))), count: count, dtype: dtype}
	return t.withShape(shape), nil
}

// Adopt is like FromRaw, but shares the memory of raw. It copies only if raw is not aligned for the elements.
func Adopt(dtype DType, raw []byte, shape ...int) (Tensor, error) {
	data := unsafe.Pointer(unsafe.SliceData(raw))
	size := dtype.Size()
	count, err := Count(shape)
	if err != nil || size == 0 || count*size != len(raw) || uintptr(data)%uintptr(size) != 0 {
		return FromRaw(dtype, raw, shape...)
	}
	return Tensor{data: data, count: count, dtype: dtype}.withShape(shape), nil
}

// maxElementBytes is the size of the largest element, a string header.
const maxElementBytes = 16

// Count returns the number of elements in a shape. It refuses negative sizes, too many axes and overflow.
func Count(shape []int) (int, error) {
	if len(shape) > MaxRank {
		return 0, fmt.Errorf("a shape has %d axes, and the limit is %d", len(shape), MaxRank)
	}
	count := 1
	for _, size := range shape {
		overflows := size > 0 && count > math.MaxInt/maxElementBytes/size
		if size < 0 || overflows {
			return 0, fmt.Errorf("shape %v has a negative or overflowing size", slices.Clone(shape))
		}
		count *= size
	}
	return count, nil
}

// Values returns the elements of t. It panics unless T is their type, which is string for all text.
func Values[T Element](t Tensor) []T {
	want := dtypeOf[T]()
	isText := want == String && t.dtype.IsText()
	if want != t.dtype && !isText {
		panic(fmt.Sprintf("tensor: %s read as %s", t.dtype, want))
	}
	return unsafe.Slice((*T)(t.data), t.count)
}

// Raw returns the memory of a tensor of numbers or bools.
func (t Tensor) Raw() []byte { return unsafe.Slice((*byte)(t.data), t.count*t.dtype.Size()) }

// Absent reports whether t is the zero Tensor.
func (t Tensor) Absent() bool { return t.dtype == Any }

// DType returns the type of the elements.
func (t Tensor) DType() DType { return t.dtype }

// Len returns the number of elements.
func (t Tensor) Len() int { return t.count }

// Rank returns the number of axes.
func (t Tensor) Rank() int { return int(t.rank) }

// Dim returns the size of one axis.
func (t Tensor) Dim(axis int) int {
	if t.rank == 1 && axis == 0 {
		return t.count
	}
	return t.shape[axis]
}

// Shape returns a copy of the sizes of the axes.
func (t Tensor) Shape() []int {
	if t.rank == 1 {
		return []int{t.count}
	}
	return slices.Clone(t.shape)
}

// Type returns the element type with the exact shape.
func (t Tensor) Type() Type { return TypeOf(t.dtype, t.Shape()...) }

// Size returns the bytes that the elements take.
func (t Tensor) Size() int {
	size := t.count * t.dtype.Size()
	if t.dtype.IsText() {
		for _, text := range Values[string](t) {
			size += len(text)
		}
	}
	return size
}

// As relabels text as String, Bytes or JSON. The caller vouches for the content.
func (t Tensor) As(dtype DType) Tensor {
	if !t.dtype.IsText() || !dtype.IsText() {
		panic(fmt.Sprintf("tensor: %s relabelled as %s", t.dtype, dtype))
	}
	t.dtype = dtype
	return t
}

// SameShape reports whether t and other have the same element type and axes.
func (t Tensor) SameShape(other Tensor) bool {
	return t.dtype == other.dtype && t.rank == other.rank && t.count == other.count && slices.Equal(t.shape, other.shape)
}

// Equal reports whether t and other have the same type and, bit for bit, the same elements.
func (t Tensor) Equal(other Tensor) bool {
	if t.dtype.IsText() {
		return t.SameShape(other) && slices.Equal(Values[string](t), Values[string](other))
	}
	return t.SameShape(other) && bytes.Equal(t.Raw(), other.Raw())
}

// String returns the tensor's type. It leaves out the content, which may be a user's text.
func (t Tensor) String() string {
	if t.Absent() {
		return "absent"
	}
	return t.Type().String()
}

// withShape returns t under a shape that the caller has checked against the number of elements.
func (t Tensor) withShape(shape []int) Tensor {
	t.rank = uint8(len(shape))
	t.shape = nil
	if len(shape) > 1 {
		t.shape = slices.Clone(shape)
	}
	return t
}

func must[T any](value T, err error) T {
	if err != nil {
		panic("tensor: " + err.Error())
	}
	return value
}
