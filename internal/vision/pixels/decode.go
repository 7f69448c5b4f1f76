package pixels

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"image/color"
	"io"
	"strings"
)

// Color says which channels Decode gives.
type Color uint8

// The colours.
const (
	RGB Color = iota
	BGR
	Gray
)

// Options are those of Decode. The zero value gives upright RGB, with alpha dropped.
type Options struct {
	Color Color
	// Background, if not nil, shows through where the image is transparent.
	Background *color.RGBA
	// IgnoreOrientation leaves the pixels as they are stored, whatever EXIF says.
	IgnoreOrientation bool
	// MaxPixels is DefaultMaxPixels if 0.
	MaxPixels int
}

// Header is what a file says of itself.
type Header struct {
	// Format is jpeg, png, webp, gif or bmp. With "image/" before it, it is the media type.
	Format string
	// Width and Height are those of the upright image.
	Width, Height int
}

// source is a file whose header has been read.
type source struct {
	width, height int // as it is stored
	exif          []byte
	memory        int // about what decode allocates
	decode        func(ctx context.Context) (Image, error)
}

var openers = map[string]func(data []byte) (source, error){
	"jpeg": openJPEG, "png": openPNG, "webp": openWebP, "gif": openGIF, "bmp": openBMP,
}

func open(data []byte) (source, Header, error) {
	format := Format(data)
	if format == "" {
		return source{}, Header{}, invalidf("expected a JPEG, PNG, WebP, GIF or BMP image, but got %s", describe(data))
	}
	s, err := openers[format](data)
	if err == nil && (s.width < 1 || s.height < 1) {
		err = errors.New("its header gives it no pixels")
	}
	if err != nil {
		return source{}, Header{}, blame(format, data, err)
	}
	if orientation(s.exif) > 4 {
		return s, Header{format, s.height, s.width}, nil
	}
	return s, Header{format, s.width, s.height}, nil
}

// blame says what a decoder's error means for the file.
func blame(format string, data []byte, err error) error {
	name := strings.Replace(strings.ToUpper(format), "WEBP", "WebP", 1)
	cause := strings.TrimPrefix(err.Error(), format+": ")
	switch {
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		return err
	case errors.Is(err, errors.ErrUnsupported):
		return invalidf("this kind of %s is not supported: %s", name, cause)
	case stripped(data):
		return invalidf("the %s has lost its line breaks and zero bytes: with curl, send it with --data-binary and not -d", name)
	case strings.HasSuffix(cause, io.EOF.Error()) || format == "gif" && !bytes.HasSuffix(data, []byte("\x00;")): // not all decoders wrap it, or say it
		return invalidf("the %s is cut short, after %d bytes", name, len(data))
	}
	return invalidf("the %s is damaged: %s", name, cause)
}

// Inspect reads a file's header and decodes nothing. Its error says what the data is, if not an image that Decode reads.
func Inspect(data []byte) (Header, error) {
	_, header, err := open(data)
	return header, err
}

// Decode reads a JPEG, PNG, WebP, GIF or BMP, after checking its size. It does not write to data or keep it.
// It counts as Hold does, so it may wait for memory.
func Decode(ctx context.Context, data []byte, o Options) (m Image, err error) {
	s, header, err := open(data)
	switch limit := cmp.Or(o.MaxPixels, DefaultMaxPixels); {
	case err != nil:
		return Image{}, err
	case header.Width > limit/header.Height:
		return Image{}, invalidf("the image is %dx%d, and the limit is %d pixels", header.Width, header.Height, limit)
	case max(header.Width, header.Height) > MaxSide:
		return Image{}, invalidf("the image is %dx%d, and the limit is %d pixels a side", header.Width, header.Height, MaxSide)
	}
	err = process.hold(ctx, s.memory+3*s.width*s.height, decodedQuarters, func() ([]byte, error) {
		m, err = s.decode(ctx)
		if err != nil {
			return nil, blame(header.Format, data, err)
		}
		m = o.recolor(m)
		if !o.IgnoreOrientation {
			m = m.upright(orientation(s.exif))
		}
		return m.Pix, nil
	})
	return m, err
}

func (o Options) recolor(m Image) Image {
	if o.Background != nil && m.Channels == 4 {
		m = m.over(*o.Background)
	}
	switch o.Color {
	case Gray:
		return m.Gray()
	case BGR:
		m = m.RGB()
		m.swapRB() // nothing else has these pixels yet
		return m
	}
	return m.RGB()
}
