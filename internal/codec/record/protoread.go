package record

import (
	"iter"
	"math"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/tensor"
)

// FromProto reads a DataMap. The record shares no memory with data. Errors have the code dag.Invalid or dag.TooLarge.
func FromProto(data []byte) (Record, error) {
	var r protoReader
	if whole := r.record(data, 0); r.err == nil {
		return whole, nil
	}
	return Record{}, r.err
}

var errNotProto = invalidf("this is not a DataMap in protobuf")

// protoReader keeps the first error, after which it finds no more fields.
type protoReader struct {
	budget
	err error
}

func (r *protoReader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// wire is the value of one field.
type wire struct {
	kind   protowire.Type
	number uint64
	data   []byte
}

func (w wire) float() float64 { return math.Float64frombits(w.number) }

func (r *protoReader) fields(message []byte) iter.Seq2[protowire.Number, wire] {
	return func(yield func(protowire.Number, wire) bool) {
		for len(message) > 0 && r.err == nil {
			field, kind, n := protowire.ConsumeTag(message)
			if n < 0 {
				r.fail(errNotProto)
				return
			}
			var value wire
			value, message = r.next(kind, message[n:])
			if r.err != nil || !yield(field, value) {
				return
			}
		}
	}
}

func (r *protoReader) next(kind protowire.Type, data []byte) (value wire, rest []byte) {
	n := -1
	value.kind = kind
	switch kind {
	case protowire.VarintType:
		value.number, n = protowire.ConsumeVarint(data)
	case protowire.Fixed64Type:
		value.number, n = protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		_, n = protowire.ConsumeFixed32(data)
	case protowire.BytesType:
		value.data, n = protowire.ConsumeBytes(data)
	}
	if n < 0 {
		r.fail(errNotProto)
		return value, nil
	}
	return value, data[n:]
}

func (r *protoReader) as(kind protowire.Type, value wire) wire {
	if value.kind != kind {
		r.fail(errNotProto)
	}
	return value
}

func (r *protoReader) bytes(value wire) []byte   { return r.as(protowire.BytesType, value).data }
func (r *protoReader) varint(value wire) uint64  { return r.as(protowire.VarintType, value).number }
func (r *protoReader) double(value wire) float64 { return r.as(protowire.Fixed64Type, value).float() }

func (r *protoReader) text(value wire) string {
	if !utf8.Valid(r.bytes(value)) {
		r.fail(invalidf("a string is not valid UTF-8"))
	}
	return string(value.data)
}

// each yields the numbers of one occurrence of a repeated field, which may be packed.
func (r *protoReader) each(kind protowire.Type, value wire) iter.Seq[wire] {
	return func(yield func(wire) bool) {
		if value.kind != protowire.BytesType {
			yield(r.as(kind, value))
			return
		}
		for rest := value.data; len(rest) > 0; {
			var item wire
			item, rest = r.next(kind, rest)
			if r.err != nil || !yield(item) {
				return
			}
		}
	}
}

func (r *protoReader) record(message []byte, depth int) Record {
	var maps [mapMetadata + 1][]Field
	for number, entry := range r.fields(message) {
		if number > mapMetadata {
			continue
		}
		var key string
		var scheme []byte
		for part, value := range r.fields(r.bytes(entry)) {
			switch part {
			case entryKey:
				key = r.text(value)
			case entryValue:
				scheme = r.bytes(value)
			}
		}
		if len(maps[number]) == maxKeys {
			r.fail(errKeys)
		}
		if r.err != nil {
			break
		}
		maps[number] = append(maps[number], Field{key, r.scheme(scheme, depth+1)})
		if r.err != nil {
			r.err = within(key, depth, r.err)
		}
	}
	if r.err != nil {
		return Record{}
	}
	return New(maps[mapItems]...).WithMetadata(New(maps[mapMetadata]...))
}

// scheme goes by the field that is set. The type beside it says the same, or has been left out.
func (r *protoReader) scheme(message []byte, depth int) (value any) {
	for field, content := range r.fields(message) {
		if at := slices.IndexFunc(forms[:], func(f form) bool { return f.field == field }); at > 0 {
			value = r.value(Type(at), content, depth)
		}
	}
	if value == nil {
		r.fail(invalidf("it has no value"))
	}
	return value
}

func (r *protoReader) value(of Type, content wire, depth int) any {
	r.fail(r.spend(depth))
	switch of {
	case StringType:
		return r.text(content)
	case BytesType:
		return Bytes(r.bytes(content))
	case BoolType:
		return r.varint(content) != 0
	case Int64Type:
		return int64(r.varint(content))
	case DoubleType:
		return r.double(content)
	case ArrayType:
		return r.array(r.bytes(content))
	case ImageType:
		return r.picture(r.bytes(content))
	case BoxType:
		return r.box(r.bytes(content))
	case PointType:
		return r.point(r.bytes(content))
	case ListType:
		return r.list(r.bytes(content), depth)
	}
	return r.record(r.bytes(content), depth)
}

func (r *protoReader) list(message []byte, depth int) (list List) {
	for field, content := range r.fields(message) {
		if at := slices.IndexFunc(forms[:], func(f form) bool { return f.list == field }); at > 0 {
			list = r.items(Type(at), r.bytes(content), depth)
		}
	}
	return list
}

func (r *protoReader) items(of Type, message []byte, depth int) List {
	list := List{of: of}
	var wholes []int64
	var fractions []float64
	for field, content := range r.fields(message) {
		switch {
		case field != listItem:
		case of == Int64Type:
			for item := range r.each(protowire.VarintType, content) {
				wholes = append(wholes, int64(item.number))
			}
		case of == DoubleType:
			for item := range r.each(protowire.Fixed64Type, content) {
				fractions = append(fractions, item.float())
			}
		case of == BoolType:
			for item := range r.each(protowire.VarintType, content) {
				list.items = append(list.items, r.value(of, item, depth+1))
			}
		default:
			list.items = append(list.items, r.value(of, content, depth+1))
		}
	}
	switch of {
	case Int64Type:
		return ListOf(wholes...)
	case DoubleType:
		return ListOf(fractions...)
	}
	return list
}

func (r *protoReader) array(message []byte) tensor.Tensor {
	var shape []int64
	var element uint64
	var raw []byte
	for field, value := range r.fields(message) {
		switch field {
		case arrayShape:
			for size := range r.each(protowire.VarintType, value) {
				shape = append(shape, int64(size.number))
				if len(shape) > tensor.MaxRank {
					r.fail(invalidf("an array has more axes than the limit of %d", tensor.MaxRank))
				}
			}
		case arrayElement:
			element = r.varint(value)
		case arrayData:
			raw = append(raw, r.bytes(value)...)
		}
	}
	if element >= uint64(len(elementTypes)) {
		r.fail(invalidf("an array has the unknown type %d", element))
		return tensor.Tensor{}
	}
	t, err := r.newArray(int(element), shape, raw)
	r.fail(err)
	return t
}

func (r *protoReader) picture(message []byte) Image {
	var file []byte
	for field, value := range r.fields(message) {
		if field == imageData {
			file = append(file, r.bytes(value)...)
		}
	}
	image, err := r.image(file)
	r.fail(err)
	return image
}

func (r *protoReader) box(message []byte) Box {
	box := Box{Centred: true}
	var numbers [boxProbability + 1]float64
	for field, value := range r.fields(message) {
		switch {
		case field == boxLabel:
			box.Label = r.text(value)
		case field == boxHasCorners:
			box.Centred = r.varint(value) == 0
		case field <= boxProbability:
			numbers[field] = r.double(value)
		}
	}
	for i, field := range boxFields[box.Centred] {
		box.Coords[i] = numbers[field]
	}
	box.Probability = unlessNaN(numbers[boxProbability])
	return box
}

func (r *protoReader) point(message []byte) Point {
	point := Point{Probability: new(0.0)}
	for field, value := range r.fields(message) {
		switch field {
		case pointLabel:
			point.Label = r.text(value)
		case pointProbability:
			point.Probability = unlessNaN(r.double(value))
		case pointCoords:
			for c := range r.each(protowire.Fixed64Type, value) {
				point.Coords = append(point.Coords, c.float())
			}
		}
	}
	return point
}

func unlessNaN(f float64) *float64 {
	if math.IsNaN(f) {
		return nil
	}
	return &f
}
