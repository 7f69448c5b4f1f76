package pixels

import (
	"bytes"
	"context"
	"image"
	"image/color"
	"image/gif"
	"slices"
)

func openGIF(data []byte) (source, error) {
	config, err := gif.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return source{}, err
	}
	src := source{width: config.Width, height: config.Height, memory: 6 * config.Width * config.Height}
	src.decode = func(ctx context.Context) (Image, error) {
		decoded, err := decodeGIF(ctx, data, config)
		if err != nil {
			return Image{}, err
		}
		return fromStandard(decoded)
	}
	return src, nil
}

// decodeGIF returns the first frame on the whole canvas. image/gif would forget the colour of transparent pixels,
// which shows once alpha is dropped, so the transparency is hidden from it.
func decodeGIF(ctx context.Context, data []byte, config image.Config) (image.Image, error) {
	global, _ := config.ColorModel.(color.Palette)
	data = slices.Clone(data)
	transparent := clearTransparency(data, len(global))
	decoded, err := gif.Decode(contextReader{ctx, bytes.NewReader(data)})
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
		start := canvas.PixOffset(frame.Rect.Min.X, frame.Rect.Min.Y+y)
		copy(canvas.Pix[start:], frame.Pix[y*frame.Stride:][:frame.Rect.Dx()])
	}
	return canvas, nil
}

// clearTransparency turns off the transparency of a GIF's first frame, in place. It returns the index of the colour that
// was transparent, or -1.
func clearTransparency(data []byte, globalColors int) int {
	const (
		screenSize     = 13 // the bytes before the global palette
		extension      = 0x21
		graphicControl = 0xF9
		hasTransparent = 1
	)
	transparent := -1
	for i := screenSize + 3*globalColors; i+6 < len(data) && data[i] == extension; i++ {
		if data[i+1] == graphicControl && data[i+3]&hasTransparent != 0 {
			data[i+3] &^= hasTransparent
			transparent = int(data[i+6])
		}
		// Skip the extension's blocks, each of which starts with its length.
		for i += 2; i < len(data) && data[i] != 0; {
			i += 1 + int(data[i])
		}
	}
	return transparent
}
