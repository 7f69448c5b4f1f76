package document

import (
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tutti-gateway/tutti/internal/suggest"
)

// Decode fills a tagged struct from a mapping, and reports each key that the struct lacks. A field may also be a
// *Node, to be read later. Messages start with where. The result is false if some field lacks a usable value.
func (r *Reader) Decode(n *Node, where string, target any) bool {
	return r.decodeFields(n, where, Fields(target))
}

// DecodeBeside is Decode for a mapping from which other keys have been taken. Those keys are still suggested for a
// misspelt one.
func (r *Reader) DecodeBeside(n *Node, where string, target any, others []Field) bool {
	fields := Fields(target)
	for _, other := range others {
		fields = append(fields, Field{Key: other.Key})
	}
	return r.decodeFields(n, where, fields)
}

func (r *Reader) decodeFields(n *Node, where string, fields []Field) bool {
	if !r.Expect(n, where, Mapping) {
		return false
	}
	var keys []string
	for _, field := range fields {
		keys = append(keys, field.Key)
	}

	ok := true
	for _, item := range n.Items {
		i := slices.Index(keys, item.Key)
		if i < 0 {
			r.faultf(item.Line, "%s%s", where, suggest.Unknown("key", item.Key, keys))
			continue
		}
		keepsDefault := item.Kind == Null && !fields[i].Required && !item.Broken
		if !keepsDefault && !r.decode(item, where+item.Key+": ", fields[i], fields[i].Value) {
			ok = false
		}
	}

	for _, field := range fields {
		if field.Required && n.Get(field.Key) == nil {
			r.faultf(n.Line, "%skey %q is missing", where, field.Key)
			ok = false
		}
	}
	return ok
}

// Expect returns whether a value is of the given kind, and reports a fault if it is not.
func (r *Reader) Expect(n *Node, where string, kind Kind) bool {
	if n.Kind != kind && !n.Broken {
		r.faultf(n.Line, "%sexpected %s, but got %s", where, kind, n.Kind)
	}
	return n.Kind == kind
}

// DecodeValue fills one untagged value. A target with an Unwrap method stands for the one that it returns.
func (r *Reader) DecodeValue(n *Node, where string, target any) bool {
	target = unwrap(target)
	return r.decode(n, where, Field{}, reflect.ValueOf(target).Elem())
}

func (r *Reader) decode(n *Node, where string, field Field, value reflect.Value) bool {
	switch t := value.Type(); {
	case t == reflect.TypeFor[*Node]():
		value.Set(reflect.ValueOf(n))
	case n.Broken:
		return false
	case t == reflect.TypeFor[json.RawMessage]():
		value.SetBytes(n.JSON())
	case t.Kind() == reflect.Pointer:
		value.Set(reflect.New(t.Elem()))
		return r.decode(n, where, field, value.Elem())
	case t.Kind() == reflect.Struct:
		return r.decodeFields(n, where, fieldsOf(value))
	case t.Kind() == reflect.Slice:
		return r.decodeItems(n, where, field, value)
	default:
		return r.decodeScalar(n, where, field, value)
	}
	return true
}

// decodeItems fills a slice from a list, or a dag.Map from a mapping. A single value counts as a list of one.
func (r *Reader) decodeItems(n *Node, where string, field Field, value reflect.Value) bool {
	items := n.Items
	isMap := IsMap(value.Type())
	if isMap && !r.Expect(n, where, Mapping) {
		return false
	}
	if !isMap && n.Kind != List {
		items = []*Node{n}
	}
	value.Set(reflect.MakeSlice(value.Type(), len(items), len(items)))

	ok := true
	for i, item := range items {
		target := value.Index(i)
		itemWhere := where
		if isMap {
			target.Field(0).SetString(item.Key)
			target = target.Field(1)
			itemWhere += item.Key + ": "
		}
		if !r.decode(item, itemWhere, field, target) {
			ok = false
		}
	}
	return ok
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func (r *Reader) decodeScalar(n *Node, where string, field Field, value reflect.Value) bool {
	expected := Expected(value.Type())
	ok := setScalar(value, n.Text)
	switch {
	case n.Kind == Null || n.Kind == List || n.Kind == Mapping:
		r.faultf(n.Line, "%sexpected %s, but got %s", where, expected, n.Kind)
	case !ok:
		r.faultf(n.Line, "%sexpected %s, but got %q", where, expected, n.Text)
	case field.Enum != nil && !slices.Contains(field.Enum, n.Text):
		r.faultf(n.Line, "%s%s", where, suggest.Unknown("value", n.Text, field.Enum))
	case field.Min != "" && asFloat(n.Text) < asFloat(field.Min):
		r.faultf(n.Line, "%s%s is less than the least allowed, %s", where, n.Text, field.Min)
	case field.Max != "" && asFloat(n.Text) > asFloat(field.Max):
		r.faultf(n.Line, "%s%s is more than the most allowed, %s", where, n.Text, field.Max)
	default:
		return true
	}
	return false
}

// setScalar parses text into value, and reports whether it could. The kind of the node plays no part, so that "${PORT}"
// can be a number, and the label no or 1.10 stays as typed.
func setScalar(value reflect.Value, text string) bool {
	switch {
	case value.Type() == reflect.TypeFor[time.Duration]():
		duration, err := time.ParseDuration(text)
		value.SetInt(int64(duration))
		return err == nil && duration > 0
	case value.CanInt():
		n, err := strconv.ParseInt(text, 10, value.Type().Bits())
		value.SetInt(n)
		return err == nil
	case value.CanUint():
		n, err := strconv.ParseUint(text, 10, value.Type().Bits())
		value.SetUint(n)
		return err == nil
	case value.CanFloat():
		f, err := strconv.ParseFloat(text, 64)
		value.SetFloat(f)
		return err == nil && !math.IsNaN(f)
	case value.Kind() == reflect.Bool:
		b, known := booleans[strings.ToLower(text)]
		value.SetBool(b)
		return known
	default:
		value.SetString(text)
		return true
	}
}

func asFloat(text string) float64 {
	f, _ := strconv.ParseFloat(text, 64) // setScalar has accepted the text, or it comes from a tag
	return f
}
