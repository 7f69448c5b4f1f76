package tensorjson

import (
	"bytes"
	"errors"
	"iter"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/tensor"
)

// Every function in this file takes one JSON value that is known to be valid, as a jsontext.Decoder returns it.

// Items yields the items of a list.
func Items(list jsontext.Value) iter.Seq[jsontext.Value] {
	return func(yield func(jsontext.Value) bool) {
		start := bytes.IndexByte(list, '[') + 1
		depth := 0
		for i := start; i < len(list); i++ {
			switch c := list[i]; {
			case c == '"':
				i = endOfString(list, i)
			case c == '[', c == '{':
				depth++
			case depth > 0: // inside an item
				if c == ']' || c == '}' {
					depth--
				}
			case c == ',', c == ']':
				if item := bytes.TrimSpace(list[start:i]); len(item) > 0 && !yield(item) {
					return
				}
				start = i + 1
			}
		}
	}
}

// firstItem returns the first item of a list, or nil if the list is empty.
func firstItem(list jsontext.Value) jsontext.Value {
	for item := range Items(list) {
		return item
	}
	return nil
}

// Depth returns how deeply the lists of a value nest.
func Depth(value jsontext.Value) int {
	if value.Kind() != '[' {
		return 0
	}
	depth := 0
	deepest := 0
	for i := 0; i < len(value); i++ {
		switch value[i] {
		case '"':
			i = endOfString(value, i)
		case '[':
			depth++
			deepest = max(deepest, depth)
		case ']':
			depth--
		}
	}
	return deepest
}

// endOfString returns the index of the quote that closes the one at start.
func endOfString(value []byte, start int) int {
	for i := start; ; {
		next := bytes.IndexByte(value[i+1:], '"')
		if next < 0 {
			return len(value)
		}
		i += 1 + next
		escapes := 0
		for value[i-1-escapes] == '\\' {
			escapes++
		}
		if escapes%2 == 0 {
			return i
		}
	}
}

// Describe names the kind of a value for a message, without its content.
func Describe(value jsontext.Value) string {
	switch value.Kind() {
	case '"':
		return "a string"
	case '[':
		return "a list"
	case '{':
		return "an object"
	case 'n':
		return "null"
	case 't', 'f':
		return "a boolean"
	default:
		return "a number"
	}
}

// Guess returns the type of a literal from its first element: string, bool, bytes, fp32 if any number has a
// fraction or an exponent, and otherwise int64.
func Guess(value jsontext.Value) (tensor.Type, error) {
	first := value
	for first.Kind() == '[' {
		first = firstItem(first)
	}
	switch first.Kind() {
	case '"':
		return tensor.AnyShape(tensor.String), nil
	case '{':
		return tensor.AnyShape(tensor.Bytes), nil
	case 't', 'f':
		return tensor.AnyShape(tensor.Bool), nil
	case '0':
		if bytes.ContainsAny(value, ".eE") {
			return tensor.AnyShape(tensor.FP32), nil
		}
		return tensor.AnyShape(tensor.Int64), nil
	default:
		return tensor.Type{}, errors.New("null and empty lists do not show their type")
	}
}
