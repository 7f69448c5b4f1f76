package v2codec

import (
	"slices"
	"unicode/utf8"
	"unsafe"

	"github.com/tutti-gateway/tutti/tensor"
)

// Text relabels BYTES as tensor.String, if every element is valid UTF-8.
func Text(t tensor.Tensor) (tensor.Tensor, error) {
	if !t.DType().IsText() {
		return tensor.Tensor{}, invalidf("expected BYTES, but got %s", t)
	}
	if i := firstNotText(t); i >= 0 {
		return tensor.Tensor{}, invalidf("element %d is not valid UTF-8", i)
	}
	return t.As(tensor.String), nil
}

// firstNotText returns the index of the first element of BYTES that is not UTF-8, or -1.
func firstNotText(t tensor.Tensor) int {
	if !t.DType().IsText() {
		return -1
	}
	return slices.IndexFunc(tensor.Values[string](t), func(s string) bool { return !utf8.ValidString(s) })
}

// unsafeString returns a string that shares the memory of b, which must not change afterwards.
func unsafeString(b []byte) string {
	if len(b) == 0 {
		return ""
	}
	return unsafe.String(&b[0], len(b))
}
