package steps

import (
	"cmp"
	"context"
	"image"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

// decode returns an image as RGB.
func decode(ctx context.Context, given record.Image) (pixels.Image, error) {
	if err := ctx.Err(); err != nil {
		return pixels.Image{}, err
	}
	m, err := given.Decode(ctx)
	if err != nil {
		return m, err
	}
	return m.RGB(), nil
}

// imageAt decodes the image under a key or, if that is empty, the only one. It returns its key.
func imageAt(ctx context.Context, in record.Record, key string) (pixels.Image, string, error) {
	given, key, err := record.Get[record.Image](in, key)
	if err != nil {
		return pixels.Image{}, key, err
	}
	m, err := decode(ctx, given)
	return m, key, under(key, err)
}

func imageOf(m pixels.Image) record.Image { return record.Image{Pixels: m.Tensor()} }

func boxOf(b boxes.Box) record.Box { return record.Box{Coords: [4]float64{b.X1, b.Y1, b.X2, b.Y2}} }

func penOf(color boxes.Color, thickness int) boxes.Pen {
	return boxes.Pen{Color: color, Thickness: max(1, thickness)}
}

// maxMade bounds the images and arrays that one step makes of one record, since a few numbers can ask for a great many.
const maxMade = 512 << 20

// made counts their bytes.
type made int

func (m *made) add(bytes int) error {
	*m += made(bytes)
	if *m > maxMade {
		return dag.Errorf(dag.TooLarge, "the step would make more than the limit of %d MiB", maxMade>>20)
	}
	return nil
}

// canvasOf returns an image to draw on, at a size. m is what was decoded from given, which is a record's value.
// Like all that the steps make, a copy counts in pixels.Hold.
func canvasOf(ctx context.Context, given any, m pixels.Image, size image.Point) (canvas boxes.Canvas, _ error) {
	if file, ok := given.(record.Image); ok && file.Pixels.Absent() && size == m.Bounds().Max {
		return boxes.Canvas{Image: m}, nil // nothing else has these pixels
	}
	if err := pixels.CheckSize(size.X, size.Y); err != nil {
		return canvas, err
	}
	err := pixels.Hold(ctx, 3*size.X*size.Y, func() (_ []byte, err error) {
		if size == m.Bounds().Max {
			canvas = boxes.NewCanvas(m)
		} else {
			canvas.Image, err = m.Resize(size.X, size.Y, pixels.OpenCVLinear)
		}
		return canvas.Pix, err
	})
	return canvas, err
}

// cut returns parts of an image, each resized unless size is zero. They share one block, so that small ones count too.
func cut(ctx context.Context, m pixels.Image, parts []image.Rectangle, size image.Point) (images []record.Image, _ error) {
	var work, result made
	for i, part := range parts {
		part = part.Intersect(m.Bounds())
		if part.Empty() {
			return nil, invalidf("box %d holds no pixel of a %dx%d image", i, m.Width, m.Height)
		}
		if err := work.add(max(part.Dx()*part.Dy(), size.X*size.Y) * m.Channels); err != nil {
			return nil, err
		}
		result += made(cmp.Or(size.X*size.Y, part.Dx()*part.Dy()) * m.Channels)
	}
	err := pixels.Hold(ctx, int(result), func() ([]byte, error) {
		block := make([]byte, 0, result)
		for _, part := range parts {
			piece, err := m.Crop(part)
			if err == nil && size != (image.Point{}) {
				piece, err = piece.Resize(size.X, size.Y, pixels.OpenCVLinear)
			}
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
			start := len(block)
			block = append(block, piece.Pix...)
			piece.Pix = slices.Clip(block[start:])
			images = append(images, imageOf(piece))
		}
		return block, nil
	})
	return images, err
}
