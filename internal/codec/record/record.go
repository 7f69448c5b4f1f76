// Package record is the Data record of Konduit Serving: an ordered map from names to typed values, with its JSON and
// protobuf forms, and the tensor as which it goes from step to step.
//
// A value is a string, bool, int64, float64, Bytes, tensor.Tensor (an array), Image, Box, Point, List or Record.
// All are immutable, and share memory freely.
//
// Start with record.go and value.go. Each form has a file that reads it and one that writes it, and limits.go has
// what every reader enforces.
package record

import (
	"fmt"
	"slices"
)

// Record is an ordered map. The zero Record is empty. Methods that seem to change one return another.
type Record struct {
	fields []Field
	meta   []Field
}

// Field is one key of a record.
type Field struct {
	Key   string
	Value any
}

// New returns a record of the given fields.
func New(fields ...Field) Record { return Record{}.WithFields(fields...) }

// Of returns a record of one field.
func Of(key string, value any) Record { return New(Field{key, value}) }

// Len returns the number of keys.
func (r Record) Len() int { return len(r.fields) }

// Fields returns the fields in order. The caller must not write to them.
func (r Record) Fields() []Field { return slices.Clip(r.fields) }

// Keys returns the keys in order.
func (r Record) Keys() []string {
	keys := make([]string, len(r.fields))
	for i, field := range r.fields {
		keys[i] = field.Key
	}
	return keys
}

// Value returns what a key holds, or nil.
func (r Record) Value(key string) any {
	for _, field := range r.fields {
		if field.Key == key {
			return field.Value
		}
	}
	return nil
}

// With sets a key, as WithFields does.
func (r Record) With(key string, value any) Record { return r.WithFields(Field{key, value}) }

// WithFields sets keys. A key that exists keeps its place, and a new one goes last.
// WithFields panics on a value of no Type.
func (r Record) WithFields(fields ...Field) Record {
	merged := make([]Field, 0, len(r.fields)+len(fields))
	places := make(map[string]int, cap(merged))
	for _, field := range slices.Concat(r.fields, fields) {
		if TypeOf(field.Value) == 0 {
			panic(fmt.Sprintf("record: a value of type %T", field.Value))
		}
		if place, ok := places[field.Key]; ok {
			merged[place] = field
			continue
		}
		places[field.Key] = len(merged)
		merged = append(merged, field)
	}
	return Record{fields: merged, meta: r.meta}
}

// Without drops keys, and keeps the metadata.
func (r Record) Without(keys ...string) Record {
	dropped := make(map[string]bool, len(keys))
	for _, key := range keys {
		dropped[key] = true
	}
	r.fields = slices.DeleteFunc(slices.Clone(r.fields), func(field Field) bool { return dropped[field.Key] })
	return r
}

// Metadata returns the side record, which is empty if there is none.
func (r Record) Metadata() Record { return Record{fields: r.meta} }

// WithMetadata replaces the side record. Any metadata of meta itself is dropped.
func (r Record) WithMetadata(meta Record) Record { return Record{fields: r.fields, meta: meta.fields} }
