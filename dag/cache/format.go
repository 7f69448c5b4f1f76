package cache

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"time"
	"unsafe"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/step/sketch"
	"github.com/tutti-gateway/tutti/tensor"
)

// An entry in Redis is:
//
//	magic, which ends in the format's version
//	when it was computed, in milliseconds since 1970
//	the row: a list of tensors, and a list of pieces, each a list of tensors
//	a list of notes on text that was cut, each a step and a message
//	only if it has either: a list of sketches, each a step and a sketch.Sketch, and the marks of the row's text
//	the CRC-32C of the key and of all that, in 4 bytes
//
// A number is a varint, and a list or a string starts with its length. A tensor is its type's number and, unless
// that is 0 for an absent one, its shape as a list, and its elements: strings, or little-endian memory.
// The version is in each key too, so two formats never overwrite each other.
const magic = "tutti\x01"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(k key, data []byte) uint32 {
	return crc32.Update(crc32.Checksum(k[:], castagnoli), castagnoli, data)
}

// encode returns the entry of a row, in the format above.
func encode(k key, written time.Time, row dag.Row) []byte {
	data := binary.AppendUvarint([]byte(magic), uint64(written.UnixMilli()))
	data = appendRow(data, row)
	data = appendNotes(data, row.Notes, dag.Truncated)
	if marks := appendMarks(nil, row); marks != nil || slices.ContainsFunc(row.Notes, dag.Note.IsSketch) {
		data = appendNotes(data, row.Notes, dag.SketchNote)
		data = append(data, marks...)
	}
	return binary.LittleEndian.AppendUint32(data, checksum(k, data))
}

func appendNotes(dst []byte, notes []dag.Note, kind dag.NoteKind) []byte {
	notes = slices.DeleteFunc(slices.Clone(notes), func(note dag.Note) bool { return note.Kind != kind })
	dst = appendCount(dst, len(notes))
	for _, note := range notes {
		dst = appendText(appendText(dst, note.Step), note.Message)
	}
	return dst
}

func appendCount(dst []byte, n int) []byte { return binary.AppendUvarint(dst, uint64(n)) }

func appendText(dst []byte, text string) []byte { return append(appendCount(dst, len(text)), text...) }

func appendRow(dst []byte, row dag.Row) []byte {
	dst = appendCount(appendValues(dst, row.Values), len(row.Pieces))
	for _, piece := range row.Pieces {
		dst = appendValues(dst, piece)
	}
	return dst
}

func appendValues(dst []byte, values []tensor.Tensor) []byte {
	dst = appendCount(dst, len(values))
	for _, t := range values {
		dst = appendCount(dst, int(t.DType()))
		if t.Absent() {
			continue
		}
		dst = appendCount(dst, t.Rank())
		for axis := range t.Rank() {
			dst = appendCount(dst, t.Dim(axis))
		}
		if !t.DType().IsText() {
			dst = append(dst, t.Raw()...)
			continue
		}
		for _, text := range tensor.Values[string](t) {
			dst = appendText(dst, text)
		}
	}
	return dst
}

// decode returns nil for anything but the entry of this key. The entry shares no memory with data.
func decode(k key, data []byte) *entry {
	end := len(data) - crc32.Size
	if end < len(magic) || string(data[:len(magic)]) != magic {
		return nil
	}
	if checksum(k, data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return nil
	}

	r := reader{rest: data[len(magic):end], weight: entryWeight + len(data)}
	e := &entry{written: time.UnixMilli(int64(r.number()))}
	e.row.Values = r.values()
	for range r.count() {
		e.row.Pieces = append(e.row.Pieces, r.values())
	}
	for range r.count() {
		e.row.Notes = append(e.row.Notes, dag.Note{Step: r.text(), Kind: dag.Truncated, Message: r.text()})
	}
	if len(r.rest) > 0 {
		for range r.count() {
			note := dag.Note{Step: r.text(), Kind: dag.SketchNote, Message: r.text()}
			r.require(sketch.Sketch(note.Message).Valid())
			e.row.Notes = append(e.row.Notes, note)
		}
		r.restoreMarks(e.row)
	}
	if r.bad || len(r.rest) > 0 {
		return nil
	}
	e.weight.Store(uint32(r.weight))
	return e
}

// reader takes an entry apart. Once it has met bad data, its methods return zeros.
type reader struct {
	rest   []byte
	bad    bool
	weight int // the memory of what it has made
}

// require marks the data as bad unless ok, and reports whether it is still good.
func (r *reader) require(ok bool) bool {
	if !ok {
		r.rest = nil
		r.bad = true
	}
	return !r.bad
}

func (r *reader) number() int {
	n, size := binary.Uvarint(r.rest)
	if !r.require(size > 0 && n < 1<<62) {
		return 0
	}
	r.rest = r.rest[size:]
	return int(n)
}

// count reads the length of a list, whose every item takes at least a byte.
func (r *reader) count() int {
	if n := r.number(); r.require(n <= len(r.rest)) {
		return n
	}
	return 0
}

func (r *reader) take(size int) (taken []byte) {
	if r.require(size <= len(r.rest)) {
		taken = r.rest[:size]
		r.rest = r.rest[size:]
	}
	return taken
}

func (r *reader) text() string {
	r.weight += int(unsafe.Sizeof(""))
	return string(r.take(r.count()))
}

func (r *reader) values() (values []tensor.Tensor) {
	for range r.count() {
		values = append(values, r.tensor())
		r.weight += 2 * int(unsafe.Sizeof(tensor.Tensor{}))
	}
	return values
}

func (r *reader) tensor() (t tensor.Tensor) {
	code := r.number()
	if code == int(tensor.Any) || !r.require(code <= int(tensor.JSON)) {
		return t
	}
	dtype := tensor.DType(code)
	shape := make([]int, r.count())
	for axis := range shape {
		shape[axis] = r.number()
	}
	count, err := tensor.Count(shape)
	if !r.require(err == nil && count <= len(r.rest)) {
		return t
	}
	if dtype.IsText() {
		texts := make([]string, count)
		for i := range texts {
			texts[i] = r.text()
		}
		return tensor.New(texts, shape...).As(dtype)
	}
	t, err = tensor.FromRaw(dtype, r.take(count*dtype.Size()), shape...)
	r.require(err == nil)
	return t
}
