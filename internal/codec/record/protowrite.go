package record

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/tensor"
)

// form is how Konduit's DataScheme holds one type.
type form struct {
	enum  uint64           // its ValueType
	field protowire.Number // the field that has a value
	list  protowire.Number // the field of List that has a list of them, or 0
}

var forms = [...]form{
	StringType: {1, 2, 1}, BoolType: {6, 5, 3}, Int64Type: {5, 4, 2}, DoubleType: {4, 6, 4}, BytesType: {2, 3, 0}, ArrayType: {0, 8, 6},
	ImageType: {3, 9, 5}, BoxType: {7, 10, 7}, PointType: {10, 14, 8}, ListType: {9, 7, 0}, RecordType: {8, 11, 0},
}

// The other fields, by message.
const (
	mapItems, mapMetadata                     = 1, 2
	entryKey, entryValue                      = 1, 2
	schemeListType, schemeType                = 12, 13
	listItem                                  = 1
	imageFormat, imageData                    = 1, 2
	arrayShape, arrayElement, arrayData       = 1, 2, 3
	pointLabel, pointProbability, pointCoords = 1, 2, 3
	boxLabel, boxProbability, boxHasCorners   = 9, 10, 11
)

// boxFields has the field of each of a box's Coords, by whether it is Centred.
var boxFields = map[bool][4]protowire.Number{false: {1, 3, 2, 4}, true: {5, 6, 8, 7}}

// AppendProto writes the record as a DataMap. That has no place for a list of bytes, of records or of ragged lists,
// and has a rectangle of numbers as an array.
func (r Record) AppendProto(ctx context.Context, dst []byte) ([]byte, error) {
	w := protoWriter{ctx: ctx, out: dst}
	w.record(r)
	return w.out, w.err
}

type protoWriter struct {
	ctx context.Context
	out []byte
	err error
}

func (w *protoWriter) varint(field protowire.Number, n uint64) {
	w.out = protowire.AppendVarint(protowire.AppendTag(w.out, field, protowire.VarintType), n)
}

func (w *protoWriter) double(field protowire.Number, f float64) {
	w.out = protowire.AppendFixed64(protowire.AppendTag(w.out, field, protowire.Fixed64Type), math.Float64bits(f))
}

func (w *protoWriter) bytes(field protowire.Number, data string) {
	w.out = protowire.AppendString(protowire.AppendTag(w.out, field, protowire.BytesType), data)
}

func (w *protoWriter) message(field protowire.Number, write func()) {
	w.out = protowire.AppendTag(w.out, field, protowire.BytesType)
	start := len(w.out)
	write()
	w.out = slices.Insert(w.out, start, protowire.AppendVarint(nil, uint64(len(w.out)-start))...)
}

func (w *protoWriter) record(r Record) {
	w.entries(mapItems, r.fields)
	w.entries(mapMetadata, r.meta)
}

func (w *protoWriter) entries(number protowire.Number, fields []Field) {
	for _, field := range fields {
		w.message(number, func() {
			w.bytes(entryKey, field.Key)
			w.message(entryValue, func() { w.scheme(field.Key, field.Value) })
		})
	}
}

func (w *protoWriter) scheme(key string, value any) {
	if t, ok := value.(tensor.Tensor); ok && t.DType().IsText() {
		value = textList(t)
	}
	if list, ok := value.(List); ok {
		switch of, numbers := forms[cmp.Or(list.of, StringType)], list.Numbers(); {
		case numbers.Rank() > 1:
			value = numbers
		case of.list == 0:
			w.err = cmp.Or(w.err, fmt.Errorf("key %.60q is a %s, which Konduit's protobuf has no place for: ask for JSON", key, Describe(list)))
			return
		default:
			w.varint(schemeListType, of.enum)
		}
	}
	w.value(forms[TypeOf(value)].field, value)
	w.varint(schemeType, forms[TypeOf(value)].enum)
}

func (w *protoWriter) value(field protowire.Number, value any) {
	switch v := value.(type) {
	case string:
		w.bytes(field, v)
	case Bytes:
		w.bytes(field, string(v))
	case bool:
		w.varint(field, protowire.EncodeBool(v))
	case int64:
		w.varint(field, uint64(v))
	case float64:
		w.double(field, v)
	default:
		w.message(field, func() { w.content(value) })
	}
}

func (w *protoWriter) content(value any) {
	switch v := value.(type) {
	case tensor.Tensor:
		if v.DType().IsText() {
			w.err = cmp.Or(w.err, fmt.Errorf("a list has an array of type %s, which Konduit's protobuf has no place for: ask for JSON", v))
			return
		}
		for axis := range v.Rank() {
			w.varint(arrayShape, uint64(v.Dim(axis)))
		}
		w.varint(arrayElement, uint64(slices.Index(elementTypes, v.DType())))
		w.bytes(arrayData, view(v.Raw()))
	case Image:
		var file []byte
		if w.err == nil {
			file, w.err = v.PNG(w.ctx)
		}
		w.bytes(imageFormat, "PNG")
		w.bytes(imageData, view(file))
	case Box:
		for i, field := range boxFields[v.Centred] {
			w.double(field, v.Coords[i])
		}
		w.bytes(boxLabel, v.Label)
		w.probability(boxProbability, v.Probability)
		w.varint(boxHasCorners, protowire.EncodeBool(!v.Centred))
	case Point:
		w.bytes(pointLabel, v.Label)
		w.probability(pointProbability, v.Probability)
		for _, c := range v.Coords {
			w.double(pointCoords, c)
		}
	case List:
		w.message(forms[cmp.Or(v.of, StringType)].list, func() {
			for i := range v.Len() {
				w.value(listItem, v.At(i))
			}
		})
	case Record:
		w.record(v)
	}
}

func (w *protoWriter) probability(field protowire.Number, p *float64) {
	const javaNaN = 0x7FF8 << 48 // Go's has another bit set
	w.double(field, *cmp.Or(p, new(math.Float64frombits(javaNaN))))
}
