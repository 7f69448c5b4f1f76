// Package protosize measures an encoded protobuf message before generated code parses it.
//
// Parsing allocates a struct for each nested message, and an empty one takes two bytes on the wire, so a few megabytes
// from a stranger can cost gigabytes. Estimate gives the cost in bytes, and Walk lets a caller apply limits of its own,
// or take the few fields that it wants. Neither allocates for the fields that it passes.
package protosize

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// ErrMalformed is Walk's error for bytes that are not the expected message.
var ErrMalformed = errors.New("the message is no valid protobuf")

// maxPackedRuns bounds the runs of packed numbers in a message and the singular messages within it. A writer makes one
// run for each field. Generated code copies a field's earlier numbers for each further run, which takes quadratic time.
const maxPackedRuns = 16

var errTooManyRuns = fmt.Errorf("%w: its numbers are split into too many runs", ErrMalformed)

// Field is one occurrence of a field on the wire.
type Field struct {
	Descriptor protoreflect.FieldDescriptor
	// Depth is 0 for a field of the outermost message, 1 for a field of a message in that one, and so on.
	Depth int
	// Delimited says that the value has a length: it is a message, a string, bytes or packed numbers.
	Delimited bool
	// Content is the value's bytes without their length, within the data that is being walked.
	// A number by itself is thus spelt as a packed run of one is.
	Content []byte
}

// Walk calls visit for each field that the schema declares, in wire order, a nested message before its own fields.
// It stops at visit's first error, and returns that error.
//
// Walk is stricter than generated code, which skips a field of the wrong wire type as if it were unknown. Such a field
// is ErrMalformed, and so are a group and numbers that are split into very many packed runs.
func Walk(data []byte, schema protoreflect.MessageDescriptor, visit func(Field) error) error {
	return walker{visit: visit, strict: true, runs: new(0)}.message(data, schema, 0)
}

type walker struct {
	visit  func(Field) error
	strict bool
	runs   *int // of packed numbers, in the nearest message that is an item of a repeated field, or else the outermost
}

func (w walker) message(data []byte, schema protoreflect.MessageDescriptor, depth int) error {
	if depth > protowire.DefaultRecursionLimit {
		return ErrMalformed
	}

	declared := schema.Fields()
	for len(data) > 0 {
		number, wireType, tagSize := protowire.ConsumeTag(data)
		if tagSize < 0 || (w.strict && wireType == protowire.StartGroupType) {
			return ErrMalformed
		}
		data = data[tagSize:]

		content, size := consumeValue(data, number, wireType)
		if size < 0 {
			return ErrMalformed
		}
		data = data[size:]

		if descriptor := declared.ByNumber(number); descriptor != nil {
			if err := w.field(descriptor, wireType, content, depth); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w walker) field(descriptor protoreflect.FieldDescriptor, wireType protowire.Type, content []byte, depth int) error {
	kind := descriptor.Kind()
	delimited := wireType == protowire.BytesType
	if wireType != wireTypeOf(kind) {
		packed := delimited && descriptor.IsList()
		if packed {
			*w.runs++
		} else if w.strict {
			return ErrMalformed
		}
		if *w.runs > maxPackedRuns {
			return errTooManyRuns
		}
	}

	if err := w.visit(Field{Descriptor: descriptor, Depth: depth, Delimited: delimited, Content: content}); err != nil {
		return err
	}
	if kind != protoreflect.MessageKind || !delimited {
		return nil
	}
	if descriptor.Cardinality() != protoreflect.Repeated {
		// A singular message that occurs again is merged into the same struct, so its runs add up.
		return w.message(content, descriptor.Message(), depth+1)
	}
	outerRuns := *w.runs
	*w.runs = 0
	err := w.message(content, descriptor.Message(), depth+1)
	*w.runs = outerRuns
	return err
}

// consumeValue returns a value's content, and its size on the wire, which is negative if the value is broken.
func consumeValue(data []byte, number protowire.Number, wireType protowire.Type) (content []byte, size int) {
	if wireType == protowire.BytesType {
		return protowire.ConsumeBytes(data)
	}
	size = protowire.ConsumeFieldValue(number, wireType, data)
	return data[:max(size, 0)], size
}

func wireTypeOf(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.MessageKind, protoreflect.StringKind, protoreflect.BytesKind:
		return protowire.BytesType
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return protowire.Fixed32Type
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return protowire.Fixed64Type
	default:
		return protowire.VarintType
	}
}
