package record

import (
	"math"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/internal/codec/record/internal/recordpb"
	"github.com/tutti-gateway/tutti/tensor"
)

var errNotProto = invalidf("this is not a DataMap in protobuf")

// FromProto reads a DataMap. The record shares no memory with data. Errors have the code dag.Invalid or dag.TooLarge.
func FromProto(data []byte) (Record, error) {
	if err := checkProtoSize(data); err != nil {
		return Record{}, err
	}
	var message recordpb.Record
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, &message); err != nil {
		return Record{}, errNotProto
	}
	return new(protoReader).record(&message, 0)
}

// protoReader turns parsed messages into values, and takes over the messages' memory.
type protoReader struct{ budget }

func (r *protoReader) record(message *recordpb.Record, depth int) (Record, error) {
	fields, err := r.fields(message.GetFields(), depth)
	if err != nil {
		return Record{}, err
	}
	metadata, err := r.fields(message.GetMetadata(), depth)
	if err != nil {
		return Record{}, err
	}
	return New(fields...).WithMetadata(New(metadata...)), nil
}

func (r *protoReader) fields(entries []*recordpb.Entry, depth int) ([]Field, error) {
	if len(entries) > maxKeys {
		return nil, errKeys
	}
	fields := make([]Field, len(entries))
	for i, entry := range entries {
		key, err := validText(entry.GetKey())
		if err != nil {
			return nil, err
		}
		value, err := r.value(entry.GetValue(), depth+1)
		if err != nil {
			return nil, inOuterKey(key, depth, err)
		}
		fields[i] = Field{key, value}
	}
	return fields, nil
}

// value goes by the content that is set. The type beside the content says the same, or has been left out.
func (r *protoReader) value(message *recordpb.Value, depth int) (any, error) {
	if err := r.countValue(depth); err != nil {
		return nil, err
	}
	switch content := message.GetContent().(type) {
	case *recordpb.Value_Text:
		return validText(content.Text)
	case *recordpb.Value_Binary:
		return Bytes(asString(content.Binary)), nil
	case *recordpb.Value_Flag:
		return content.Flag, nil
	case *recordpb.Value_Integer:
		return content.Integer, nil
	case *recordpb.Value_Real:
		return content.Real, nil
	case *recordpb.Value_Array:
		return r.array(content.Array)
	case *recordpb.Value_Image:
		return r.image(content.Image)
	case *recordpb.Value_Box:
		return boxFromProto(content.Box)
	case *recordpb.Value_Point:
		return pointFromProto(content.Point)
	case *recordpb.Value_List:
		return r.list(content.List, depth)
	case *recordpb.Value_Record:
		return r.record(content.Record, depth)
	}
	return nil, invalidf("it has no value")
}

func (r *protoReader) list(message *recordpb.List, depth int) (List, error) {
	switch list := message.GetItems().(type) {
	case *recordpb.List_Integers:
		return ListOf(list.Integers.GetItems()...), nil
	case *recordpb.List_Reals:
		return ListOf(list.Reals.GetItems()...), nil
	case *recordpb.List_Flags:
		return readItems(r, list.Flags.GetItems(), depth, func(flag bool) (bool, error) { return flag, nil })
	case *recordpb.List_Texts:
		return readItems(r, list.Texts.GetItems(), depth, validText)
	case *recordpb.List_Arrays:
		return readItems(r, list.Arrays.GetItems(), depth, r.array)
	case *recordpb.List_Images:
		return readItems(r, list.Images.GetItems(), depth, r.image)
	case *recordpb.List_Boxes:
		return readItems(r, list.Boxes.GetItems(), depth, boxFromProto)
	case *recordpb.List_Points:
		return readItems(r, list.Points.GetItems(), depth, pointFromProto)
	}
	return List{}, nil
}

// readItems returns the list of what convert makes of each message. The depth is the list's own.
func readItems[M, T any](r *protoReader, messages []M, depth int, convert func(M) (T, error)) (List, error) {
	var zero T
	list := List{of: TypeOf(zero), items: make([]any, 0, min(len(messages), maxValues))}
	for _, message := range messages {
		if err := r.countValue(depth + 1); err != nil {
			return List{}, err
		}
		item, err := convert(message)
		if err != nil {
			return List{}, err
		}
		list.items = append(list.items, item)
	}
	return list, nil
}

func (r *protoReader) array(message *recordpb.Array) (tensor.Tensor, error) {
	if len(message.GetShape()) > tensor.MaxRank {
		return tensor.Tensor{}, invalidf("an array has more axes than the limit of %d", tensor.MaxRank)
	}
	element := message.GetElementType()
	if element >= uint64(len(elementTypes)) {
		return tensor.Tensor{}, invalidf("an array has the unknown type %d", element)
	}
	return r.newArray(int(element), message.GetShape(), joinChunks(message.GetChunks()))
}

func (r *protoReader) image(message *recordpb.Image) (Image, error) {
	return r.newImage(joinChunks(message.GetChunks()))
}

// joinChunks does not copy in the usual case of one chunk.
func joinChunks(chunks [][]byte) []byte {
	if len(chunks) == 1 {
		return chunks[0]
	}
	return slices.Concat(chunks...)
}

func boxFromProto(message *recordpb.Box) (Box, error) {
	label, err := validText(message.GetLabel())
	box := Box{
		Centred:     !message.GetHasCorners(),
		Label:       label,
		Probability: unlessNaN(message.GetProbability()),
	}
	if box.Centred {
		box.Coords = [4]float64{message.GetCentreX(), message.GetCentreY(), message.GetWidth(), message.GetHeight()}
	} else {
		box.Coords = [4]float64{message.GetLeft(), message.GetTop(), message.GetRight(), message.GetBottom()}
	}
	return box, err
}

func pointFromProto(message *recordpb.Point) (Point, error) {
	label, err := validText(message.GetLabel())
	return Point{Coords: message.GetCoords(), Label: label, Probability: unlessNaN(message.GetProbability())}, err
}

func validText(text string) (string, error) {
	if !utf8.ValidString(text) {
		return "", invalidf("a string is not valid UTF-8")
	}
	return text, nil
}

func unlessNaN(f float64) *float64 {
	if math.IsNaN(f) {
		return nil
	}
	return &f
}
