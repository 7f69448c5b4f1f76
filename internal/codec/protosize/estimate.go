package protosize

import (
	"errors"
	"math"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// The bytes that one parsed value is taken to need.
const (
	messageSize = 192
	stringSize  = 24
	numberSize  = 8
)

var errPastLimit = errors.New("past the limit")

// Estimate returns about how much memory a message takes when parsed, not counting the content of its strings and
// bytes. It stops counting once the sum is past the limit, and where the message is broken, since parsing stops there too.
// Numbers that are split into very many packed runs count as past any limit.
func Estimate(data []byte, schema protoreflect.MessageDescriptor, limit int) int {
	size := 0
	add := func(field Field) error {
		size += parsedSize(field)
		if size > limit {
			return errPastLimit
		}
		return nil
	}
	// The walk is not strict, because it must go on wherever generated code would.
	err := walker{visit: add, runs: new(0)}.message(data, schema, 0)
	if errors.Is(err, errTooManyRuns) {
		return math.MaxInt
	}
	return size
}

func parsedSize(field Field) int {
	if !field.Delimited {
		return numberSize
	}
	switch field.Descriptor.Kind() {
	case protoreflect.MessageKind:
		return messageSize
	case protoreflect.StringKind, protoreflect.BytesKind:
		return stringSize
	case protoreflect.FloatKind, protoreflect.DoubleKind, protoreflect.BoolKind:
		return len(field.Content)
	case protoreflect.Int32Kind, protoreflect.Uint32Kind:
		return 4 * countVarints(field.Content)
	default:
		return numberSize * countVarints(field.Content)
	}
}

func countVarints(packed []byte) int {
	count := 0
	for _, b := range packed {
		if b < 0x80 {
			count++
		}
	}
	return count
}
