package jpeg

import (
	"bytes"
	"errors"
	"image"
	"image/jpeg"
	"sync"
)

// The classes of table.
const (
	dcClass = 0
	acClass = 1
)

var errTable = errors.New("a Huffman table is missing or malformed")

// readHuffman stores each table's definition: the number of codes of each length from 1 to 16, and then their symbols.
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

// standardTables returns the tables of the standard's annex K, which the frames of Motion JPEG leave out. They are
// taken from a file that image/jpeg writes.
var standardTables = sync.OnceValue(func() [2][4][]byte {
	var file bytes.Buffer
	_ = jpeg.Encode(&file, image.NewRGBA(image.Rect(0, 0, 1, 1)), nil) // writing to a buffer cannot fail
	f, _ := Open(file.Bytes())                                         // and the file is valid
	return f.huffman
})

// A code is a decoded symbol, or 0 if the data holds none. Its four bytes are, from the lowest: the bits that the
// symbol and its value take together, the bits of the value, the zeros before the value, and the bits of the symbol.
type code uint32

func (c code) total() uint  { return uint(c & 63) }
func (c code) size() uint   { return uint(c >> 8 & 15) }
func (c code) run() int     { return int(c >> 16 & 15) }
func (c code) length() uint { return uint(c >> 24 & 31) }

// endsBlock reports whether an AC symbol says that only zeros are left. A run of 15 with no value is 16 zeros instead.
func (c code) endsBlock() bool { return c.size() == 0 && c.run() != 15 }

// value returns the signed number after the symbol at the top of bits.
func (c code) value(bits uint64) int32 {
	bits <<= c.length()
	negative := ^int64(bits) >> 63 // a value that begins with 0 is the complement of its magnitude
	magnitude := (bits ^ uint64(negative)) >> 48 >> (16 - c.size())
	return (int32(magnitude) ^ int32(negative)) - int32(negative)
}

// quickBits is the length of the longest code that one look-up decodes.
const quickBits = 10

// huffman is a table that is ready for decoding. The assembly reads its fields by name.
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
	next := 0 // the next code to assign
	index := 0
	for length := 1; length <= 16; length++ {
		h.offset[length] = int32(index - next)
		for range definition[length-1] {
			symbol := int(symbols[index])
			isTooWide := dc && symbol > 15
			if next >= 1<<length || isTooWide {
				return nil, errTable
			}
			c := code((length + symbol&15) | (symbol&15)<<8 | (symbol>>4)<<16 | length<<24)
			if spare := quickBits - length; spare >= 0 {
				for i := range 1 << spare {
					h.quick[next<<spare+i] = c
				}
			}
			h.codes[index] = c
			next++
			index++
		}
		h.end[length] = int32(next << (16 - length))
		next <<= 1
	}
	return h, nil
}

// findLongCode finds a code that quick lacks.
func (h *huffman) findLongCode(bits uint64) code {
	top := int32(bits >> 48)
	for length := quickBits + 1; length <= 16; length++ {
		if top < h.end[length] {
			return h.codes[byte(top>>(16-length)+h.offset[length])]
		}
	}
	return 0
}
