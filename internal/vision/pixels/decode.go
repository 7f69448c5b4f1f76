package pixels

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"image/color"
	"io"
	"strings"

	"github.com/tutti-gateway/tutti/dag/memory"
)

// Color says which channels Decode gives.
type Color uint8

// The colours.
const (
	RGB Color = iota
	BGR
	Gray
)

// Options are the settings of Decode. The zero value gives upright RGB, with alpha dropped.
type Options struct {
	Color Color
	// Background, if not nil, shows through where the image is transparent.
	Background *color.RGBA
	// IgnoreOrientation leaves the pixels as they are stored, whatever EXIF says.
	IgnoreOrientation bool
	// MaxPixels defaults to DefaultMaxPixels.
	MaxPixels int
}

// Header is what a file says of itself.
type Header struct {
	// Format is jpeg, png, webp, gif or bmp. Its media type is "image/" and this name.
	Format string
	// Width and Height give the size of the upright image.
	Width, Height int
}

// source is a file whose header has been read.
type source struct {
	width, height int // as the image is stored
	exif          []byte
	memory        int // about how many bytes decode allocates
	decode        func(ctx context.Context) (Image, error)
}

var openers = map[string]func(data []byte) (source, error){
	"jpeg": openJPEG,
	"png":  openPNG,
	"webp": openWebP,
	"gif":  openGIF,
	"bmp":  openBMP,
}

func openSource(data []byte) (source, Header, error) {
	format := Format(data)
	if format == "" {
		return source{}, Header{}, invalidf("expected a JPEG, PNG, WebP, GIF or BMP image, but got %s", describeContent(data))
	}
	src, err := openers[format](data)
	if err == nil && min(src.width, src.height) < 1 {
		err = errors.New("its header gives it no pixels")
	}
	if err != nil {
		return source{}, Header{}, explainError(format, data, err)
	}
	header := Header{Format: format, Width: src.width, Height: src.height}
	if isTransposed(readOrientation(src.exif)) {
		header.Width, header.Height = header.Height, header.Width
	}
	return src, header, nil
}

// explainError says what a decoder's error means for the file.
func explainError(format string, data []byte, err error) error {
	name := strings.Replace(strings.ToUpper(format), "WEBP", "WebP", 1)
	cause := strings.TrimPrefix(err.Error(), format+": ")
	// Not every decoder wraps io.EOF, and the GIF decoder may not even mention it.
	lacksTrailer := format == "gif" && !bytes.HasSuffix(data, []byte("\x00;"))
	isCutShort := lacksTrailer || strings.HasSuffix(cause, io.EOF.Error())
	switch {
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		return err
	case errors.Is(err, errors.ErrUnsupported):
		return invalidf("this kind of %s is not supported: %s", name, cause)
	case isStrippedByCurl(data):
		return invalidf("the %s has lost its line breaks and zero bytes: with curl, send it with --data-binary and not -d", name)
	case isCutShort:
		return invalidf("the %s is cut short, after %d bytes", name, len(data))
	}
	return invalidf("the %s is damaged: %s", name, cause)
}

// Inspect reads a file's header and decodes nothing. Its error says what the data is, if not an image that Decode reads.
func Inspect(data []byte) (Header, error) {
	_, header, err := openSource(data)
	return header, err
}

// Decode reads a JPEG, PNG, WebP, GIF or BMP, after checking its size. data is neither written to nor kept. The image
// is charged to the context's request, so Decode may wait for memory.
func Decode(ctx context.Context, data []byte, options Options) (m Image, err error) {
	src, header, err := openSource(data)
	if err != nil {
		return Image{}, err
	}
	limit := cmp.Or(options.MaxPixels, DefaultMaxPixels)
	switch {
	case header.Width > limit/header.Height:
		return Image{}, invalidf("the image is %dx%d, and the limit is %d pixels", header.Width, header.Height, limit)
	case max(header.Width, header.Height) > MaxSide:
		return Image{}, invalidf("the image is %dx%d, and the limit is %d pixels a side", header.Width, header.Height, MaxSide)
	}

	err = memory.Borrow(ctx, src.memory+3*src.width*src.height, func() (int, error) {
		m, err = src.decode(ctx)
		if err != nil {
			return 0, explainError(header.Format, data, err)
		}
		m = options.recolor(m)
		if !options.IgnoreOrientation {
			m = m.upright(readOrientation(src.exif))
		}
		return len(m.Pix), nil
	})
	return m, err
}

// recolor gives a newly decoded image the channels that the options ask for.
func (options Options) recolor(m Image) Image {
	if options.Background != nil && m.Channels == 4 {
		m = m.blendOver(*options.Background)
	}
	switch options.Color {
	case Gray:
		return m.Gray()
	case BGR:
		m = m.RGB()
		m.swapRB() // nothing else has these pixels yet
		return m
	}
	return m.RGB()
}
