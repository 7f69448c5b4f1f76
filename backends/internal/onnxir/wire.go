package onnxir

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	windowSize = 64 << 10 // the size of a read, and so the limit of a name
	maxNesting = 100      // messages within messages; protobuf's own parser stops there too
	// maxMessages bounds the nodes, attributes, tensors and declarations of a file. Two bytes of a file can be a node,
	// which takes a kilobyte once ONNX Runtime has loaded it.
	maxMessages = 4_000_000
)

// A scanner finds the protobuf fields of a file, and reads only the bytes that are asked for. The protobuf library
// cannot do this, since its parser needs a whole message in memory.
//
// A scanner's first error sticks and ends every loop over fields, so callers check err once, at the end.
type scanner struct {
	file        *io.SectionReader
	window      []byte
	windowStart int64
	messages    int // how many have been opened
	err         error
}

func newScanner(file *io.SectionReader) *scanner {
	return &scanner{file: file, window: make([]byte, 0, min(windowSize, file.Size()))}
}

// A span is a range of a file's bytes.
type span struct {
	start, end int64
}

func (s span) size() int64 { return s.end - s.start }

// A field is the place of one protobuf field in the file.
type field struct {
	number protowire.Number
	typ    protowire.Type
	whole  span // with its tag
	body   span // of a string, a message or a packed list; empty for a number
	depth  int
}

// A malformedError means that the bytes are not protobuf, or not ONNX's.
type malformedError struct {
	offset int64
	needs  uint64 // if a field of the model itself runs past the end of the file, the size that it calls for
}

func (e *malformedError) Error() string {
	return fmt.Sprintf("the ONNX file is corrupt at byte %d: export or download it again", e.offset)
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// peek returns size bytes at an offset, which lie within the file and fit the window. They are valid until the next call.
func (s *scanner) peek(offset, size int64) []byte {
	if s.err != nil || size == 0 {
		return nil
	}
	if offset < s.windowStart || offset+size > s.windowStart+int64(len(s.window)) {
		s.windowStart = offset
		s.window = s.window[:min(int64(cap(s.window)), s.file.Size()-offset)]
		if got, err := s.file.ReadAt(s.window, offset); got < len(s.window) {
			if errors.Is(err, io.EOF) {
				err = io.ErrUnexpectedEOF
			}
			s.fail(fmt.Errorf("reading the ONNX file: %w", err))
			return nil
		}
	}
	return s.window[offset-s.windowStart:][:size]
}

// blobOf returns a reference to some of the file's bytes.
func (s *scanner) blobOf(bytes span) blob {
	write := func(w io.Writer) error {
		for at := bytes.start; at < bytes.end && s.err == nil; at += windowSize {
			if _, err := w.Write(s.peek(at, min(windowSize, bytes.end-at))); err != nil {
				return err
			}
		}
		return s.err
	}
	return blob{size: int(bytes.size()), write: write}
}

// fields iterates over the fields of a message.
func (s *scanner) fields(message field) iter.Seq[field] {
	return func(yield func(field) bool) {
		s.open(message)
		for offset := message.body.start; offset < message.body.end && s.err == nil; {
			f := s.fieldAt(offset, message)
			if s.err != nil || !yield(f) {
				return
			}
			offset = f.whole.end
		}
	}
}

// open checks that a field is a message, and within the limits.
func (s *scanner) open(message field) {
	s.expect(message, protowire.BytesType)
	if message.depth > maxNesting {
		s.fail(fmt.Errorf("the ONNX file nests messages deeper than the limit of %d", maxNesting))
	}
	s.messages++
	if s.messages > maxMessages {
		s.fail(fmt.Errorf("the ONNX file has more nodes, attributes and other parts than the limit of %d", maxMessages))
	}
}

func (s *scanner) expect(f field, typ protowire.Type) {
	if f.typ != typ {
		s.fail(&malformedError{offset: f.body.start})
	}
}

// text returns the bytes of a name or a short list. They are valid until the scanner reads again.
func (s *scanner) text(f field) []byte {
	s.expect(f, protowire.BytesType)
	if f.body.size() > windowSize {
		s.fail(fmt.Errorf("the ONNX file has a name of %d bytes, past the limit of %d", f.body.size(), windowSize))
	}
	return s.peek(f.body.start, f.body.size())
}

// integer returns the value of a field that is a varint.
func (s *scanner) integer(f field) int64 {
	s.expect(f, protowire.VarintType)
	whole := s.peek(f.whole.start, f.whole.size())
	if s.err != nil {
		return 0
	}
	_, _, tagSize := protowire.ConsumeTag(whole)
	value, _ := protowire.ConsumeVarint(whole[tagSize:])
	return int64(value)
}

// fieldAt reads the tag of the field at an offset, and its number or its length.
func (s *scanner) fieldAt(offset int64, message field) field {
	head := s.peek(offset, min(2*binary.MaxVarintLen64, message.body.end-offset))
	number, typ, tagSize := protowire.ConsumeTag(head)
	var length uint64
	size := -1
	if tagSize >= 0 {
		switch typ {
		case protowire.BytesType:
			length, size = protowire.ConsumeVarint(head[tagSize:])
		case protowire.VarintType, protowire.Fixed32Type, protowire.Fixed64Type:
			size = protowire.ConsumeFieldValue(number, typ, head[tagSize:])
		}
	}
	if size < 0 {
		s.fail(&malformedError{offset: offset})
		return field{}
	}

	start := offset + int64(tagSize+size)
	if length > uint64(message.body.end-start) {
		fault := &malformedError{offset: offset}
		if message.depth == 0 {
			fault.needs = uint64(start) + length
		}
		s.fail(fault)
		return field{}
	}
	end := start + int64(length)
	return field{
		number: number,
		typ:    typ,
		whole:  span{start: offset, end: end},
		body:   span{start: start, end: end},
		depth:  message.depth + 1,
	}
}
