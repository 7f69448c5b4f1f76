package steps

import (
	"cmp"
	"context"
	"image"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

// decodeRGB returns an image as RGB.
func decodeRGB(ctx context.Context, given record.Image) (pixels.Image, error) {
	if err := ctx.Err(); err != nil {
		return pixels.Image{}, err
	}
	m, err := given.Decode(ctx)
	if err != nil {
		return m, err
	}
	return m.RGB(), nil
}

// imageAt decodes the image under a key, and returns the key too. An empty key stands for the only image.
func imageAt(ctx context.Context, in record.Record, key string) (pixels.Image, string, error) {
	given, key, err := record.Get[record.Image](in, key)
	if err != nil {
		return pixels.Image{}, key, err
	}
	m, err := decodeRGB(ctx, given)
	return m, key, inKey(key, err)
}

func imageOf(m pixels.Image) record.Image { return record.Image{Pixels: m.Tensor()} }

func boxOf(b boxes.Box) record.Box { return record.Box{Coords: [4]float64{b.X1, b.Y1, b.X2, b.Y2}} }

func penOf(color boxes.Color, thickness int) boxes.Pen {
	return boxes.Pen{Color: color, Thickness: max(1, thickness)}
}

// maxOutputBytes bounds the images and arrays that one step makes of one record, since a few numbers can ask for a great many.
// It is a bound on time: making one image cannot be interrupted.
const maxOutputBytes = 512 << 20

// outputBudget counts bytes against maxOutputBytes.
type outputBudget int

func (m *outputBudget) add(bytes int) error {
	*m += outputBudget(bytes)
	if *m > maxOutputBytes {
		return dag.Errorf(dag.TooLarge, "the step would make more than the limit of %d MiB", maxOutputBytes>>20)
	}
	return nil
}

// canvasOf returns an image to draw on, at a size. given is a record's value, and m is what was decoded from it.
func canvasOf(ctx context.Context, given any, m pixels.Image, size image.Point) (canvas boxes.Canvas, _ error) {
	sameSize := size == m.Bounds().Max
	if file, ok := given.(record.Image); ok && file.Pixels.Absent() && sameSize {
		return boxes.Canvas{Image: m}, nil // nothing else has these pixels
	}
	if err := pixels.CheckSize(size.X, size.Y); err != nil {
		return canvas, err
	}
	if err := memory.Charge(ctx, 3*size.X*size.Y); err != nil {
		return canvas, err
	}
	if sameSize {
		return boxes.NewCanvas(m), nil
	}
	resized, err := m.Resize(size.X, size.Y, pixels.OpenCVLinear)
	return boxes.Canvas{Image: resized}, err
}

// cropAll returns parts of an image, each resized unless size is zero.
func cropAll(ctx context.Context, m pixels.Image, parts []image.Rectangle, size image.Point) ([]record.Image, error) {
	total, err := cropAllSize(m, parts, size)
	if err != nil {
		return nil, err
	}
	if err := memory.Charge(ctx, total); err != nil {
		return nil, err
	}

	var images []record.Image
	for _, part := range parts {
		cropped, err := cropAndResize(m, part, size)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		images = append(images, imageOf(cropped))
	}
	return images, nil
}

// cropAllSize returns the bytes of cropAll's result, and of the largest part that is cut only to be resized.
// It refuses an empty part, and more work than maxOutputBytes.
func cropAllSize(m pixels.Image, parts []image.Rectangle, size image.Point) (int, error) {
	var work outputBudget
	var total, largest int
	resizedArea := size.X * size.Y
	for i, part := range parts {
		part = part.Intersect(m.Bounds())
		if part.Empty() {
			return 0, invalidf("box %d holds no pixel of a %dx%d image", i, m.Width, m.Height)
		}
		area := part.Dx() * part.Dy()
		if err := work.add(max(area, resizedArea) * m.Channels); err != nil {
			return 0, err
		}
		total += cmp.Or(resizedArea, area)
		if resizedArea > 0 {
			largest = max(largest, area)
		}
	}
	return (total + largest) * m.Channels, nil
}

func cropAndResize(m pixels.Image, part image.Rectangle, size image.Point) (pixels.Image, error) {
	cropped, err := m.Crop(part)
	if err != nil || size == (image.Point{}) {
		return cropped, err
	}
	return cropped.Resize(size.X, size.Y, pixels.OpenCVLinear)
}
