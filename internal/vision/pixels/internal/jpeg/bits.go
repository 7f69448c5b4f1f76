package jpeg

import (
	"bytes"
	"encoding/binary"
)

// overrun is more bytes than one block can read, so that the end of the data is checked once a block and not once a
// bit.
const overrun = 512

// bitReader reads one stretch of coded data, between two markers.
type bitReader struct {
	data  []byte // with its stuffed bytes removed, and then overrun more
	next  uint   // the first byte that is not counted in bits
	bits  uint64 // the next bits, from the top
	count uint   // how many of them are valid
	bad   bool   // something was read that no encoder writes
}

// load takes the stretch at the start of file, and returns the file from the marker that ends it.
func (r *bitReader) load(file []byte) []byte {
	data := r.data[:0]
	if data == nil {
		data = make([]byte, 0, len(file)+overrun)
	}
	for {
		at := bytes.IndexByte(file, 0xFF)
		if at < 0 {
			at = len(file)
		}
		data = append(data, file[:at]...)
		file = file[at:]
		for len(file) > 1 && file[1] == 0xFF { // fill bytes
			file = file[1:]
		}
		if len(file) < 2 || file[1] != 0 {
			break
		}
		data = append(data, 0xFF)
		file = file[2:]
	}
	*r = bitReader{data: data[:len(data)+overrun]}
	return file
}

// exhausted reports whether more bits have been read than there were.
func (r *bitReader) exhausted() bool { return 8*r.next-r.count > 8*uint(len(r.data)-overrun) }

// fill makes at least 56 bits available.
func (r *bitReader) fill() {
	r.bits |= binary.BigEndian.Uint64(r.data[r.next:]) >> (r.count & 63)
	r.next += (63 - r.count) >> 3
	r.count |= 56
}

// readBits returns the next n bits, of up to 32.
func (r *bitReader) readBits(n uint) uint32 {
	if r.count < n {
		r.fill()
	}
	value := uint32(r.bits >> 32 >> ((32 - n) & 63))
	r.bits <<= n & 63
	r.count -= n
	return value
}

// symbol returns the next symbol and its value.
func (r *bitReader) symbol(h *huffman) (code, int32) {
	r.fill()
	bits := r.bits
	c := h.quick[bits>>(64-quickBits)]
	if c == 0 {
		c = h.findLongCode(bits)
		r.bad = r.bad || c == 0
	}
	r.bits <<= c.total()
	r.count -= c.total()
	return c, c.value(bits)
}
