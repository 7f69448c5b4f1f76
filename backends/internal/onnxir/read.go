package onnxir

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
)

const (
	maxRank = 64
	// maxPackedLists bounds those of one message. The protobuf library copies a whole list for each packed part that it
	// adds, which would take quadratic time. Writers pack a list once.
	maxPackedLists = 16
)

// Read returns the model in a file. Large data stays there, so the file must stay open until the graph has been written.
func Read(file *io.SectionReader) (*Graph, error) {
	g := &Graph{model: &pb.Model{}, fromFile: true, skipped: map[proto.Message][]blob{}}
	d := decoder{scanner: newScanner(file), treatmentOf: treatmentInGraph, graph: g}
	if err := d.decodeModel(g.model); err != nil {
		return nil, err
	}
	return g, nil
}

// A treatment is what the decoder does with a field.
type treatment int

const (
	ignoreField  treatment = iota // seek over it
	decodeField                   // decode it into its message
	deferBulk                     // decode it, unless such fields of its message are large together
	deferRawData                  // decode a tensor's data, unless that is large
)

// treatmentInGraph keeps every field. The descriptor is nil for one that model.proto does not list.
func treatmentInGraph(descriptor protoreflect.FieldDescriptor) treatment {
	if descriptor == nil {
		return deferBulk
	}
	switch descriptor.Name() {
	case "raw_data":
		return deferRawData
	case "int64_data", "ints", "s":
		return deferBulk
	}
	return decodeField
}

// A decoder fills the generated messages from a file, one field at a time, as their descriptors say.
type decoder struct {
	*scanner
	treatmentOf func(protoreflect.FieldDescriptor) treatment
	// graph takes the references to what is deferred.
	graph *Graph
	// observe, if not nil, is given each message once it is decoded. It may have one of a list left out of the parent.
	observe func(parent proto.Message, name protoreflect.Name, child proto.Message) (keep bool)

	// pending is a stack of the encoded fields that the messages under way have yet to be given.
	pending  []byte
	hasOpset bool
}

// decodeModel decodes the whole file, and explains what is wrong with one that is no model.
func (d *decoder) decodeModel(model *pb.Model) error {
	size := d.file.Size()
	if size == 0 {
		return errors.New("the file is empty, not an ONNX model")
	}
	head := bytes.Clone(d.peek(0, min(64, size)))
	d.decodeMessage(field{body: span{end: size}}, model.ProtoReflect())

	malformed, isMalformed := errors.AsType[*malformedError](d.err)
	switch {
	case d.err != nil && !isMalformed:
		return d.err
	case model.GetIrVersion() <= 0:
		return notONNX(head)
	case isMalformed && malformed.needs > 0:
		return fmt.Errorf("the ONNX file is cut short, with %d bytes of at least %d: copy or download it again", size, malformed.needs)
	case isMalformed:
		return d.err
	case model.Graph == nil, !d.hasOpset:
		return errors.New("the file lacks a graph or an opset: it is cut short, or not an ONNX model")
	}
	return nil
}

// decodeMessage merges the message at a place in the file into another, as protobuf does with one that comes twice.
func (d *decoder) decodeMessage(place field, message protoreflect.Message) {
	var (
		base        = len(d.pending)
		bulk        []span
		packedLists int
		number      protowire.Number
		descriptor  protoreflect.FieldDescriptor
		treatment   treatment
	)
	for f := range d.fields(place) {
		if f.number != number { // a list that is not packed may repeat its number millions of times
			number = f.number
			descriptor = message.Descriptor().Fields().ByNumber(number)
			treatment = d.treatmentOf(descriptor)
		}
		if treatment == ignoreField {
			continue
		}
		if descriptor != nil && isPacked(descriptor, f.typ) {
			packedLists++
			if packedLists > maxPackedLists || message.Has(descriptor) {
				d.fail(&malformedError{offset: f.whole.start})
			}
		}
		switch {
		case descriptor != nil && !fitsWireType(descriptor, f.typ):
			d.fail(&malformedError{offset: f.body.start})
		case treatment == deferBulk:
			bulk = appendSpan(bulk, f.whole)
		case treatment == deferRawData:
			d.decodeRawData(f, message.Interface().(*pb.Tensor))
		case descriptor.Message() != nil:
			d.decodeChild(f, message, descriptor)
		default:
			d.pushScalar(f)
		}
	}
	d.pushBulk(bulk, message.Interface())

	// This is done after a fault too, since the version tells a damaged model from a file of another kind.
	if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(d.pending[base:], message.Interface()); err != nil {
		d.fail(&malformedError{offset: place.body.start})
	}
	d.pending = d.pending[:base]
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
	var (
		list  protoreflect.List
		child protoreflect.Value
	)
	if descriptor.IsList() {
		list = parent.Mutable(descriptor).List()
		child = list.NewElement()
	} else {
		child = parent.Mutable(descriptor)
	}
	d.decodeMessage(f, child.Message())
	if d.err != nil {
		return
	}

	keep := true
	switch decoded := child.Message().Interface().(type) {
	case *pb.OperatorSet:
		d.hasOpset = true
	case *pb.Dimension:
		keep = list.Len() <= maxRank // one too many is enough for checkValueInfo
	case *pb.ValueInfo:
		d.checkValueInfo(decoded, f)
	}
	if d.observe != nil && !d.observe(parent.Interface(), descriptor.Name(), child.Message().Interface()) {
		keep = false
	}
	if keep && list != nil {
		list.Append(child)
	}
}

func (d *decoder) checkValueInfo(info *pb.ValueInfo, f field) {
	if len(info.GetType().GetTensorType().GetShape().GetDim()) > maxRank {
		d.fail(fmt.Errorf("the ONNX file's tensor %q has more axes than the limit of %d", info.GetName(), maxRank))
	}
	if info.GetName() == "" {
		d.fail(&malformedError{offset: f.body.start})
	}
}

// pushScalar adds a number, a name or a short list to the pending fields.
func (d *decoder) pushScalar(f field) {
	if f.typ != protowire.BytesType {
		d.pending = append(d.pending, d.peek(f.whole.start, f.whole.size())...)
		return
	}
	if f.body.size() > windowSize {
		d.fail(fmt.Errorf("the ONNX file has a name of %d bytes, past the limit of %d", f.body.size(), windowSize))
	}
	body := d.peek(f.body.start, f.body.size())
	d.pending = protowire.AppendBytes(protowire.AppendTag(d.pending, f.number, f.typ), body)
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
func (d *decoder) pushBulk(bulk []span, message proto.Message) {
	var size int64
	for _, bytes := range bulk {
		size += bytes.size()
	}
	for _, bytes := range bulk {
		if size > maxInline || len(d.graph.skipped[message]) > 0 {
			d.graph.skipped[message] = append(d.graph.skipped[message], d.blobOf(bytes))
		} else {
			d.pending = append(d.pending, d.peek(bytes.start, bytes.size())...)
		}
	}
}

// notONNX names the files that are most often taken for a model, by their first bytes.
func notONNX(head []byte) error {
	hasAt := func(offset int, magic string) bool {
		return bytes.HasPrefix(head[min(offset, len(head)):], []byte(magic))
	}
	switch {
	case hasAt(0, "version https://git-lfs"):
		return errors.New("the file is a Git LFS pointer, not an ONNX model: run git lfs pull")
	case hasAt(0, "PK\x03\x04"):
		return errors.New("the file is a zip archive, as PyTorch and Keras save, not an ONNX model: export it to ONNX")
	case hasAt(8, `{"`):
		return errors.New("the file holds safetensors, not an ONNX model: use the kind transformer")
	case hasAt(4, "ORTM"):
		return errors.New("the file is in the ORT format, not an ONNX model: use the .onnx file that it was made from")
	case bytes.HasPrefix(bytes.TrimSpace(head), []byte("<")):
		return errors.New("the file is a web page, not an ONNX model: download the raw file")
	}
	return errors.New("the file is not an ONNX model")
}
