package record

import (
	"errors"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tutti-gateway/tutti/internal/codec/protosize"
	"github.com/tutti-gateway/tutti/internal/codec/record/internal/recordpb"
)

// maxProtoDepth is maxDepth in nested messages. A record in a record takes three: Entry, Value and Record.
// The exact limit is applied after parsing.
const maxProtoDepth = 3 * (maxDepth + 1)

var (
	recordSchema = new(recordpb.Record).ProtoReflect().Descriptor()
	entryKey     = new(recordpb.Entry).ProtoReflect().Descriptor().Fields().ByName("key")
)

// checkProtoSize applies the limits on depth and values to an encoded record, before parsing allocates for them.
func checkProtoSize(data []byte) error {
	var counter protoCounter
	err := protosize.Walk(data, recordSchema, counter.count)
	if errors.Is(err, protosize.ErrMalformed) {
		err = errNotProto
	}
	if err != nil && counter.outerKey != nil {
		return inKey(string(counter.outerKey), err)
	}
	return err
}

// protoCounter counts the items of repeated fields, which is where a parsed message grows.
type protoCounter struct {
	values   int
	chunks   int    // of arrays and images, which usually have one each
	outerKey []byte // of the outermost entry that is being walked
}

func (c *protoCounter) count(field protosize.Field) error {
	if field.Depth == 0 {
		c.outerKey = nil
	} else if field.Depth == 1 && field.Descriptor == entryKey {
		c.outerKey = field.Content
	}
	if field.Depth > maxProtoDepth {
		return errDeep
	}
	if !field.Delimited || !field.Descriptor.IsList() {
		return nil
	}

	// Numbers are not counted: as in JSON, only the size of the body bounds them.
	switch field.Descriptor.Kind() {
	case protoreflect.MessageKind, protoreflect.StringKind:
		c.values++
	case protoreflect.BytesKind:
		c.chunks++
	}
	if max(c.values, c.chunks) > maxValues {
		return errValues
	}
	return nil
}
