package tensor

import (
	"strings"
	"unsafe"
)

const (
	// minSharedText is the size from which a string is worth looking for among others.
	minSharedText = 1 << 10
	// maxSearched is the most strings of a tensor that are searched for it.
	maxSearched = 64
)

// Footprint returns the bytes of memory that t takes beyond what it shares with others. Unlike Size, it counts the
// header of each string. It may count a little that is shared.
func (t Tensor) Footprint(others ...Tensor) int {
	size := t.arrayBytes()
	for i := range others {
		if contains(others[i].data, others[i].arrayBytes(), t.data) {
			return 0
		}
	}
	if !t.dtype.IsText() {
		return size
	}
	for _, text := range Values[string](t) {
		if len(text) < minSharedText || !anyHasText(others, text) {
			size += len(text)
		}
	}
	return size
}

// arrayBytes returns the size of the array that t points at.
func (t *Tensor) arrayBytes() int {
	if t.dtype.IsText() {
		return t.count * maxElementBytes
	}
	return t.count * t.dtype.Size()
}

func anyHasText(tensors []Tensor, text string) bool {
	start := unsafe.Pointer(unsafe.StringData(text))
	for _, t := range tensors {
		if !t.dtype.IsText() {
			continue
		}
		for _, other := range Values[string](t)[:min(t.count, maxSearched)] {
			if contains(unsafe.Pointer(unsafe.StringData(other)), len(other), start) {
				return true
			}
		}
	}
	return false
}

func contains(start unsafe.Pointer, size int, p unsafe.Pointer) bool {
	return uintptr(p)-uintptr(start) < uintptr(size)
}

// Clone returns a tensor that shares no elements with t. A part of a large tensor keeps all of that in memory, and
// its clone does not.
func (t Tensor) Clone() Tensor {
	if t.count == 0 {
		t.data = nil
		return t
	}
	if !t.dtype.IsText() {
		raw := t.Raw()
		t.data = Zeros(t.dtype, t.count).data
		copy(t.Raw(), raw)
		return t
	}
	texts := make([]string, t.count)
	for i, text := range Values[string](t) {
		texts[i] = strings.Clone(text)
	}
	t.data = unsafe.Pointer(unsafe.SliceData(texts))
	return t
}
