package kserve

import (
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/tensor"
)

var datatypes = [...]string{
	tensor.Bool:  "BOOL",
	tensor.Uint8: "UINT8", tensor.Uint16: "UINT16", tensor.Uint32: "UINT32", tensor.Uint64: "UINT64",
	tensor.Int8: "INT8", tensor.Int16: "INT16", tensor.Int32: "INT32", tensor.Int64: "INT64",
	tensor.FP16: "FP16", tensor.BF16: "BF16", tensor.FP32: "FP32", tensor.FP64: "FP64",
	tensor.Bytes: "BYTES",
}

// Datatype returns the protocol's name for an element type: BYTES for all text, and "" for one that no tensor has.
func Datatype(dtype tensor.DType) string {
	switch {
	case dtype.IsText():
		return datatypes[tensor.Bytes]
	case int(dtype) < len(datatypes):
		return datatypes[dtype]
	}
	return ""
}

// ParseDatatype undoes Datatype.
func ParseDatatype(name string) (tensor.DType, error) {
	if i := slices.Index(datatypes[:], name); i > 0 {
		return tensor.DType(i), nil
	}
	known := strings.Fields(strings.Join(datatypes[:], " "))
	return tensor.Any, invalidf("datatype %.20q is unknown: expected one of %s", name, strings.Join(known, ", "))
}

// RawSize returns the bytes that t takes in shared memory, or in binary on the wire.
func RawSize(t tensor.Tensor) int {
	if t.DType().IsText() {
		return t.Size() + 4*t.Len()
	}
	return t.Size()
}
