package record

import (
	"encoding/binary"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// FromTensor undoes Record.Tensor, and shares the memory of t.
func FromTensor(t tensor.Tensor) (Record, error) {
	if !t.DType().IsText() || t.Len() == 0 {
		return Record{}, errNotPacked
	}
	parts := tensor.Values[string](t)
	u := unpacker{outline: asBytes(parts[0]), parts: parts[1:]}
	r, ok := u.value(0).(Record)
	allRead := len(u.outline) == 0 && len(u.parts) == 0
	if !u.require(ok && allRead) {
		return Record{}, u.err
	}
	return r, nil
}

// Cost returns about the bytes that FromTensor takes. A value of two or three bytes in the outline becomes a hundred.
func Cost(t tensor.Tensor) int {
	const perOutlineByte = 40
	if !t.DType().IsText() || t.Len() == 0 {
		return 0
	}
	return min(perOutlineByte*len(tensor.Values[string](t)[0]), 100*maxValues)
}

var errNotPacked = dag.Errorf(dag.Invalid, "the tensor does not hold a Data record")

// unpacker reads what packer writes. It trusts nothing, since a caller of another door can send any tensor.
// After an error its methods return zeros.
type unpacker struct {
	outline []byte
	parts   []string
	budget  budget
	err     error
}

// require fails the read unless ok, and reports whether the read is still sound.
func (u *unpacker) require(ok bool) bool {
	if !ok && u.err == nil {
		u.err = errNotPacked
	}
	return u.err == nil
}

func (u *unpacker) number() uint64 {
	n, size := binary.Uvarint(u.outline)
	if !u.require(size > 0) {
		return 0
	}
	u.outline = u.outline[size:]
	return n
}

// upTo reads a number that may be at most limit.
func (u *unpacker) upTo(limit int) int {
	if n := u.number(); u.require(n <= uint64(limit)) {
		return int(n)
	}
	return 0
}

func (u *unpacker) flag() bool     { return u.upTo(1) == 1 }
func (u *unpacker) float() float64 { return math.Float64frombits(u.number()) }

func (u *unpacker) part() (s string) {
	if u.require(len(u.parts) > 0) {
		s = u.parts[0]
		u.parts = u.parts[1:]
	}
	return s
}

func (u *unpacker) value(depth int) any {
	if u.err == nil {
		u.err = u.budget.countValue(depth)
	}
	switch Type(u.upTo(int(RecordType))) {
	case StringType:
		return u.part()
	case BoolType:
		return u.flag()
	case Int64Type:
		return int64(u.number())
	case DoubleType:
		return u.float()
	case BytesType:
		return Bytes(u.part())
	case ArrayType:
		return u.array()
	case ImageType:
		if isFile := u.flag(); isFile {
			return Image{File: u.part()}
		}
		t := u.array()
		u.require(t.DType() == tensor.Uint8 && t.Rank() == 3)
		return Image{Pixels: t}
	case BoxType:
		centred := u.flag()
		point := u.point()
		if u.require(len(point.Coords) == 4) {
			return Box{Coords: [4]float64(point.Coords), Centred: centred, Label: point.Label, Probability: point.Probability}
		}
	case PointType:
		return u.point()
	case ListType:
		return u.list(depth)
	case RecordType:
		return Record{fields: u.fields(depth), meta: u.fields(depth)}
	}
	u.require(false)
	return nil
}

func (u *unpacker) fields(depth int) (fields []Field) {
	for n := u.upTo(len(u.parts)); n > 0 && u.err == nil; n-- {
		fields = append(fields, Field{u.part(), u.value(depth + 1)})
	}
	return fields
}

func (u *unpacker) list(depth int) List {
	if hasItems := u.flag(); !hasItems {
		numbers := u.array()
		isRectangle := numbers.Rank() > 1 && numbers.Len() > 0
		u.require(numbers.DType() == tensor.Int64 || numbers.DType() == tensor.FP64)
		u.require(numbers.Rank() == 1 || isRectangle)
		return Nested(numbers)
	}

	list := List{of: Type(u.upTo(int(RecordType)))}
	for n := u.upTo(len(u.outline)); n > 0 && u.err == nil; n-- {
		item := u.value(depth + 1)
		u.require(TypeOf(item) == list.of)
		list.items = append(list.items, item)
	}
	return list
}

func (u *unpacker) point() (p Point) {
	for n := u.upTo(len(u.outline)); n > 0 && u.err == nil; n-- {
		p.Coords = append(p.Coords, u.float())
	}
	p.Label = u.part()
	if u.flag() {
		p.Probability = new(u.float())
	}
	return p
}

func (u *unpacker) array() tensor.Tensor {
	dtype := tensor.DType(u.upTo(int(tensor.JSON)))
	shape := make([]int, u.upTo(tensor.MaxRank))
	for i := range shape {
		shape[i] = u.upTo(math.MaxInt)
	}
	if u.err == nil {
		u.err = u.budget.countEmptyRows(shape)
	}

	if !dtype.IsText() {
		t, err := tensor.Adopt(dtype, asBytes(u.part()), shape...)
		u.require(err == nil)
		return t
	}

	count, err := tensor.Count(shape)
	if !u.require(err == nil && count <= len(u.parts)) {
		return tensor.Tensor{}
	}
	texts := u.parts[:count:count]
	u.parts = u.parts[count:]
	if slices.ContainsFunc(texts, func(s string) bool { return !utf8.ValidString(s) }) || dtype == tensor.Bytes {
		return tensor.New(texts, shape...).As(tensor.Bytes)
	}
	return tensor.New(texts, shape...)
}
