package compat

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// This file reads and writes tensors in TensorFlow Serving's JSON, which differs from that of package tensorjson:
// NaN and the infinities are bare words, whole floats end in .0, and any text may be a string or {"b64": "..."}.

// parseValue reads one row's value, which is nil if it was left out. As in Triton, a lone element and a list of one
// are the same.
func parseValue(value jsontext.Value, want tensor.Type) (tensor.Tensor, error) {
	if value == nil {
		return tensor.Tensor{}, nil
	}
	if want.AnyRank {
		return parseElements(value, want)
	}
	if want.Rank() == 0 && value.Kind() == '[' {
		if items, err := splitRows("", value, 1); err == nil {
			value = items[0]
		}
	}

	ones := slices.Repeat([]int{1}, want.Rank())
	isElement := value.Kind() != '[' && value.Kind() != 'n'
	if !isElement || !slices.Equal(want.Shape, ones) {
		return parseElements(value, want)
	}
	want.Shape = nil
	scalar, err := parseElements(value, want)
	if err != nil {
		return tensor.Tensor{}, err
	}
	return scalar.Reshape(ones...)
}

func parseElements(value jsontext.Value, want tensor.Type) (tensor.Tensor, error) {
	switch {
	case want.DType.IsFloat():
		return tensorjson.Parse(replaceBareWords(value, tensorjson.AppendString), want)
	case want.DType == tensor.String || want.DType == tensor.Bytes:
		return parseTexts(value, want)
	default:
		return tensorjson.Parse(value, want)
	}
}

// parseTexts reads a tensor of strings or bytes, each of which may be a string or {"b64": "..."}.
func parseTexts(value jsontext.Value, want tensor.Type) (tensor.Tensor, error) {
	withDType := func(dtype tensor.DType) tensor.Type {
		return tensor.Type{DType: dtype, Shape: want.Shape, AnyRank: want.AnyRank}
	}

	// Most requests have only strings. If nothing else fits either, this is the error to give.
	plain, plainErr := tensorjson.Parse(value, withDType(tensor.String))
	if plainErr == nil {
		if plain.Absent() {
			return plain, nil
		}
		return plain.As(want.DType), nil
	}

	raw, err := tensorjson.Parse(value, withDType(tensor.JSON)) // this leaves each element as it came
	if err != nil {
		return tensor.Tensor{}, plainErr
	}
	elements := slices.Clone(tensor.Values[string](raw))
	for i, element := range elements {
		dtype := tensor.String
		if element[0] == '{' {
			dtype = tensor.Bytes
		}
		scalar, err := tensorjson.Parse(jsontext.Value(element), tensor.TypeOf(dtype))
		if err != nil || scalar.Absent() {
			return tensor.Tensor{}, cmp.Or(err, plainErr)
		}
		elements[i] = tensor.Values[string](scalar)[0]
		if want.DType == tensor.String && notUTF8(elements[i]) {
			return tensor.Tensor{}, fmt.Errorf("expected %s, but got bytes that are not UTF-8", want)
		}
	}
	return tensor.New(elements, raw.Shape()...).As(want.DType), nil
}

func notUTF8(text string) bool { return !utf8.ValidString(text) }

// appendValue writes the value of an output. Texts are in base64 if the output's name ends in _bytes, or if one of
// them is not UTF-8.
func appendValue(dst []byte, value tensor.Tensor, outputName string) []byte {
	dtype := value.DType()
	switch {
	case value.Absent():
		return tensorjson.Append(dst, value)
	case dtype.IsFloat():
		return appendFloats(dst, value)
	case dtype == tensor.String || dtype == tensor.Bytes:
		value = value.As(tensor.String)
		if strings.HasSuffix(outputName, "_bytes") || slices.ContainsFunc(tensor.Values[string](value), notUTF8) {
			value = value.As(tensor.Bytes)
		}
	}
	return tensorjson.Append(dst, value)
}

// appendFloats leaves to tensorjson each part of a tensor that it spells as TensorFlow does, since that is faster.
func appendFloats(dst []byte, floats tensor.Tensor) []byte {
	if floats.Rank() == 0 {
		return appendFloat(dst, floats)
	}
	spelledOtherwise := func(f float64) bool { return f == math.Trunc(f) || math.IsNaN(f) } // true of an infinity too
	if !slices.ContainsFunc(floats.Float64s(), spelledOtherwise) {
		return tensorjson.Append(dst, floats)
	}
	dst = append(dst, '[')
	for i := range floats.Dim(0) {
		dst = appendFloats(appendSeparator(dst, i), floats.Index(i))
	}
	return append(dst, ']')
}

func appendFloat(dst []byte, scalar tensor.Tensor) []byte {
	start := len(dst)
	dst = tensorjson.Append(dst, scalar)
	written := dst[start:]
	switch {
	case written[0] == '"': // NaN or an infinity, which loses its quotes
		return append(dst[:start], written[1:len(written)-1]...)
	case !bytes.ContainsAny(written, ".e"):
		return append(dst, ".0"...)
	default:
		return dst
	}
}
