package konduitfile

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

// foldCase returns the same text for a key in camelCase and in snake_case, which Konduit's files mix.
func foldCase(key string) string { return strings.ToLower(strings.ReplaceAll(key, "_", "")) }

// lookup returns the value of a key in either spelling, or nil.
func lookup(mapping *document.Node, key string) *document.Node {
	for _, item := range mapping.Items {
		if mapping.Kind == document.Mapping && foldCase(item.Key) == foldCase(key) {
			return item
		}
	}
	return nil
}

// removeKey removes a key from a mapping, and returns its value or nil.
func removeKey(mapping *document.Node, key string) *document.Node {
	n := lookup(mapping, key)
	mapping.Items = slices.DeleteFunc(mapping.Items, func(item *document.Node) bool { return item == n })
	return n
}

// decode fills a tagged struct from a mapping, whose keys are left in the struct's spelling.
func (r *reader) decode(n *document.Node, where string, target any) bool {
	r.respellFields(n, where, document.Fields(target))
	return r.Decode(n, where, target)
}

// respellFields gives a mapping's keys the spelling of the fields. It drops an unknown key as Konduit does, but with
// a warning.
func (r *reader) respellFields(n *document.Node, where string, fields []document.Field) {
	if n.Kind != document.Mapping {
		return
	}
	seen := map[string]int{}
	n.Items = slices.DeleteFunc(n.Items, func(item *document.Node) bool {
		at := slices.IndexFunc(fields, func(field document.Field) bool { return foldCase(field.Key) == foldCase(item.Key) })
		if at < 0 {
			hint := suggest.Hint(item.Key, keysSpelledLike(item.Key, fields))
			r.warnf(item, "%skey %.80q is unknown, and is left out: %s", where, item.Key, hint)
			return true
		}
		field := fields[at]
		if first, repeated := seen[field.Key]; repeated {
			r.faultf(item, "%skey %q is given twice, first on line %d", where, item.Key, first)
			return true
		}
		seen[field.Key] = item.Line
		item.Key = field.Key
		r.respell(item, where+item.Key+": ", field.Value.Type())
		return false
	})
}

// respell applies respellFields to each struct within a value of the type t. It leaves alone the keys of a user's own
// mappings.
func (r *reader) respell(n *document.Node, where string, t reflect.Type) {
	if t == reflect.TypeFor[*document.Node]() { // the value is decoded later
		return
	}
	switch {
	case t.Kind() == reflect.Struct:
		r.respellFields(n, where, document.Fields(reflect.New(t).Interface()))
	case document.IsMap(t):
		for _, item := range n.Items {
			r.respell(item, where+item.Key+": ", t.Elem().Field(1).Type)
		}
	case t.Kind() == reflect.Slice && n.Kind == document.List:
		for _, item := range n.Items {
			r.respell(item, where, t.Elem())
		}
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Pointer:
		r.respell(n, where, t.Elem())
	}
}

// keysSpelledLike returns the fields' keys, in snake_case if the given key is.
func keysSpelledLike(key string, fields []document.Field) (keys []string) {
	for _, field := range fields {
		if strings.Contains(key, "_") {
			field.Key = snakeCase(field.Key)
		}
		keys = append(keys, field.Key)
	}
	return keys
}

// snakeCase spells a key as Jackson does, for which a run of capitals starts one word: imageToNDArray is image_to_ndarray.
func snakeCase(key string) string {
	return strings.ToLower(wordStart.ReplaceAllString(key, "${1}_$2"))
}

var wordStart = regexp.MustCompile(`([^A-Z_])([A-Z])`)

// nearest follows a path of keys as far as it leads, for the line of a fault.
func nearest(n *document.Node, path ...string) *document.Node {
	for _, key := range path {
		if inner := lookup(n, key); inner != nil {
			n = inner
		}
	}
	return n
}
