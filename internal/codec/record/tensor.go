package record

import (
	"encoding/binary"
	"math"
	"slices"
	"unicode/utf8"
	"unsafe"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// TensorType is that of a record's tensor.
var TensorType = tensor.TypeOf(tensor.Bytes, tensor.Variable)

// Tensor returns the record as one tensor. Its first element outlines the record, and the others are the record's
// strings, files and arrays, which are shared and not copied.
func (r Record) Tensor() tensor.Tensor {
	p := packer{parts: make([]string, 1, 1+2*len(r.fields))}
	p.value(r)
	p.parts[0] = view(p.outline)
	return tensor.Vector(p.parts).As(tensor.Bytes)
}

// FromTensor undoes Record.Tensor, and shares the memory of t.
func FromTensor(t tensor.Tensor) (Record, error) {
	if !t.DType().IsText() || t.Len() == 0 {
		return Record{}, errNotPacked
	}
	parts := tensor.Values[string](t)
	u := unpacker{outline: unview(parts[0]), parts: parts[1:]}
	r, ok := u.value(0).(Record)
	if u.err == nil && (!ok || len(u.outline)+len(u.parts) > 0) {
		u.err = errNotPacked
	}
	if u.err != nil {
		return Record{}, u.err
	}
	return r, nil
}

var errNotPacked = dag.Errorf(dag.Invalid, "the tensor does not hold a Data record")

// view and unview share memory that nobody writes to.
func view(b []byte) string   { return unsafe.String(unsafe.SliceData(b), len(b)) }
func unview(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

type packer struct {
	outline []byte
	parts   []string
}

func (p *packer) number(n uint64) { p.outline = binary.AppendUvarint(p.outline, n) }
func (p *packer) count(n int)     { p.number(uint64(n)) }
func (p *packer) part(s string)   { p.parts = append(p.parts, s) }

func (p *packer) flag(set bool) {
	if set {
		p.count(1)
	} else {
		p.count(0)
	}
}

func (p *packer) value(value any) {
	p.count(int(TypeOf(value)))
	switch v := value.(type) {
	case string:
		p.part(v)
	case bool:
		p.flag(v)
	case int64:
		p.number(uint64(v))
	case float64:
		p.number(math.Float64bits(v))
	case Bytes:
		p.part(string(v))
	case tensor.Tensor:
		p.array(v)
	case Image:
		p.flag(v.Pixels.Absent())
		if v.Pixels.Absent() {
			p.part(v.File)
		} else {
			p.array(v.Pixels)
		}
	case Box:
		p.flag(v.Centred)
		p.labelled(v.Coords[:], v.Label, v.Probability)
	case Point:
		p.labelled(v.Coords, v.Label, v.Probability)
	case List:
		p.flag(v.numbers.Absent())
		if !v.numbers.Absent() {
			p.array(v.numbers)
			return
		}
		p.count(int(v.of))
		p.count(len(v.items))
		for _, item := range v.items {
			p.value(item)
		}
	case Record:
		for _, fields := range [][]Field{v.fields, v.meta} {
			p.count(len(fields))
			for _, field := range fields {
				p.part(field.Key)
				p.value(field.Value)
			}
		}
	}
}

func (p *packer) array(t tensor.Tensor) {
	p.count(int(t.DType()))
	p.count(t.Rank())
	for axis := range t.Rank() {
		p.count(t.Dim(axis))
	}
	if t.DType().IsText() {
		p.parts = append(p.parts, tensor.Values[string](t)...)
	} else {
		p.part(view(t.Raw()))
	}
}

func (p *packer) labelled(coords []float64, label string, probability *float64) {
	p.count(len(coords))
	for _, c := range coords {
		p.number(math.Float64bits(c))
	}
	p.part(label)
	p.flag(probability != nil)
	if probability != nil {
		p.number(math.Float64bits(*probability))
	}
}

// unpacker trusts nothing, since a caller of another door can send any tensor. After an error it gives zeros.
type unpacker struct {
	outline []byte
	parts   []string
	budget  budget
	err     error
}

func (u *unpacker) need(ok bool) bool {
	if !ok && u.err == nil {
		u.err = errNotPacked
	}
	return u.err == nil
}

func (u *unpacker) number() uint64 {
	n, size := binary.Uvarint(u.outline)
	if !u.need(size > 0) {
		return 0
	}
	u.outline = u.outline[size:]
	return n
}

func (u *unpacker) upTo(most int) int {
	if n := u.number(); u.need(n <= uint64(most)) {
		return int(n)
	}
	return 0
}

func (u *unpacker) flag() bool     { return u.upTo(1) == 1 }
func (u *unpacker) float() float64 { return math.Float64frombits(u.number()) }

func (u *unpacker) part() (s string) {
	if u.need(len(u.parts) > 0) {
		s = u.parts[0]
		u.parts = u.parts[1:]
	}
	return s
}

func (u *unpacker) value(depth int) any {
	if u.err == nil {
		u.err = u.budget.spend(depth)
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
		if u.flag() {
			return Image{File: u.part()}
		}
		t := u.array()
		u.need(t.DType() == tensor.Uint8 && t.Rank() == 3)
		return Image{Pixels: t}
	case BoxType:
		centred := u.flag()
		point := u.point()
		if u.need(len(point.Coords) == 4) {
			return Box{[4]float64(point.Coords), centred, point.Label, point.Probability}
		}
	case PointType:
		return u.point()
	case ListType:
		return u.list(depth)
	case RecordType:
		return Record{u.fields(depth), u.fields(depth)}
	}
	u.need(false)
	return nil
}

func (u *unpacker) fields(depth int) (fields []Field) {
	for n := u.upTo(len(u.parts)); n > 0 && u.err == nil; n-- {
		fields = append(fields, Field{u.part(), u.value(depth + 1)})
	}
	return fields
}

func (u *unpacker) list(depth int) List {
	if !u.flag() {
		t := u.array()
		u.need((t.DType() == tensor.Int64 || t.DType() == tensor.FP64) && t.Rank() > 0 && (t.Rank() == 1 || t.Len() > 0))
		return Nested(t)
	}
	list := List{of: Type(u.upTo(int(RecordType)))}
	for n := u.upTo(len(u.outline)); n > 0 && u.err == nil; n-- {
		item := u.value(depth + 1)
		u.need(TypeOf(item) == list.of)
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
		u.err = u.budget.shape(shape)
	}
	if !dtype.IsText() {
		t, err := tensor.Adopt(dtype, unview(u.part()), shape...)
		u.need(err == nil)
		return t
	}
	count, err := tensor.Count(shape)
	if !u.need(err == nil && count <= len(u.parts)) {
		return tensor.Tensor{}
	}
	texts := u.parts[:count:count]
	u.parts = u.parts[count:]
	if slices.ContainsFunc(texts, func(s string) bool { return !utf8.ValidString(s) }) || dtype == tensor.Bytes {
		return tensor.New(texts, shape...).As(tensor.Bytes)
	}
	return tensor.New(texts, shape...)
}
