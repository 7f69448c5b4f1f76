package compat

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// TensorFlow Serving's JSON differs from that of package tensorjson. NaN and the infinities are bare words, whole
// floats end in .0, and any text may be a string or {"b64": "..."}.

var words = []string{"NaN", "Infinity", "-Infinity"}

// outsideStrings yields the bytes of a JSON text that are no part of a string, with their places.
func outsideStrings(text []byte) iter.Seq2[int, byte] {
	return func(yield func(int, byte) bool) {
		inside := false
		for i := 0; i < len(text); i++ {
			switch c := text[i]; {
			case c == '"':
				inside = !inside
			case inside && c == '\\':
				i++
			case !inside && !yield(i, c):
				return
			}
		}
	}
}

// replaceWords returns a text with something else for each bare word. It copies none that has no such word.
func replaceWords(text []byte, replace func(dst []byte, word string) []byte) []byte {
	if !bytes.Contains(text, []byte("NaN")) && !bytes.Contains(text, []byte("Infinity")) {
		return text
	}
	out := make([]byte, 0, len(text))
	done := 0
	for i := range outsideStrings(text) {
		for _, word := range words {
			if i >= done && bytes.HasPrefix(text[i:], []byte(word)) {
				out = replace(append(out, text[done:i]...), word)
				done = i + len(word)
			}
		}
	}
	return append(out, text[done:]...)
}

// maskWord writes a padded number of the word's length, so that a text can be checked as JSON with its offsets unchanged.
func maskWord(dst []byte, word string) []byte { return append(dst, " 0       "[:len(word)]...) }

// members yields those of an object that is valid, but for bare words.
func members(object jsontext.Value) iter.Seq2[string, jsontext.Value] {
	return func(yield func(string, jsontext.Value) bool) {
		start := 1
		colon := 0
		depth := 0
		for i, c := range outsideStrings(object) {
			switch {
			case depth == 1 && c == ':':
				colon = i
			case depth == 1 && colon > start && (c == ',' || c == '}'):
				name, _ := jsontext.AppendUnquote(nil, bytes.TrimSpace(object[start:colon])) // it is valid
				if !yield(string(name), bytes.TrimSpace(object[colon+1:i])) {
					return
				}
				start = i + 1
			case c == '{' || c == '[':
				depth++
			case c == '}' || c == ']':
				depth--
			}
		}
	}
}

func isBase64(object jsontext.Value) (is bool) {
	for name := range members(object) {
		is = name == "b64"
		if !is {
			break
		}
	}
	return is
}

// parse reads one row's value, which may be missing. As in Triton, a lone element and a list of one are the same.
func parse(value jsontext.Value, want tensor.Type) (t tensor.Tensor, err error) {
	if value == nil {
		return t, nil
	}
	if want.Rank() == 0 && !want.AnyRank && value.Kind() == '[' {
		if one, err := items("", value, 1); err == nil {
			value = one[0]
		}
	}
	ones := slices.Repeat([]int{1}, want.Rank())
	lone := value.Kind() != '[' && value.Kind() != 'n' && !want.AnyRank && slices.Equal(want.Shape, ones)
	if lone {
		want.Shape = nil
	}
	switch {
	case want.DType.IsFloat():
		t, err = tensorjson.Parse(replaceWords(value, tensorjson.AppendString), want)
	case want.DType == tensor.String || want.DType == tensor.Bytes:
		t, err = parseTexts(value, want)
	default:
		t, err = tensorjson.Parse(value, want)
	}
	if lone && err == nil {
		return t.Reshape(ones...)
	}
	return t, err
}

func parseTexts(value jsontext.Value, want tensor.Type) (tensor.Tensor, error) {
	as := func(dtype tensor.DType) tensor.Type {
		return tensor.Type{DType: dtype, Shape: want.Shape, AnyRank: want.AnyRank}
	}
	t, plainErr := tensorjson.Parse(value, as(tensor.String))
	if t.Absent() && plainErr == nil {
		return t, nil
	} else if plainErr == nil {
		return t.As(want.DType), nil
	}
	t, err := tensorjson.Parse(value, as(tensor.JSON)) // which leaves each element as it came
	if err != nil {
		return t, plainErr
	}
	elements := slices.Clone(tensor.Values[string](t))
	for i, element := range elements {
		dtype := tensor.String
		if element[0] == '{' {
			dtype = tensor.Bytes
		}
		one, err := tensorjson.Parse(jsontext.Value(element), tensor.TypeOf(dtype))
		if err != nil || one.Absent() {
			return one, cmp.Or(err, plainErr)
		}
		elements[i] = tensor.Values[string](one)[0]
		if want.DType == tensor.String && !utf8.ValidString(elements[i]) {
			return one, fmt.Errorf("expected %s, but got bytes that are not UTF-8", want)
		}
	}
	return tensor.New(elements, t.Shape()...).As(want.DType), nil
}

// appendTensor writes an output. Its texts are in base64 if its name asks for that, or if they are not UTF-8.
func appendTensor(dst []byte, t tensor.Tensor, name string) []byte {
	switch dtype := t.DType(); {
	case t.Absent():
	case dtype == tensor.String || dtype == tensor.Bytes:
		t = t.As(tensor.String)
		if strings.HasSuffix(name, "_bytes") || slices.ContainsFunc(tensor.Values[string](t), func(s string) bool { return !utf8.ValidString(s) }) {
			t = t.As(tensor.Bytes)
		}
	case !dtype.IsFloat():
	case t.Rank() == 0:
		return appendFloat(dst, t)
	case slices.ContainsFunc(t.Float64s(), func(f float64) bool { return f == math.Trunc(f) || math.IsNaN(f) }):
		dst = append(dst, '[')
		for i := range t.Dim(0) {
			dst = appendTensor(comma(dst, i), t.Index(i), name)
		}
		return append(dst, ']')
	}
	return tensorjson.Append(dst, t)
}

func appendFloat(dst []byte, scalar tensor.Tensor) []byte {
	start := len(dst)
	dst = tensorjson.Append(dst, scalar)
	switch {
	case dst[start] == '"':
		return append(dst[:start], dst[start+1:len(dst)-1]...)
	case !bytes.ContainsAny(dst[start:], ".e"):
		return append(dst, ".0"...)
	}
	return dst
}
