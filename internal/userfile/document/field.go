package document

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"
)

// Field is one key of a tagged struct. dag.Kind describes the tags.
type Field struct {
	Key, Doc string
	Required bool
	Enum     []string
	Min, Max string
	// Value is the struct's field, which holds the default until it is decoded.
	Value reflect.Value
}

// Fields returns the keys of the struct that target points to, with those of embedded structs in their place.
// A target with an Unwrap method stands for the one that it returns.
func Fields(target any) []Field { return fieldsOf(reflect.ValueOf(unwrap(target)).Elem()) }

func unwrap(target any) any {
	if wrapper, ok := target.(interface{ Unwrap() any }); ok {
		return wrapper.Unwrap()
	}
	return target
}

func fieldsOf(value reflect.Value) (fields []Field) {
	for _, field := range reflect.VisibleFields(value.Type()) {
		key, option, _ := strings.Cut(field.Tag.Get("key"), ",")
		if key == "" {
			continue
		}
		f := Field{
			Key:      key,
			Doc:      field.Tag.Get("doc"),
			Required: option == "required",
			Min:      field.Tag.Get("min"),
			Max:      field.Tag.Get("max"),
			Value:    value.FieldByIndex(field.Index),
		}
		if enum := field.Tag.Get("enum"); enum != "" {
			f.Enum = strings.Split(enum, ",")
		}
		fields = append(fields, f)
	}
	return fields
}

// IsMap reports whether a type is a dag.Map, which keeps a mapping's order.
func IsMap(t reflect.Type) bool {
	if t.Kind() != reflect.Slice || t.Elem().Kind() != reflect.Struct || t.Elem().NumField() != 2 {
		return false
	}
	key := t.Elem().Field(0)
	value := t.Elem().Field(1)
	return key.Name == "Key" && value.Name == "Value" && key.Tag == ""
}

// Expected says in words what a field of some type takes.
func Expected(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[json.RawMessage]():
		return "a value"
	case t == reflect.TypeFor[time.Duration]():
		return "a duration such as 100ms or 2s"
	case t.Kind() == reflect.Pointer:
		return Expected(t.Elem())
	case t.Kind() == reflect.Struct || IsMap(t):
		return "a mapping"
	case t.Kind() == reflect.Slice:
		return "a list"
	case zero.CanInt():
		return "a whole number"
	case zero.CanUint():
		return "a whole number from 0"
	case zero.CanFloat():
		return "a number"
	case t.Kind() == reflect.Bool:
		return "true or false"
	default:
		return "a string"
	}
}
