package onnxir

import (
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
)

const maxRank = 64

// errTooManyAxes stops the decoder within a shape. checkValueInfo then replaces it with an error that names the tensor.
var errTooManyAxes = errors.New("too many axes")

// Read returns the model in a file. Large data stays there, so the file must stay open until the graph has been written.
func Read(file *io.SectionReader) (*Graph, error) {
	d := newDecoder(file)
	err := d.readModel(func(whole field) { d.decodeMessage(whole, d.graph.model.ProtoReflect()) })
	if err != nil {
		return nil, err
	}
	return d.graph, nil
}

// A decoder fills a graph's messages from a file, one field at a time, as their descriptors say.
type decoder struct {
	*scanner
	graph *Graph
	// pending is a stack of the encoded fields that the messages under way have yet to be given.
	pending []byte
}

func newDecoder(file *io.SectionReader) *decoder {
	return &decoder{
		scanner: newScanner(file),
		graph:   &Graph{model: &pb.Model{}, fromFile: true, skipped: map[proto.Message][]blob{}},
	}
}

// decodeMessage merges the message at a place in the file into another, as protobuf does with one that comes twice.
func (d *decoder) decodeMessage(place field, message protoreflect.Message) {
	var (
		base       = len(d.pending)
		bulk       []span
		number     protowire.Number
		descriptor protoreflect.FieldDescriptor
	)
	for f := range d.fields(place) {
		if f.number != number { // a list that is not packed may repeat its number millions of times
			number = f.number
			descriptor = message.Descriptor().Fields().ByNumber(number)
		}
		switch {
		case descriptor != nil && !fitsWireType(descriptor, f.typ):
			d.fail(&malformedError{offset: f.body.start})
		case isBulk(descriptor):
			bulk = appendSpan(bulk, f.whole)
		case descriptor == rawDataField:
			d.decodeRawData(f, message.Interface().(*pb.Tensor))
		case descriptor.Message() != nil:
			d.decodeChild(f, message, descriptor)
		default:
			d.pushScalar(f, descriptor)
		}
	}
	d.pushBulk(bulk, message)

	// This is done after a fault too, since the version tells a damaged model from a file of another kind.
	if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(d.pending[base:], message.Interface()); err != nil {
		d.fail(&malformedError{offset: place.body.start})
	}
	d.pending = d.pending[:base]
}

// isBulk reports whether a field may be large, and is of no use to a pass if it is. The descriptor is nil for a field
// that model.proto does not list.
func isBulk(descriptor protoreflect.FieldDescriptor) bool {
	switch descriptor {
	case nil, int64DataField, intsField, textField, nodeNameField, graphNameField:
		return true
	}
	return false
}

func fitsWireType(descriptor protoreflect.FieldDescriptor, typ protowire.Type) bool {
	switch descriptor.Kind() {
	case protoreflect.MessageKind, protoreflect.StringKind, protoreflect.BytesKind:
		return typ == protowire.BytesType
	case protoreflect.FloatKind:
		return typ == protowire.Fixed32Type
	}
	return typ == protowire.VarintType || isPacked(descriptor, typ)
}

func isPacked(descriptor protoreflect.FieldDescriptor, typ protowire.Type) bool {
	return typ == protowire.BytesType && descriptor.IsList() && descriptor.Kind() == protoreflect.Int64Kind
}

// appendSpan joins a span to the last of a list where the two touch.
func appendSpan(spans []span, next span) []span {
	if last := len(spans) - 1; last >= 0 && spans[last].end == next.start {
		spans[last].end = next.end
		return spans
	}
	return append(spans, next)
}

func (d *decoder) decodeChild(f field, parent protoreflect.Message, descriptor protoreflect.FieldDescriptor) {
	var child protoreflect.Message
	if descriptor.IsList() {
		child = parent.Mutable(descriptor).List().AppendMutable().Message()
	} else {
		child = parent.Mutable(descriptor).Message()
	}
	d.decodeMessage(f, child)

	if shape, ok := parent.Interface().(*pb.Shape); ok && len(shape.Dim) > maxRank {
		d.fail(errTooManyAxes)
	}
	if info, ok := child.Interface().(*pb.ValueInfo); ok {
		d.checkValueInfo(info, f)
	}
}

func (d *decoder) checkValueInfo(info *pb.ValueInfo, f field) {
	if errors.Is(d.err, errTooManyAxes) {
		d.err = fmt.Errorf("the ONNX file's tensor %q has more axes than the limit of %d", info.GetName(), maxRank)
	}
	if info.GetName() == "" {
		d.fail(&malformedError{offset: f.body.start})
	}
}

// pushScalar adds a number, a name or a short list to the pending fields. The descriptor may be nil, as for isBulk.
func (d *decoder) pushScalar(f field, descriptor protoreflect.FieldDescriptor) {
	switch {
	case descriptor == nil, f.typ != protowire.BytesType:
		d.pending = append(d.pending, d.peek(f.whole.start, f.whole.size())...)
	case isPacked(descriptor, f.typ):
		d.pushUnpacked(f)
	default:
		d.pending = protowire.AppendBytes(protowire.AppendTag(d.pending, f.number, f.typ), d.text(f))
	}
}

// pushUnpacked adds each number of a packed list as a field of its own. The protobuf library copies the whole list for
// each packed part that it is given, so a list in many parts would take quadratic time.
func (d *decoder) pushUnpacked(f field) {
	for packed := d.text(f); len(packed) > 0; {
		_, size := protowire.ConsumeVarint(packed)
		if size < 0 {
			d.fail(&malformedError{offset: f.body.start})
			return
		}
		d.pending = append(protowire.AppendTag(d.pending, f.number, protowire.VarintType), packed[:size]...)
		packed = packed[size:]
	}
}

func (d *decoder) decodeRawData(f field, tensor *pb.Tensor) {
	if f.body.size() > maxInline {
		d.graph.setBlob(tensor, d.blobOf(f.body))
		return
	}
	delete(d.graph.rawData, tensor) // of several, the last counts
	tensor.RawData = append([]byte{}, d.peek(f.body.start, f.body.size())...)
}

// pushBulk adds a message's bulk fields to the pending ones if they are small, and otherwise leaves them in the file.
// It treats them all alike, so that the items of a list stay in order.
func (d *decoder) pushBulk(bulk []span, message protoreflect.Message) {
	var size int64
	for _, bytes := range bulk {
		size += bytes.size()
	}
	owner := message.Interface()
	for _, bytes := range bulk {
		if size > maxInline || len(d.graph.skipped[owner]) > 0 {
			d.graph.skipped[owner] = append(d.graph.skipped[owner], d.blobOf(bytes))
			continue
		}
		for offset := bytes.start; offset < bytes.end && d.err == nil; {
			f := d.fieldAt(offset, field{body: bytes})
			d.pushScalar(f, message.Descriptor().Fields().ByNumber(f.number))
			offset = f.whole.end
		}
	}
}
