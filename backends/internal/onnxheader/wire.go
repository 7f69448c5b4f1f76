package onnxheader

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	windowSize = 64 << 10 // the size of a read, and so the limit of a name
	maxNesting = 100      // messages within messages; protobuf's own parser stops there too
)

// A wire walks protobuf messages in a file, and reads only the parts that are looked at.
// Its first error sticks and ends every loop over fields, so callers check err once, at the end.
type wire struct {
	file   *io.SectionReader
	window []byte
	start  int64 // of the window in the file
	err    error
}

func newWire(r *io.SectionReader) wire {
	return wire{file: r, window: make([]byte, 0, min(windowSize, r.Size()))}
}

// A field is a number, or the place of a string or message.
type field struct {
	num        protowire.Number
	typ        protowire.Type
	value      uint64
	start, end int64
	depth      int
}

// A malformedError means that the bytes are not protobuf, or not ONNX's.
type malformedError struct {
	offset int64
	needs  uint64 // if a field of the model itself runs past the end of the file, the size that it calls for
}

func (e *malformedError) Error() string {
	return fmt.Sprintf("the ONNX file is corrupt at byte %d: export or download it again", e.offset)
}

func (w *wire) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

// at returns the n bytes at offset, which lie within the file. They are valid until the next call.
func (w *wire) at(offset, n int64) []byte {
	if w.err != nil || n == 0 {
		return nil
	}
	if offset < w.start || offset+n > w.start+int64(len(w.window)) {
		w.start = offset
		w.window = w.window[:min(int64(cap(w.window)), w.file.Size()-offset)]
		if got, err := w.file.ReadAt(w.window, offset); got < len(w.window) {
			if errors.Is(err, io.EOF) {
				err = io.ErrUnexpectedEOF
			}
			w.fail(fmt.Errorf("reading the ONNX file: %w", err))
			return nil
		}
	}
	return w.window[offset-w.start:][:n]
}

// fields iterates over the fields of a message.
func (w *wire) fields(message field) func(yield func(field) bool) {
	return func(yield func(field) bool) {
		w.expect(message, protowire.BytesType)
		if message.depth > maxNesting {
			w.fail(fmt.Errorf("the ONNX file nests messages deeper than the limit of %d", maxNesting))
		}
		for offset := message.start; offset < message.end && w.err == nil; {
			f := w.next(offset, message)
			if w.err != nil || !yield(f) {
				return
			}
			offset = f.end
		}
	}
}

// next reads the head of the field at offset.
func (w *wire) next(offset int64, message field) field {
	head := w.at(offset, min(2*binary.MaxVarintLen64, message.end-offset))
	num, typ, tagSize := protowire.ConsumeTag(head)
	f := field{num: num, typ: typ, depth: message.depth + 1}
	size := -1
	switch {
	case tagSize < 0:
	case typ == protowire.VarintType, typ == protowire.BytesType:
		f.value, size = protowire.ConsumeVarint(head[tagSize:])
	case typ == protowire.Fixed32Type, typ == protowire.Fixed64Type:
		size = protowire.ConsumeFieldValue(num, typ, head[tagSize:])
	}
	if size < 0 {
		w.fail(&malformedError{offset: offset})
		return f
	}
	f.start = offset + int64(tagSize+size)
	f.end = f.start
	if typ == protowire.BytesType {
		if f.value > uint64(message.end-f.start) {
			fault := &malformedError{offset: offset}
			if message.depth == 0 {
				fault.needs = uint64(f.start) + f.value
			}
			w.fail(fault)
			return f
		}
		f.end += int64(f.value)
	}
	return f
}

func (w *wire) expect(f field, typ protowire.Type) {
	if f.typ != typ {
		w.fail(&malformedError{offset: f.start})
	}
}

func (w *wire) number(f field) int64 {
	w.expect(f, protowire.VarintType)
	return int64(f.value)
}

func (w *wire) text(f field) string {
	w.expect(f, protowire.BytesType)
	if n := f.end - f.start; n > windowSize {
		w.fail(fmt.Errorf("the ONNX file has a name of %d bytes, past the limit of %d", n, windowSize))
	}
	return string(w.at(f.start, f.end-f.start))
}
