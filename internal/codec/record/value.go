package record

import (
	"fmt"

	"github.com/tutti-gateway/tutti/tensor"
)

// Type is the type of a value.
type Type uint8

// The types.
const (
	StringType Type = iota + 1
	BoolType
	Int64Type
	DoubleType
	BytesType
	ArrayType
	ImageType
	BoxType
	PointType
	ListType
	RecordType
)

// String returns Konduit's name for the type.
func (t Type) String() string {
	return typeNames[t]
}

var typeNames = [...]string{
	"nothing", "STRING", "BOOLEAN", "INT64", "DOUBLE", "BYTES", "NDARRAY", "IMAGE", "BOUNDING_BOX", "POINT", "LIST", "DATA",
}

// TypeOf returns the type of a value, or 0 for anything that a record cannot hold.
func TypeOf(value any) Type {
	switch value.(type) {
	case string:
		return StringType
	case bool:
		return BoolType
	case int64:
		return Int64Type
	case float64:
		return DoubleType
	case Bytes:
		return BytesType
	case tensor.Tensor:
		return ArrayType
	case Image:
		return ImageType
	case Box:
		return BoxType
	case Point:
		return PointType
	case List:
		return ListType
	case Record:
		return RecordType
	}
	return 0
}

// Describe names the type of a value for a message, as in IMAGE or LIST of POINT.
func Describe(value any) string {
	if list, ok := value.(List); ok && list.of != 0 {
		return "LIST of " + list.of.String()
	}
	return TypeOf(value).String()
}

// Bytes is binary data. The type is a string so that nobody can change it.
type Bytes string

// Image is a picture, as the file that it came in or else as pixels.
type Image struct {
	// File is a PNG, a JPEG or another format that package pixels reads.
	File string
	// Pixels is of type uint8[H,W,C], and absent if there is a File.
	Pixels tensor.Tensor
}

// Box is a rectangle, in fractions of an image. Writers keep its form: by corners, or by centre and size.
type Box struct {
	// Coords are x1, y1, x2, y2 or, if Centred, cx, cy, width, height.
	Coords      [4]float64
	Centred     bool
	Label       string
	Probability *float64
}

// Corners returns the left, top, right and bottom edges.
func (b Box) Corners() (x1, y1, x2, y2 float64) {
	c := b.Coords
	if b.Centred {
		return c[0] - c[2]/2, c[1] - c[3]/2, c[0] + c[2]/2, c[1] + c[3]/2
	}
	return c[0], c[1], c[2], c[3]
}

// Centre returns the middle and the size.
func (b Box) Centre() (cx, cy, width, height float64) {
	c := b.Coords
	if b.Centred {
		return c[0], c[1], c[2], c[3]
	}
	return (c[0] + c[2]) / 2, (c[1] + c[3]) / 2, c[2] - c[0], c[3] - c[1]
}

// Point is x, y and any further coordinates.
type Point struct {
	Coords      []float64
	Label       string
	Probability *float64
}

// List is values of one type.
type List struct {
	of    Type
	items []any
	// numbers stands for items in a list of numbers, and in a rectangle of such lists, so that they take 8 bytes each.
	numbers tensor.Tensor
}

// ListOf returns a list of the given items. T is the type of a value, or any if the items are all of one type.
func ListOf[T any](items ...T) List {
	switch numbers := any(items).(type) {
	case []int64:
		return Nested(tensor.Vector(numbers))
	case []float64:
		return Nested(tensor.Vector(numbers))
	}
	var zero T
	list := List{of: TypeOf(zero), items: make([]any, len(items))}
	for i, item := range items {
		if i == 0 {
			list.of = TypeOf(item)
		}
		if list.of == 0 || TypeOf(item) != list.of {
			panic(fmt.Sprintf("record: a value of type %T in a list of %s", item, list.of))
		}
		list.items[i] = item
	}
	return list
}

// Nested returns an int64 or fp64 tensor of one axis or more as a list, of lists if it has several.
func Nested(numbers tensor.Tensor) List {
	list := List{of: DoubleType, numbers: numbers}
	if numbers.Rank() > 1 {
		list.of = ListType
	} else if numbers.DType() == tensor.Int64 {
		list.of = Int64Type
	}
	return list
}

// Of returns the type of the items, which may be 0 for an empty list.
func (l List) Of() Type { return l.of }

// Len returns the number of items.
func (l List) Len() int {
	if !l.numbers.Absent() {
		return l.numbers.Dim(0)
	}
	return len(l.items)
}

// At returns one item.
func (l List) At(i int) any {
	switch {
	case l.numbers.Absent():
		return l.items[i]
	case l.of == ListType:
		return Nested(l.numbers.Index(i))
	case l.of == Int64Type:
		return tensor.Values[int64](l.numbers)[i]
	}
	return tensor.Values[float64](l.numbers)[i]
}

// Numbers returns a list of numbers, or a rectangle of such lists, as an int64 or fp64 tensor.
// The tensor is absent for any other list.
func (l List) Numbers() tensor.Tensor {
	switch {
	case len(l.items) == 0:
		return l.numbers
	case l.of == Int64Type:
		return tensor.Vector(itemsOf[int64](l))
	case l.of == DoubleType:
		return tensor.Vector(itemsOf[float64](l))
	case l.of != ListType:
		return tensor.Tensor{}
	}

	rows := make([]tensor.Tensor, len(l.items))
	for i, item := range l.items {
		rows[i] = item.(List).Numbers()
		if rows[i].Absent() {
			return tensor.Tensor{}
		}
	}
	whole, _ := tensor.Stack(rows...) // absent if they are ragged
	return whole
}

// itemsOf copies the items of a list of T.
func itemsOf[T any](l List) []T {
	out := make([]T, l.Len())
	for i := range out {
		out[i] = l.At(i).(T)
	}
	return out
}
