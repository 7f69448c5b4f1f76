package tensorjson

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/tensor"
)

// Every function in this file takes one JSON value that is known to be valid, as a jsontext.Decoder returns it.

// Parse reads a tensor of the given type. Null is an absent tensor.
func Parse(value jsontext.Value, want tensor.Type) (tensor.Tensor, error) {
	return parse(value, want, false)
}

// ParseLiteral is Parse for a value in a config, where quotes say little: 1.10 may be a string, and "${N}" a number.
func ParseLiteral(value jsontext.Value, want tensor.Type) (tensor.Tensor, error) {
	return parse(value, want, true)
}

func parse(value jsontext.Value, want tensor.Type, literal bool) (tensor.Tensor, error) {
	if value.Kind() == 'n' {
		return tensor.Tensor{}, nil
	}
	if want.AnyRank {
		want = tensor.TypeOf(want.DType, slices.Repeat([]int{tensor.Variable}, min(Depth(value), tensor.MaxRank))...)
	}
	if want.DType == tensor.String && want.Rank() == 0 && value.Kind() == '"' { // the usual input
		text, err := unquote(bytes.TrimSpace(value))
		return tensor.Scalar(text), err
	}
	p := parser{want: want, shape: slices.Clone(want.Shape), elements: elements{dtype: want.DType, literal: literal}}
	if err := p.read(bytes.TrimSpace(value), 0); err != nil {
		return tensor.Tensor{}, fmt.Errorf("expected %s, but %w", want, err)
	}
	for axis, size := range p.shape {
		p.shape[axis] = max(size, 0) // an empty list says nothing of the axes inside it
	}
	flat, err := p.elements.tensor()
	if err != nil {
		return tensor.Tensor{}, fmt.Errorf("expected %s, but %w", want, err)
	}
	return flat.Reshape(p.shape...)
}

type parser struct {
	want     tensor.Type
	shape    []int
	elements elements
}

func (p *parser) read(value jsontext.Value, axis int) error {
	if axis == len(p.shape) {
		return p.elements.add(value)
	}
	if value.Kind() != '[' {
		return fmt.Errorf("got %s where a list belongs", Describe(value))
	}
	count := 0
	for item := range Items(value) {
		if err := p.read(item, axis+1); err != nil {
			return err
		}
		count++
	}
	switch size := p.shape[axis]; {
	case size == tensor.Variable:
		p.shape[axis] = count
	case size != count && p.want.Shape[axis] == tensor.Variable:
		return fmt.Errorf("got lists of both %d and %d on axis %d", size, count, axis)
	case size != count:
		return fmt.Errorf("got a list of %d on axis %d", count, axis)
	}
	return nil
}

// Items yields the items of a list.
func Items(list jsontext.Value) iter.Seq[jsontext.Value] {
	return func(yield func(jsontext.Value) bool) {
		start := bytes.IndexByte(list, '[') + 1
		depth := 0
		for i := start; i < len(list); i++ {
			switch c := list[i]; {
			case c == '"':
				i = endOfString(list, i)
			case c == '[' || c == '{':
				depth++
			case depth > 0 && (c == ']' || c == '}'):
				depth--
			case depth == 0 && (c == ',' || c == ']'):
				if item := bytes.TrimSpace(list[start:i]); len(item) > 0 && !yield(item) {
					return
				}
				start = i + 1
			}
		}
	}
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
		list := first
		first = nil
		for first = range Items(list) {
			break
		}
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
