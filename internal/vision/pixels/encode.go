package pixels

import (
	"bytes"
	"context"
	"image"
	"image/jpeg"
	"image/png"
)

// PNG encodes the image, as grey, RGB or RGBA. Speed comes before size.
func (m Image) PNG() ([]byte, error) { return m.PNGContext(context.Background()) }

// PNGContext is PNG, and fails soon after ctx ends.
func (m Image) PNGContext(ctx context.Context) ([]byte, error) {
	var out bytes.Buffer
	encoder := png.Encoder{CompressionLevel: png.BestSpeed}
	if err := encoder.Encode(contextWriter{ctx, &out}, m.toStandard()); err != nil {
		return nil, invalidf("the image cannot be a PNG: %w", err)
	}
	return out.Bytes(), nil
}

// JPEG encodes the image, as grey or RGB, with a quality from 1 to 100. Alpha is dropped.
func (m Image) JPEG(quality int) ([]byte, error) {
	if m.Channels == 4 {
		m = m.RGB()
	}
	var out bytes.Buffer
	if err := jpeg.Encode(&out, m.toStandard(), &jpeg.Options{Quality: quality}); err != nil {
		return nil, invalidf("the %dx%d image cannot be a JPEG: %w", m.Width, m.Height, err)
	}
	return out.Bytes(), nil
}

func (m Image) toStandard() image.Image {
	switch m.Channels {
	case 1:
		return &image.Gray{Pix: m.Pix, Stride: m.Width, Rect: m.Bounds()}
	case 4:
		return &image.NRGBA{Pix: m.Pix, Stride: 4 * m.Width, Rect: m.Bounds()}
	}
	out := image.NewRGBA(m.Bounds())
	for i := range m.Width * m.Height {
		from := m.Pix[3*i:][:3]
		to := out.Pix[4*i:][:4]
		to[0] = from[0]
		to[1] = from[1]
		to[2] = from[2]
		to[3] = 255
	}
	return out
}
