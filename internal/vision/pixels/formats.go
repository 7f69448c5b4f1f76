package pixels

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"image/png"
	"io"
	"slices"

	"golang.org/x/image/bmp"

	"github.com/tutti-gateway/tutti/internal/vision/pixels/internal/jpeg"
)

func openJPEG(data []byte) (source, error) {
	f, err := jpeg.Open(data)
	if err != nil {
		return source{}, err
	}
	return source{f.Width, f.Height, f.Exif, f.Memory(), func(ctx context.Context) (Image, error) {
		pix, err := f.Decode(ctx)
		return Image{f.Width, f.Height, f.Channels(), pix}, err
	}}, nil
}

// standardSource is a file that a decoder of the standard library's form reads. That and fromStandard take at
// most depth bytes a pixel.
func standardSource(data []byte, config image.Config, depth int, decode func(io.Reader) (image.Image, error)) source {
	return source{config.Width, config.Height, nil, depth * config.Width * config.Height, func(context.Context) (Image, error) {
		decoded, err := decode(bytes.NewReader(data))
		if err != nil {
			return Image{}, err
		}
		return fromStandard(decoded)
	}}
}

func openPNG(data []byte) (source, error) {
	config, err := png.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return source{}, err
	}
	const signature, framing, bitsAt, interlacedAt = 8, 12, 24, 28
	depth := 5
	if data[bitsAt] == 16 {
		depth = 12
	}
	s := standardSource(data, config, depth<<min(1, data[interlacedAt]), png.Decode)
	for rest := data[signature:]; !at(rest, 4, "IEND"); {
		if len(rest) < framing || uint64(binary.BigEndian.Uint32(rest)) > uint64(len(rest)-framing) {
			return source{}, io.ErrUnexpectedEOF
		}
		size := int(binary.BigEndian.Uint32(rest))
		if at(rest, 4, "eXIf") {
			s.exif = rest[8 : 8+size]
		}
		rest = rest[framing+size:]
	}
	return s, nil
}

func openBMP(data []byte) (source, error) {
	config, err := bmp.DecodeConfig(bytes.NewReader(data))
	if errors.Is(err, bmp.ErrUnsupported) {
		err = fmt.Errorf("it is compressed, has 16 bits a pixel, or has another %w layout", errors.ErrUnsupported)
	}
	return standardSource(data, config, 5, bmp.Decode), err
}

func openGIF(data []byte) (source, error) {
	config, err := gif.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return source{}, err
	}
	return standardSource(data, config, 6, func(io.Reader) (image.Image, error) { return decodeGIF(data, config) }), nil
}

// decodeGIF returns the first frame on the whole canvas. image/gif would forget the colour of transparent pixels,
// which shows once alpha is dropped, so it is not told of them.
func decodeGIF(data []byte, config image.Config) (image.Image, error) {
	const screenSize, extension, control = 13, 0x21, 0xF9
	global, _ := config.ColorModel.(color.Palette)
	data = slices.Clone(data)
	transparent := -1
	for i := screenSize + 3*len(global); i+6 < len(data) && data[i] == extension; i++ {
		if data[i+1] == control && data[i+3]&1 != 0 {
			data[i+3], transparent = data[i+3]&^1, int(data[i+6])
		}
		for i += 2; i < len(data) && data[i] != 0; {
			i += 1 + int(data[i])
		}
	}
	decoded, err := gif.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	frame := decoded.(*image.Paletted)
	canvas := image.NewPaletted(image.Rect(0, 0, config.Width, config.Height), frame.Palette)
	if transparent >= 0 && transparent < len(frame.Palette) {
		c := frame.Palette[transparent].(color.RGBA)
		canvas.Palette[transparent] = color.NRGBA{R: c.R, G: c.G, B: c.B}
		for i := range canvas.Pix {
			canvas.Pix[i] = byte(transparent)
		}
	}
	for y := range frame.Rect.Dy() {
		copy(canvas.Pix[canvas.PixOffset(frame.Rect.Min.X, frame.Rect.Min.Y+y):], frame.Pix[y*frame.Stride:][:frame.Rect.Dx()])
	}
	return canvas, nil
}

// fromStandard takes what a decoder has made, whose rows have no gaps. Of 16 bits it keeps the upper 8.
func fromStandard(decoded image.Image) (Image, error) {
	m := Image{Width: decoded.Bounds().Dx(), Height: decoded.Bounds().Dy(), Channels: 4}
	switch d := decoded.(type) {
	case *image.Gray:
		m.Channels = 1
		m.Pix = d.Pix
	case *image.Gray16:
		m.Channels = 1
		m.Pix = upperBytes(d.Pix)
	case *image.NRGBA:
		m.Pix = d.Pix
	case *image.RGBA: // decoders use it only for what is opaque
		m.Pix = d.Pix
	case *image.NRGBA64:
		m.Pix = upperBytes(d.Pix)
	case *image.RGBA64:
		m.Pix = upperBytes(d.Pix)
	case *image.Paletted:
		var palette [256][4]byte
		for i, entry := range d.Palette {
			c := color.NRGBAModel.Convert(entry).(color.NRGBA)
			palette[i] = [4]byte{c.R, c.G, c.B, c.A}
		}
		m.Pix = make([]byte, 4*len(d.Pix))
		for i, index := range d.Pix {
			*(*[4]byte)(m.Pix[4*i:]) = palette[index]
		}
	case *image.YCbCr:
		return fromVP8(d, nil), nil
	case *image.NYCbCrA:
		return fromVP8(&d.YCbCr, d.A), nil
	default:
		return Image{}, fmt.Errorf("its pixels are of the %w type %T", errors.ErrUnsupported, d)
	}
	return m, nil
}

func upperBytes(wide []byte) []byte {
	out := make([]byte, len(wide)/2)
	for i := range out {
		out[i] = wide[2*i]
	}
	return out
}
