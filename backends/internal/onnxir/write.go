package onnxir

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
)

// ErrTooLarge means that the weights do not fit one protobuf message.
var ErrTooLarge = errors.New("an ONNX model in memory holds at most 2 GiB")

// Encode returns the model's file, in one allocation of its exact size.
func (g *Graph) Encode() ([]byte, error) {
	encoded, err := g.encodeMessage(g.Proto().ProtoReflect())
	if err != nil {
		return nil, err
	}
	if encoded.size > math.MaxInt32 {
		return nil, fmt.Errorf("%w, and this one takes %.1f GiB", ErrTooLarge, float64(encoded.size)/(1<<30))
	}
	out := bytes.NewBuffer(make([]byte, 0, encoded.size))
	for _, part := range encoded.parts {
		if err := part.write(out); err != nil {
			return nil, err
		}
	}
	return out.Bytes(), nil
}

// An encoding is a message as the blobs that make it up, so its size is known before any weight is read.
type encoding struct {
	parts []blob
	size  int
}

func (e *encoding) add(parts ...blob) {
	for _, part := range parts {
		e.parts = append(e.parts, part)
		e.size += part.size
	}
}

func (e *encoding) addBytes(data []byte) {
	e.add(blob{size: len(data), write: func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}})
}

// addHead adds the tag and the length of a field whose bytes are to follow.
func (e *encoding) addHead(number protowire.Number, length int) {
	e.addBytes(protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.BytesType), uint64(length)))
}

// encodeMessage leaves a message to the protobuf library, unless there are blobs within it. Such a message is encoded
// field by field.
func (g *Graph) encodeMessage(message protoreflect.Message) (e encoding, err error) {
	if g.IsInline(message.Interface()) {
		data, err := proto.Marshal(message.Interface())
		e.addBytes(data)
		return e, err
	}

	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		if err := g.encodeField(&e, message, fields.Get(i)); err != nil {
			return e, err
		}
	}
	e.addBytes(message.GetUnknown())
	e.add(g.skipped[message.Interface()]...)
	if tensor, ok := message.Interface().(*pb.Tensor); ok && g.hasBlob(tensor) {
		data := g.dataOf(tensor)
		e.addHead(rawDataField.Number(), data.size)
		e.add(data)
	}
	return e, nil
}

func (g *Graph) encodeField(e *encoding, message protoreflect.Message, field protoreflect.FieldDescriptor) error {
	if field.Message() == nil && message.Has(field) {
		alone := message.New()
		alone.Set(field, message.Get(field))
		data, err := proto.Marshal(alone.Interface())
		e.addBytes(data)
		return err
	}
	for child := range children(message, field) {
		inner, err := g.encodeMessage(child)
		if err != nil {
			return err
		}
		e.addHead(field.Number(), inner.size)
		e.add(inner.parts...)
	}
	return nil
}

// dataOf returns a tensor's blob, with a check that it comes at the size that it promised.
func (g *Graph) dataOf(tensor *pb.Tensor) blob {
	data := g.rawData[tensor]
	write := func(w io.Writer) error {
		counted := &countingWriter{Writer: w}
		if err := data.write(counted); err != nil {
			return err
		}
		if counted.bytes != data.size {
			return fmt.Errorf("a weight of shape %v came as %d bytes, expected %d", tensor.Dims, counted.bytes, data.size)
		}
		return nil
	}
	return blob{size: data.size, write: write}
}

type countingWriter struct {
	io.Writer
	bytes int
}

func (c *countingWriter) Write(p []byte) (int, error) {
	c.bytes += len(p)
	return c.Writer.Write(p)
}
