package cache

import (
	"slices"
	"sync/atomic"

	"github.com/maypok86/otter/v2"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// slowToWrite reports whether a tensor's JSON is worth its memory. Printing an embedding is most of the cost of a hit.
func slowToWrite(t tensor.Tensor) bool {
	return t.DType().IsFloat() && t.Len() >= 16 && t.Len() <= 1<<14
}

// jsonWriter returns the Row.JSON of an entry in memory, which keeps the text from when a door first writes it.
func (s *section) jsonWriter(k key, e *entry) func([]byte, tensor.Tensor) []byte {
	if !slices.ContainsFunc(e.row.Values, slowToWrite) {
		return nil
	}
	texts := make([]atomic.Pointer[[]byte], len(e.row.Values))
	return func(dst []byte, value tensor.Tensor) []byte {
		port := slices.IndexFunc(e.row.Values, value.Equal)
		if port < 0 || !slowToWrite(value) {
			return tensorjson.Append(dst, value)
		}
		if text := texts[port].Load(); text != nil {
			return append(dst, *text...)
		}
		start := len(dst)
		dst = tensorjson.Append(dst, value)
		if text := slices.Clone(dst[start:]); texts[port].CompareAndSwap(nil, &text) {
			s.grow(k, e, cap(text))
		}
		return dst
	}
}

// grow has the entry weighed again, if it is still there.
func (s *section) grow(k key, e *entry, size int) {
	e.weight.Add(uint32(size))
	s.memory.ComputeIfPresent(k, func(now *entry) (*entry, otter.ComputeOp) {
		if now != e {
			return now, otter.CancelOp
		}
		return e, otter.WriteOp
	})
}
