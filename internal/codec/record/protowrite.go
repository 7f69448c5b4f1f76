package record

import (
	"context"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/internal/codec/record/internal/recordpb"
	"github.com/tutti-gateway/tutti/tensor"
)

// protoTypes has the mark that follows a value of each type. Messages share these, and only read them.
var protoTypes = [...]recordpb.Value_Type{
	StringType: {Type: recordpb.Type_TEXT},
	BoolType:   {Type: recordpb.Type_FLAG},
	Int64Type:  {Type: recordpb.Type_INTEGER},
	DoubleType: {Type: recordpb.Type_REAL},
	BytesType:  {Type: recordpb.Type_BINARY},
	ArrayType:  {Type: recordpb.Type_ARRAY},
	ImageType:  {Type: recordpb.Type_IMAGE},
	BoxType:    {Type: recordpb.Type_BOX},
	PointType:  {Type: recordpb.Type_POINT},
	ListType:   {Type: recordpb.Type_LIST},
	RecordType: {Type: recordpb.Type_RECORD},
}

// javaNaN stands for no probability. Go's own NaN has another bit set.
var javaNaN = math.Float64frombits(0x7FF8 << 48)

// AppendProto writes the record as a DataMap. A DataMap has no place for a list of bytes, of records or of ragged
// lists, and has a rectangle of numbers as an array.
func (r Record) AppendProto(ctx context.Context, dst []byte) ([]byte, error) {
	message, err := protoWriter{ctx}.record(r)
	if err != nil {
		return dst, err
	}
	return proto.MarshalOptions{}.MarshalAppend(dst, message)
}

// protoWriter turns values into messages, which share the values' memory.
type protoWriter struct {
	ctx context.Context // for decoding images
}

func (w protoWriter) record(r Record) (*recordpb.Record, error) {
	fields, err := w.entries(r.fields)
	if err != nil {
		return nil, err
	}
	metadata, err := w.entries(r.meta)
	return &recordpb.Record{Fields: fields, Metadata: metadata}, err
}

func (w protoWriter) entries(fields []Field) ([]*recordpb.Entry, error) {
	entries := make([]*recordpb.Entry, len(fields))
	for i, field := range fields {
		value, err := w.value(field.Key, protoEquivalent(field.Value))
		if err != nil {
			return nil, err
		}
		entries[i] = &recordpb.Entry{Key: &fields[i].Key, Value: value}
	}
	return entries, nil
}

// protoEquivalent returns an array of text as a list, a rectangle of numbers as an array, and other values as they are.
func protoEquivalent(value any) any {
	if array, ok := value.(tensor.Tensor); ok && array.DType().IsText() {
		value = textList(array)
	}
	if list, ok := value.(List); ok && list.of == ListType {
		if numbers := list.Numbers(); numbers.Rank() > 1 {
			return numbers
		}
	}
	return value
}

func (w protoWriter) value(key string, value any) (*recordpb.Value, error) {
	message := &recordpb.Value{Trailer: &protoTypes[TypeOf(value)]}
	var err error
	switch v := value.(type) {
	case string:
		message.Content = &recordpb.Value_Text{Text: v}
	case Bytes:
		message.Content = &recordpb.Value_Binary{Binary: asBytes(string(v))}
	case bool:
		message.Content = &recordpb.Value_Flag{Flag: v}
	case int64:
		message.Content = &recordpb.Value_Integer{Integer: v}
	case float64:
		message.Content = &recordpb.Value_Real{Real: v}
	case Box:
		message.Content = &recordpb.Value_Box{Box: boxToProto(v)}
	case Point:
		message.Content = &recordpb.Value_Point{Point: pointToProto(v)}
	case tensor.Tensor:
		content := new(recordpb.Value_Array)
		content.Array, err = arrayToProto(v)
		message.Content = content
	case Image:
		content := new(recordpb.Value_Image)
		content.Image, err = w.image(v)
		message.Content = content
	case Record:
		content := new(recordpb.Value_Record)
		content.Record, err = w.record(v)
		message.Content = content
	case List:
		if v.of == 0 { // an empty list of no type
			v.of = StringType
		}
		content := new(recordpb.Value_List)
		content.List, err = w.list(key, v)
		message.Content = content
		message.ItemType = &protoTypes[v.of].Type
	}
	return message, err
}

func (w protoWriter) list(key string, list List) (*recordpb.List, error) {
	message := new(recordpb.List)
	var err error
	switch list.of {
	case StringType:
		message.Items = &recordpb.List_Texts{Texts: &recordpb.Texts{Items: itemsOf[string](list)}}
	case BoolType:
		message.Items = &recordpb.List_Flags{Flags: &recordpb.Flags{Items: itemsOf[bool](list)}}
	case Int64Type:
		message.Items = &recordpb.List_Integers{Integers: &recordpb.Integers{Items: numbersOf[int64](list)}}
	case DoubleType:
		message.Items = &recordpb.List_Reals{Reals: &recordpb.Reals{Items: numbersOf[float64](list)}}
	case BoxType:
		message.Items = &recordpb.List_Boxes{Boxes: &recordpb.Boxes{Items: mapItems(list, boxToProto)}}
	case PointType:
		message.Items = &recordpb.List_Points{Points: &recordpb.Points{Items: mapItems(list, pointToProto)}}
	case ArrayType:
		arrays := new(recordpb.Arrays)
		arrays.Items, err = tryMapItems(list, arrayToProto)
		message.Items = &recordpb.List_Arrays{Arrays: arrays}
	case ImageType:
		images := new(recordpb.Images)
		images.Items, err = tryMapItems(list, w.image)
		message.Items = &recordpb.List_Images{Images: images}
	default:
		err = fmt.Errorf("key %.60q is a %s, which Konduit's protobuf has no place for: ask for JSON", key, Describe(list))
	}
	return message, err
}

// numbersOf is itemsOf without the copy.
func numbersOf[T int64 | float64](list List) []T {
	if list.Len() == 0 {
		return nil
	}
	return tensor.Values[T](list.Numbers())
}

func mapItems[T, M any](list List, convert func(T) M) []M {
	messages := make([]M, len(list.items))
	for i, item := range list.items {
		messages[i] = convert(item.(T))
	}
	return messages
}

func tryMapItems[T, M any](list List, convert func(T) (M, error)) ([]M, error) {
	messages := make([]M, len(list.items))
	for i, item := range list.items {
		message, err := convert(item.(T))
		if err != nil {
			return nil, err
		}
		messages[i] = message
	}
	return messages, nil
}

func arrayToProto(array tensor.Tensor) (*recordpb.Array, error) {
	if array.DType().IsText() {
		return nil, fmt.Errorf("a list has an array of type %s, which Konduit's protobuf has no place for: ask for JSON", array)
	}
	shape := make([]int64, array.Rank())
	for axis := range shape {
		shape[axis] = int64(array.Dim(axis))
	}
	return &recordpb.Array{
		Shape:       shape,
		ElementType: new(uint64(slices.Index(elementTypes, array.DType()))),
		Chunks:      [][]byte{array.Raw()},
	}, nil
}

func (w protoWriter) image(image Image) (*recordpb.Image, error) {
	file, err := image.PNG(w.ctx)
	return &recordpb.Image{Format: new("PNG"), Chunks: [][]byte{file}}, err
}

func boxToProto(box Box) *recordpb.Box {
	message := &recordpb.Box{Label: &box.Label, Probability: orNaN(box.Probability), HasCorners: new(!box.Centred)}
	if box.Centred {
		message.CentreX = &box.Coords[0]
		message.CentreY = &box.Coords[1]
		message.Width = &box.Coords[2]
		message.Height = &box.Coords[3]
	} else {
		message.Left = &box.Coords[0]
		message.Top = &box.Coords[1]
		message.Right = &box.Coords[2]
		message.Bottom = &box.Coords[3]
	}
	return message
}

func pointToProto(point Point) *recordpb.Point {
	return &recordpb.Point{Label: &point.Label, Probability: orNaN(point.Probability), Coords: point.Coords}
}

func orNaN(probability *float64) *float64 {
	if probability == nil {
		return &javaNaN
	}
	return probability
}
