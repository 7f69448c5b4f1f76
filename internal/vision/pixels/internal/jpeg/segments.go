package jpeg

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// The second bytes of markers, under the standard's names.
const (
	tem   = 0x01 // private use
	sof0  = 0xC0 // a baseline frame
	sof1  = 0xC1 // an extended sequential frame
	sof2  = 0xC2 // a progressive frame
	dht   = 0xC4 // Huffman tables
	sof9  = 0xC9 // a sequential frame with arithmetic coding
	sof10 = 0xCA // a progressive frame with arithmetic coding
	dac   = 0xCC // tables for arithmetic coding
	rst0  = 0xD0 // the first of eight restart markers
	soi   = 0xD8 // the start of the image
	eoi   = 0xD9 // the end of the image
	sos   = 0xDA // the start of a scan
	dqt   = 0xDB // quantization tables
	dri   = 0xDD // the restart interval
	app0  = 0xE0 // JFIF
	app1  = 0xE1 // EXIF
	app14 = 0xEE // Adobe's colour transform
	sof55 = 0xF7 // a JPEG-LS frame
)

const (
	exifTag   = "Exif\x00\x00"
	adobeSize = 12
)

var errFrame = errors.New("its frame header is malformed")

// nextMarker skips to the next marker, and returns it.
func (f *File) nextMarker() (byte, error) {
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

// nextSegment returns the body of the segment whose marker has just been read.
func (f *File) nextSegment() ([]byte, error) {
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
		marker, err := f.nextMarker()
		switch {
		case err != nil || marker == eoi:
			return false, err
		case marker == sos:
			return true, nil
		case marker == tem, marker >= rst0 && marker <= soi: // these have no body
			continue
		}
		body, err := f.nextSegment()
		if err != nil {
			return false, err
		}
		if err := f.readSegment(marker, body); err != nil {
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
		f.restartInterval = int(binary.BigEndian.Uint16(body))
	case marker == sof9 || marker == sof10 || marker == dac:
		return unsupportedError("it uses arithmetic coding")
	case marker&0xF0 == sof0 || marker == sof55:
		return unsupportedError("it is lossless or hierarchical")
	case marker == app0 && bytes.HasPrefix(body, []byte("JFIF\x00")):
		f.jfif = true
	case marker == app1 && f.Exif == nil && bytes.HasPrefix(body, []byte(exifTag)):
		f.Exif = body[len(exifTag):]
	case marker == app14 && len(body) >= adobeSize && bytes.HasPrefix(body, []byte("Adobe")):
		f.adobeTransform = int(body[adobeSize-1])
	}
	return nil
}

// readFrame reads the frame header: the size of the picture, and its components.
func (f *File) readFrame(body []byte, progressive bool) error {
	if f.components != nil || len(body) < 6 {
		return errFrame
	}
	sampleBits := body[0]
	count := int(body[5])
	switch {
	case len(body) != 6+3*count:
		return errFrame
	case sampleBits != 8:
		return unsupportedError(fmt.Sprintf("it has %d bits a sample", sampleBits))
	case count != 1 && count != 3 && count != 4:
		return unsupportedError(fmt.Sprintf("it has %d components", count))
	}

	f.Height = int(binary.BigEndian.Uint16(body[1:]))
	f.Width = int(binary.BigEndian.Uint16(body[3:]))
	f.progressive = progressive
	f.components = make([]component, count)
	for i := range f.components {
		spec := body[6+3*i:]
		c := component{id: spec[0], h: int(spec[1] >> 4), v: int(spec[1] & 15), quantID: spec[2]}
		if c.h < 1 || c.h > 4 || c.v < 1 || c.v > 4 || c.quantID > 3 {
			return errFrame
		}
		f.components[i] = c
		f.hMax = max(f.hMax, c.h)
		f.vMax = max(f.vMax, c.v)
	}
	return f.sizeComponents()
}

// sizeComponents works out the size of each component from its rates of sampling.
func (f *File) sizeComponents() error {
	for i := range f.components {
		c := &f.components[i]
		if f.hMax%c.h != 0 || f.vMax%c.v != 0 {
			return unsupportedError("its colour is sampled at a fractional rate")
		}
		c.width = ceilDiv(f.Width*c.h, f.hMax)
		c.height = ceilDiv(f.Height*c.v, f.vMax)
		c.columns = ceilDiv(f.Width, 8*f.hMax) * c.h
		c.rows = ceilDiv(f.Height, 8*f.vMax) * c.v
	}
	return nil
}

// readQuant reads a segment of quantization tables.
func (f *File) readQuant(body []byte) error {
	for len(body) > 0 {
		size := 1 + int(body[0]>>4) // the bytes of an entry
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
