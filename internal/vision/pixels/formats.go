package pixels

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"io"

	"golang.org/x/image/bmp"

	"github.com/tutti-gateway/tutti/internal/vision/pixels/internal/jpeg"
)

func openJPEG(data []byte) (source, error) {
	file, err := jpeg.Open(data)
	if err != nil {
		return source{}, err
	}
	return source{
		width:  file.Width,
		height: file.Height,
		exif:   file.Exif,
		memory: file.Memory(),
		decode: func(ctx context.Context) (Image, error) {
			pix, err := file.Decode(ctx)
			return Image{Width: file.Width, Height: file.Height, Channels: file.Channels(), Pix: pix}, err
		},
	}, nil
}

// standardSource returns the source for a file that a decoder like the standard library's reads. The decoder and
// fromStandard together take at most bytesPerPixel.
func standardSource(data []byte, config image.Config, bytesPerPixel int, decode func(io.Reader) (image.Image, error)) source {
	return source{
		width:  config.Width,
		height: config.Height,
		memory: bytesPerPixel * config.Width * config.Height,
		decode: func(ctx context.Context) (Image, error) {
			decoded, err := decode(contextReader{ctx, bytes.NewReader(data)})
			if err != nil {
				return Image{}, err
			}
			return fromStandard(decoded)
		},
	}
}

func openPNG(data []byte) (source, error) {
	config, err := png.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return source{}, err
	}
	const (
		signature    = 8  // the bytes before the first chunk
		framing      = 12 // a chunk's length, name and checksum
		bitsAt       = 24 // the offset of the bits a sample
		interlacedAt = 28 // the offset of the interlace method
	)
	bytesPerPixel := 5
	if data[bitsAt] == 16 {
		bytesPerPixel = 12
	}
	if data[interlacedAt] != 0 {
		bytesPerPixel *= 2
	}
	src := standardSource(data, config, bytesPerPixel, png.Decode)

	for rest := data[signature:]; !hasAt(rest, 4, "IEND"); {
		if len(rest) < framing || uint64(binary.BigEndian.Uint32(rest)) > uint64(len(rest)-framing) {
			return source{}, io.ErrUnexpectedEOF
		}
		size := int(binary.BigEndian.Uint32(rest))
		if hasAt(rest, 4, "eXIf") {
			src.exif = rest[8 : 8+size]
		}
		rest = rest[framing+size:]
	}
	return src, nil
}

func openBMP(data []byte) (source, error) {
	config, err := bmp.DecodeConfig(bytes.NewReader(data))
	if errors.Is(err, bmp.ErrUnsupported) {
		err = fmt.Errorf("it is compressed, has 16 bits a pixel, or has another %w layout", errors.ErrUnsupported)
	}
	return standardSource(data, config, 5, bmp.Decode), err
}

// fromStandard converts what a decoder has made, whose rows must have no gaps. Of 16 bits, the upper 8 are kept.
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
