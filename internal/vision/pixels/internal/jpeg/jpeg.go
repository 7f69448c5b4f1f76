// Package jpeg decodes baseline and progressive JPEG files to the very pixels that libjpeg-turbo gives by default, with
// its accurate integer transform and its smooth upsampling of colour. image/jpeg differs in both, and is much slower.
//
// Where libjpeg warns of damaged data and paints the rest grey, this package returns an error.
package jpeg

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// maxScans bounds the passes over the image, each of which may cost its file only a few bytes. Encoders write about ten.
const maxScans = 100

// The second bytes of markers.
const (
	sof0, sof1, sof2   = 0xC0, 0xC1, 0xC2
	dht, dac           = 0xC4, 0xCC
	rst0, rst7         = 0xD0, 0xD7
	soi, eoi, sos      = 0xD8, 0xD9, 0xDA
	dqt, dri           = 0xDB, 0xDD
	app0, app1, app14  = 0xE0, 0xE1, 0xEE
	exifTag, adobeSize = "Exif\x00\x00", 12
)

// File is a JPEG whose segments have been read up to its first scan.
// An error that wraps io.ErrUnexpectedEOF means that it is cut, and one that wraps errors.ErrUnsupported that it is of a rare kind.
type File struct {
	Width, Height int
	// Exif is the TIFF structure of its first EXIF segment, if any.
	Exif []byte

	rest        []byte // what has not been read
	components  []component
	progressive bool
	hMax, vMax  int
	jfif        bool
	adobe       int // the colour transform that Adobe's segment names, or -1
	restart     int // the units between restart markers, or 0
	quant       [4]*[64]int32
	huffman     [2][4][]byte // the definitions of the tables for DC and AC
	bits        bitReader
}

type component struct {
	id, table     byte
	h, v          int // its blocks in a unit, across and down
	width, height int // in its own samples
	columns, rows int // in blocks, to the end of the last unit
	quant         *[64]int32
	coefficients  []partial // of a progressive file
	plane         []byte
	stride        int
}

// A plane has room for a sample before and after each row, and for vector loads past its end.
const margin, slack = 8, 64

// at returns the plane from a sample on.
func (c *component) at(x, y int) []byte { return c.plane[margin+y*c.stride+x:] }

func ceil(a, b int) int { return (a + b - 1) / b }

type unsupported string

func (u unsupported) Error() string { return string(u) }
func (unsupported) Unwrap() error   { return errors.ErrUnsupported }

// Open reads the header of data, which begins with a JPEG's first marker.
func Open(data []byte) (*File, error) {
	f := &File{rest: data[min(2, len(data)):], adobe: -1}
	switch more, err := f.readToScan(); {
	case err != nil:
		return nil, err
	case !more || f.components == nil:
		return nil, errors.New("it has no picture")
	}
	return f, nil
}

// Channels is 1 for grey, and else 3 for RGB.
func (f *File) Channels() int { return min(3, len(f.components)) }

// Memory returns about how many bytes Decode allocates.
func (f *File) Memory() int {
	size := f.Width*f.Height*f.Channels() + len(f.rest)
	for _, c := range f.components {
		size += 64 * c.columns * c.rows
		if f.progressive {
			size += 136 * c.columns * c.rows
		}
	}
	return size
}

// Decode returns the rows of pixels. It may be called once.
func (f *File) Decode(ctx context.Context) ([]byte, error) {
	if err := f.allocate(); err != nil {
		return nil, err
	}
	for scans, more := 0, true; more; scans++ {
		if scans == maxScans {
			return nil, unsupported(fmt.Sprintf("it has more than %d scans", maxScans))
		}
		err := f.readScan(ctx)
		if err == nil && !f.progressive && f.covered() {
			break // as other readers do, forgive whatever follows a whole picture
		}
		if err == nil {
			more, err = f.readToScan()
		}
		if err != nil {
			return nil, err
		}
	}
	if !f.covered() {
		return nil, io.ErrUnexpectedEOF
	}
	for i := range f.components {
		c := &f.components[i]
		for at := range c.coefficients {
			idct(c.at(at%c.columns*8, at/c.columns*8), c.stride, &c.coefficients[at].block, c.quant)
		}
	}
	return f.pixels(), nil
}

// covered reports whether each component has been in a scan.
func (f *File) covered() bool {
	for i := range f.components {
		if f.components[i].quant == nil {
			return false
		}
	}
	return true
}

func (f *File) allocate() error {
	for i := range f.components {
		c := &f.components[i]
		if ceil(c.width, 8)*ceil(c.height, 8) > 8*len(f.rest) { // a block takes at least a bit
			return io.ErrUnexpectedEOF
		}
		c.stride = 8*c.columns + margin
		c.plane = make([]byte, margin+8*c.rows*c.stride+slack)
		if f.progressive {
			c.coefficients = make([]partial, c.columns*c.rows)
		}
	}
	return nil
}

// marker skips to the next marker, and returns it.
func (f *File) marker() (byte, error) {
	for {
		at := bytes.IndexByte(f.rest, 0xFF)
		if at < 0 || at+1 == len(f.rest) {
			return 0, io.ErrUnexpectedEOF
		}
		f.rest = f.rest[at+1:]
		if f.rest[0] != 0 && f.rest[0] != 0xFF {
			marker := f.rest[0]
			f.rest = f.rest[1:]
			return marker, nil
		}
	}
}

func (f *File) segment() ([]byte, error) {
	if len(f.rest) < 2 {
		return nil, io.ErrUnexpectedEOF
	}
	size := max(2, int(binary.BigEndian.Uint16(f.rest)))
	if size > len(f.rest) {
		return nil, io.ErrUnexpectedEOF
	}
	body := f.rest[2:size]
	f.rest = f.rest[size:]
	return body, nil
}

// readToScan reads segments, and reports whether they end at a scan and not at the end of the picture.
func (f *File) readToScan() (bool, error) {
	for {
		marker, err := f.marker()
		switch {
		case err != nil || marker == eoi:
			return false, err
		case marker == sos:
			return true, nil
		case marker == 1 || marker >= rst0 && marker <= soi: // these have no body
			continue
		}
		body, err := f.segment()
		if err == nil {
			err = f.readSegment(marker, body)
		}
		if err != nil {
			return false, err
		}
	}
}

func (f *File) readSegment(marker byte, body []byte) error {
	switch {
	case marker == sof0 || marker == sof1 || marker == sof2:
		return f.readFrame(body, marker == sof2)
	case marker == dht:
		return readHuffman(&f.huffman, body)
	case marker == dqt:
		return f.readQuant(body)
	case marker == dri && len(body) == 2:
		f.restart = int(binary.BigEndian.Uint16(body))
	case marker == 0xC9 || marker == 0xCA || marker == dac:
		return unsupported("it uses arithmetic coding")
	case marker&0xF0 == 0xC0 || marker == 0xF7:
		return unsupported("it is lossless or hierarchical")
	case marker == app0 && bytes.HasPrefix(body, []byte("JFIF\x00")):
		f.jfif = true
	case marker == app1 && f.Exif == nil && bytes.HasPrefix(body, []byte(exifTag)):
		f.Exif = body[len(exifTag):]
	case marker == app14 && len(body) >= adobeSize && bytes.HasPrefix(body, []byte("Adobe")):
		f.adobe = int(body[adobeSize-1])
	}
	return nil
}

func (f *File) readFrame(body []byte, progressive bool) error {
	switch {
	case f.components != nil || len(body) < 6 || len(body) != 6+3*int(body[5]):
		return errors.New("its frame header is malformed")
	case body[0] != 8:
		return unsupported(fmt.Sprintf("it has %d bits a sample", body[0]))
	case body[5] != 1 && body[5] != 3 && body[5] != 4:
		return unsupported(fmt.Sprintf("it has %d components", body[5]))
	}
	f.Height = int(binary.BigEndian.Uint16(body[1:]))
	f.Width = int(binary.BigEndian.Uint16(body[3:]))
	f.progressive = progressive
	f.components = make([]component, body[5])
	for i := range f.components {
		spec := body[6+3*i:]
		c := component{id: spec[0], h: int(spec[1] >> 4), v: int(spec[1] & 15), table: spec[2]}
		if c.h < 1 || c.h > 4 || c.v < 1 || c.v > 4 || c.table > 3 {
			return errors.New("its frame header is malformed")
		}
		f.components[i] = c
		f.hMax = max(f.hMax, c.h)
		f.vMax = max(f.vMax, c.v)
	}
	for i := range f.components {
		c := &f.components[i]
		if f.hMax%c.h != 0 || f.vMax%c.v != 0 {
			return unsupported("its colour is sampled at a fractional rate")
		}
		c.width = ceil(f.Width*c.h, f.hMax)
		c.height = ceil(f.Height*c.v, f.vMax)
		c.columns = ceil(f.Width, 8*f.hMax) * c.h
		c.rows = ceil(f.Height, 8*f.vMax) * c.v
	}
	return nil
}

func (f *File) readQuant(body []byte) error {
	for len(body) > 0 {
		size := 1 + int(body[0]>>4)
		id := body[0] & 15
		if size > 2 || id > 3 || len(body) < 1+64*size {
			return errors.New("a quantization table is malformed")
		}
		table := new([64]int32)
		for k := range table {
			for _, b := range body[1+k*size:][:size] {
				table[zigzag[k]] = table[zigzag[k]]<<8 | int32(b)
			}
		}
		f.quant[id] = table
		body = body[1+64*size:]
	}
	return nil
}
