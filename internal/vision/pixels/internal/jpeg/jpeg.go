// Package jpeg decodes baseline and progressive JPEG files to the very pixels that libjpeg-turbo gives by default, with
// its accurate integer transform and its smooth upsampling of colour. image/jpeg differs in both, and is much slower.
//
// Where libjpeg warns of damaged data and paints the rest grey, this package returns an error.
//
// Start at Open and File.Decode. Decoding goes through segments.go (headers), scan.go and progressive.go
// (coefficients), idct.go (samples) and color.go (pixels). The terms are those of the standard, ITU-T T.81: a block is
// 8 by 8 samples of one component, with one DC and 63 AC coefficients, and an MCU is the blocks of a scan's components
// that cover one place in the picture.
package jpeg

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// maxScans bounds the passes over the image, each of which may cost its file only a few bytes. Encoders write about ten.
const maxScans = 100

// File is a JPEG whose segments have been read up to its first scan.
// An error wraps io.ErrUnexpectedEOF if the file is cut short, and errors.ErrUnsupported if it is of a rare kind.
type File struct {
	Width, Height int
	// Exif is the TIFF structure of the file's first EXIF segment, if any.
	Exif []byte

	rest            []byte // what has not been read
	components      []component
	progressive     bool
	hMax, vMax      int // the largest h and v of the components
	jfif            bool
	adobeTransform  int // the colour transform that Adobe's segment names, or -1
	restartInterval int // the MCUs between restart markers, or 0
	quant           [4]*[64]int32
	huffman         [2][4][]byte // the definitions of the tables for DC and AC
	bits            bitReader
}

// A component is one channel of the picture, such as luma.
type component struct {
	id            byte
	quantID       byte               // the number of its quantization table
	h, v          int                // its blocks in an MCU, across and down
	width, height int                // in its own samples
	columns, rows int                // in blocks, to the end of the last MCU
	quant         *[64]int32         // nil until the component's first scan
	coefficients  []progressiveBlock // of a progressive file
	plane         []byte             // the samples, row by row
	stride        int
}

const (
	// margin is the room between the rows of a plane, for a sample before and after each.
	margin = 8
	// slack is the room for vector loads past the end of a plane or a buffer.
	slack = 64
)

// at returns the plane from a sample on.
func (c *component) at(x, y int) []byte { return c.plane[margin+y*c.stride+x:] }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// An unsupportedError is errors.ErrUnsupported, with its own message.
type unsupportedError string

func (u unsupportedError) Error() string { return string(u) }
func (unsupportedError) Unwrap() error   { return errors.ErrUnsupported }

// Open reads the header of data, which begins with a JPEG's first marker.
func Open(data []byte) (*File, error) {
	f := &File{rest: data[min(2, len(data)):], adobeTransform: -1}
	hasScan, err := f.readToScan()
	if err != nil {
		return nil, err
	}
	if !hasScan || f.components == nil {
		return nil, errors.New("it has no picture")
	}
	return f, nil
}

// Channels returns 1 for grey, and otherwise 3, for RGB.
func (f *File) Channels() int { return min(3, len(f.components)) }

// Memory returns about how many bytes Decode allocates.
func (f *File) Memory() int {
	size := f.Width*f.Height*f.Channels() + len(f.rest)
	for _, c := range f.components {
		size += 64 * c.columns * c.rows
		if f.progressive {
			size += 136 * c.columns * c.rows // the size of a progressiveBlock
		}
	}
	return size
}

// Decode returns the rows of pixels. Call it at most once.
func (f *File) Decode(ctx context.Context) ([]byte, error) {
	if err := f.allocate(); err != nil {
		return nil, err
	}
	if err := f.readScans(ctx); err != nil {
		return nil, err
	}
	if !f.allScanned() {
		return nil, io.ErrUnexpectedEOF
	}

	// The blocks of a sequential file were transformed as they were read, and it has no coefficients here.
	for i := range f.components {
		c := &f.components[i]
		for at := range c.coefficients {
			idct(c.at(at%c.columns*8, at/c.columns*8), c.stride, &c.coefficients[at].block, c.quant)
		}
	}
	return f.pixels(), nil
}

// readScans reads each scan, and the segments between them, to the end of the picture.
func (f *File) readScans(ctx context.Context) error {
	for range maxScans {
		if err := f.readScan(ctx); err != nil {
			return err
		}
		if !f.progressive && f.allScanned() {
			return nil // as other readers do, forgive whatever follows a whole picture
		}
		if hasScan, err := f.readToScan(); err != nil || !hasScan {
			return err
		}
	}
	return unsupportedError(fmt.Sprintf("it has more than %d scans", maxScans))
}

// allScanned reports whether each component has been in a scan.
func (f *File) allScanned() bool {
	for i := range f.components {
		if f.components[i].quant == nil {
			return false
		}
	}
	return true
}

// allocate makes the planes, unless the file is too short to fill them.
func (f *File) allocate() error {
	for i := range f.components {
		c := &f.components[i]
		if ceilDiv(c.width, 8)*ceilDiv(c.height, 8) > 8*len(f.rest) { // a block takes at least a bit
			return io.ErrUnexpectedEOF
		}
		c.stride = 8*c.columns + margin
		c.plane = make([]byte, margin+8*c.rows*c.stride+slack)
		if f.progressive {
			c.coefficients = make([]progressiveBlock, c.columns*c.rows)
		}
	}
	return nil
}
