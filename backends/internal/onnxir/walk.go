package onnxir

import (
	"iter"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// walk iterates over a message and all the messages within it, at any depth.
func walk(message proto.Message) iter.Seq[proto.Message] {
	return func(yield func(proto.Message) bool) { visit(message.ProtoReflect(), yield) }
}

// visit reports whether the walk goes on.
func visit(message protoreflect.Message, yield func(proto.Message) bool) bool {
	if !yield(message.Interface()) {
		return false
	}
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		for child := range children(message, fields.Get(i)) {
			if !visit(child, yield) {
				return false
			}
		}
	}
	return true
}

// children iterates over the messages in one field, be it repeated or not. A field of another type has none.
func children(message protoreflect.Message, field protoreflect.FieldDescriptor) iter.Seq[protoreflect.Message] {
	return func(yield func(protoreflect.Message) bool) {
		if field.Message() == nil || !message.Has(field) {
			return
		}
		if !field.IsList() {
			yield(message.Get(field).Message())
			return
		}
		list := message.Get(field).List()
		for i := range list.Len() {
			if !yield(list.Get(i).Message()) {
				return
			}
		}
	}
}
