// Package tensorjson reads and writes tensors as nested JSON lists, without reflection.
//
// An absent tensor is null, a bytes element is {"b64": "..."}, and the floats that JSON lacks are the strings
// "NaN", "Infinity" and "-Infinity". Start at Append and Parse.
package tensorjson

import (
	"encoding/base64"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/tensor"
)

// Append writes t at the end of dst.
func Append(dst []byte, t tensor.Tensor) []byte {
	if t.Absent() {
		return append(dst, "null"...)
	}
	if t.Rank() == 0 {
		return appendElements(dst, t)
	}
	dst = append(dst, '[')
	if t.Rank() == 1 {
		return append(appendElements(dst, t), ']')
	}
	for i := range t.Dim(0) {
		dst = Append(appendComma(dst, i), t.Index(i))
	}
	return append(dst, ']')
}

// AppendString writes a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // the only error reports that replacement
	return dst
}

// appendElements writes all elements of t with commas between them, and no brackets.
func appendElements(dst []byte, t tensor.Tensor) []byte {
	switch dtype := t.DType(); {
	case dtype == tensor.FP64:
		for i, f := range t.Float64s() {
			dst = appendFloat(appendComma(dst, i), f, 64)
		}
	case dtype.IsFloat():
		dst = appendFloat32s(dst, t.Float32s())
	case dtype == tensor.Uint64:
		for i, n := range tensor.Values[uint64](t) {
			dst = strconv.AppendUint(appendComma(dst, i), n, 10)
		}
	case dtype.IsInteger():
		for i, n := range t.Int64s() {
			dst = strconv.AppendInt(appendComma(dst, i), n, 10)
		}
	case dtype == tensor.Bool:
		for i, b := range tensor.Values[bool](t) {
			dst = strconv.AppendBool(appendComma(dst, i), b)
		}
	default:
		for i, text := range tensor.Values[string](t) {
			dst = appendText(appendComma(dst, i), dtype, text)
		}
	}
	return dst
}

func appendText(dst []byte, dtype tensor.DType, text string) []byte {
	switch dtype {
	case tensor.JSON:
		return append(dst, text...)
	case tensor.Bytes:
		dst = base64.StdEncoding.AppendEncode(append(dst, `{"b64":"`...), []byte(text))
		return append(dst, `"}`...)
	default:
		return AppendString(dst, text)
	}
}

// appendFloat writes the shortest digits that read back as the same value.
func appendFloat(dst []byte, f float64, bits int) []byte {
	switch abs := math.Abs(f); {
	case abs == 0, abs >= 1e-6 && abs < 1e21:
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	default:
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
}

// appendComma writes the comma that goes before item i of a list.
func appendComma(dst []byte, i int) []byte {
	if i > 0 {
		return append(dst, ',')
	}
	return dst
}
