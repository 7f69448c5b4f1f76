// Package pixels decodes, resizes and encodes 8-bit images, with the same results as Pillow and OpenCV.
//
// An error that an image causes has the code dag.Invalid, so a step can return it as it is.
//
// Start at Image, Decode and Image.Resize. memory.go bounds the memory of all images in the process.
package pixels

import (
	"bytes"
	"image"
	"image/color"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	// DefaultMaxPixels is the most pixels that Decode takes unless it is told otherwise: a photo of 8000 by 8000.
	DefaultMaxPixels = 64_000_000
	// MaxPixels is the most pixels that a resized or padded image may have.
	MaxPixels = 64_000_000
	// MaxSide bounds the width and the height of what is decoded, resized or padded, at JPEG's own limit.
	MaxSide = 65535
)

// Type returns the type of a tensor that holds an Image: height, width and channels.
func Type() tensor.Type {
	return tensor.TypeOf(tensor.Uint8, tensor.Variable, tensor.Variable, tensor.Variable)
}

// An Image is rows of pixels with 1 channel (grey), 3 or 4 (the last is alpha), and does not know RGB from BGR. No
// exported method writes to an image, and one that has nothing to change returns the image itself, so Clone it before
// drawing.
type Image struct {
	Width, Height, Channels int
	// Pix has Height*Width*Channels bytes, with no gaps.
	Pix []byte
}

// New returns a black image. Sizes that come from a caller must pass CheckSize first.
func New(width, height, channels int) Image {
	return Image{Width: width, Height: height, Channels: channels, Pix: make([]byte, width*height*channels)}
}

// CheckSize refuses to make an image that is empty or passes MaxPixels or MaxSide.
func CheckSize(width, height int) error {
	switch {
	case width < 1 || height < 1:
		return invalidf("the image would be %dx%d, which is empty", width, height)
	case max(width, height) > MaxSide:
		return invalidf("the image would be %dx%d, and the limit is %d pixels a side", width, height, MaxSide)
	case width > MaxPixels/height:
		return invalidf("the image would be %dx%d, and the limit is %d pixels", width, height, MaxPixels)
	}
	return nil
}

// FromTensor returns the image in a uint8[H,W,C] tensor, and shares its memory.
func FromTensor(t tensor.Tensor) (Image, error) {
	if !Type().Holds(t) || t.Len() == 0 || t.Dim(2) == 2 || t.Dim(2) > 4 {
		return Image{}, invalidf("an image is uint8[height,width,channels] with 1, 3 or 4 channels "+
			"and at least one pixel, but got %s", t.Type())
	}
	return Image{Width: t.Dim(1), Height: t.Dim(0), Channels: t.Dim(2), Pix: t.Raw()}, nil
}

// Tensor returns the image as uint8[H,W,C], which shares its memory.
func (m Image) Tensor() tensor.Tensor { return tensor.New(m.Pix, m.Height, m.Width, m.Channels) }

// Bounds returns the whole image, from the origin.
func (m Image) Bounds() image.Rectangle { return image.Rect(0, 0, m.Width, m.Height) }

// Row returns the memory of one row.
func (m Image) Row(y int) []byte {
	size := m.Width * m.Channels
	return m.Pix[y*size : (y+1)*size]
}

// Clone returns a copy that the caller may write to.
func (m Image) Clone() Image {
	m.Pix = bytes.Clone(m.Pix)
	return m
}

// Crop returns the part of the image that lies within r. An empty part is an error.
func (m Image) Crop(r image.Rectangle) (Image, error) {
	inside := r.Intersect(m.Bounds())
	if inside.Empty() {
		return Image{}, invalidf("the region %v has no pixel of the %dx%d image", r, m.Width, m.Height)
	}
	return m.copyRegion(inside, color.RGBA{}), nil
}

// Pad returns the region r, which may reach past any edge, where it is filled with a colour.
// So image.Rect(-2, 0, m.Width+2, m.Height) adds two columns at each side.
func (m Image) Pad(r image.Rectangle, fill color.RGBA) (Image, error) {
	if err := CheckSize(r.Dx(), r.Dy()); err != nil {
		return Image{}, err
	}
	return m.copyRegion(r, fill), nil
}

// copyRegion returns the region r of the image, with the colour fill wherever r reaches past an edge.
func (m Image) copyRegion(r image.Rectangle, fill color.RGBA) Image {
	if r == m.Bounds() {
		return m
	}
	out := New(r.Dx(), r.Dy(), m.Channels)
	inside := r.Intersect(m.Bounds())
	if inside != r {
		out.fill(fill)
	}
	for y := inside.Min.Y; y < inside.Max.Y; y++ {
		src := m.Row(y)[inside.Min.X*m.Channels : inside.Max.X*m.Channels]
		dst := out.Row(y - r.Min.Y)[(inside.Min.X-r.Min.X)*m.Channels:]
		copy(dst, src)
	}
	return out
}

// fill paints a new image in one colour, doubling the painted part with each copy.
func (m Image) fill(c color.RGBA) {
	pixel := []byte{c.R, c.G, c.B, c.A}[:m.Channels]
	if m.Channels == 1 {
		pixel[0] = luma(c.R, c.G, c.B)
	}
	for done := copy(m.Pix, pixel); done < len(m.Pix); done *= 2 {
		copy(m.Pix[done:], m.Pix[:done])
	}
}

func invalidf(format string, args ...any) error { return dag.Errorf(dag.Invalid, format, args...) }
