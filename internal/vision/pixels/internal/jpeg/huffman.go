package jpeg

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"image/jpeg"
	"sync"
)

var errTable = errors.New("a Huffman table is missing or malformed")

// readHuffman files each table's definition: the number of codes of each length from 1 to 16, and then their symbols.
func readHuffman(tables *[2][4][]byte, body []byte) error {
	for len(body) > 0 {
		if len(body) < 17 || body[0]&^0x13 != 0 {
			return errTable
		}
		size := 17
		for _, count := range body[1:17] {
			size += int(count)
		}
		if size > min(len(body), 17+256) {
			return errTable
		}
		tables[body[0]>>4][body[0]&3] = body[1:size]
		body = body[size:]
	}
	return nil
}

// usualTables are those of the standard's annex K, which the frames of Motion JPEG leave out and image/jpeg writes.
var usualTables = sync.OnceValue(func() [2][4][]byte {
	var file bytes.Buffer
	_ = jpeg.Encode(&file, image.NewRGBA(image.Rect(0, 0, 1, 1)), nil) // a buffer takes it
	f, _ := Open(file.Bytes())                                         // and it is sound
	return f.huffman
})

// code is a decoded symbol. From the low byte up: the bits that it and its value take, the value's bits, the zeros
// before the value, and the symbol's own bits. It is 0 if the data holds no code.
type code uint32

func (c code) total() uint  { return uint(c & 63) }
func (c code) size() uint   { return uint(c >> 8 & 15) }
func (c code) run() int     { return int(c >> 16 & 15) }
func (c code) length() uint { return uint(c >> 24 & 31) }

// value returns the signed number after the symbol at the top of bits.
func (c code) value(bits uint64) int32 {
	bits <<= c.length()
	negative := ^int64(bits) >> 63 // one that begins with 0 is the complement of its magnitude
	magnitude := (bits ^ uint64(negative)) >> 48 >> (16 - c.size())
	return (int32(magnitude) ^ int32(negative)) - int32(negative)
}

const quickBits = 10

type huffman struct {
	quick [1 << quickBits]code // by the first bits, for the codes that are no longer
	// By length: the end of its codes, as 16 bits, and what to add to one for its place in codes.
	end, offset [17]int32
	codes       [256]code
}

func newHuffman(definition []byte, dc bool) (*huffman, error) {
	if definition == nil {
		return nil, errTable
	}
	h := new(huffman)
	symbols := definition[16:]
	next := 0
	index := 0
	for length := 1; length <= 16; length++ {
		h.offset[length] = int32(index - next)
		for range definition[length-1] {
			symbol := int(symbols[index])
			if next >= 1<<length || dc && symbol > 15 {
				return nil, errTable
			}
			c := code((length + symbol&15) | (symbol&15)<<8 | (symbol>>4)<<16 | length<<24)
			if spare := quickBits - length; spare >= 0 {
				for i := range 1 << spare {
					h.quick[next<<spare+i] = c
				}
			}
			h.codes[index] = c
			next = next + 1
			index = index + 1
		}
		h.end[length] = int32(next << (16 - length))
		next <<= 1
	}
	return h, nil
}

// slow finds a code that quick lacks.
func (h *huffman) slow(bits uint64) code {
	top := int32(bits >> 48)
	for length := quickBits + 1; length <= 16; length++ {
		if top < h.end[length] {
			return h.codes[byte(top>>(16-length)+h.offset[length])]
		}
	}
	return 0
}

// overrun is more than one block can read, so that the end of the data is checked once a block and not once a bit.
const overrun = 512

// bitReader reads one stretch of coded data, between two markers.
type bitReader struct {
	data  []byte // with its stuffed bytes removed, and then overrun more
	next  uint   // the first byte that is not counted in bits
	bits  uint64 // from the top
	count uint
	bad   bool // something was read that no encoder writes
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
		for len(file) > 1 && file[1] == 0xFF { // filling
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

// spent reports whether more bits have been read than there were.
func (r *bitReader) spent() bool { return 8*r.next-r.count > 8*uint(len(r.data)-overrun) }

// fill makes sure of 56 bits.
func (r *bitReader) fill() {
	r.bits |= binary.BigEndian.Uint64(r.data[r.next:]) >> (r.count & 63)
	r.next += (63 - r.count) >> 3
	r.count |= 56
}

// take returns up to 32 bits.
func (r *bitReader) take(n uint) uint32 {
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
		c = h.slow(bits)
		r.bad = r.bad || c == 0
	}
	r.bits <<= c.total()
	r.count -= c.total()
	return c, c.value(bits)
}
