package record

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

// Decode returns the image's pixels, which are upright RGB if they come from a file.
func (m Image) Decode(ctx context.Context) (pixels.Image, error) {
	if !m.Pixels.Absent() {
		return pixels.FromTensor(m.Pixels)
	}
	return pixels.Decode(ctx, unview(m.File), pixels.Options{})
}

// PNG returns the image in the one format that Konduit's clients read. The caller must not write to it.
func (m Image) PNG(ctx context.Context) ([]byte, error) {
	if file := unview(m.File); pixels.Format(file) == "png" {
		return file, nil
	}
	decoded, err := m.Decode(ctx)
	if err != nil {
		return nil, err
	}
	return decoded.PNG()
}

// Writable returns the record with each file of an image as a whole PNG, so that no image can fail a writer.
func (r Record) Writable(ctx context.Context) (_ Record, err error) {
	r.fields, err = writableFields(ctx, r.fields)
	if err == nil {
		r.meta, err = writableFields(ctx, r.meta)
	}
	return r, err
}

func writableFields(ctx context.Context, fields []Field) (_ []Field, err error) {
	fields = slices.Clone(fields)
	for i, field := range fields {
		fields[i].Value, err = writable(ctx, field.Value)
		if err != nil {
			return nil, within(field.Key, 0, err)
		}
	}
	return fields, nil
}

func writable(ctx context.Context, value any) (_ any, err error) {
	switch v := value.(type) {
	case Image:
		decoded, err := v.Decode(ctx)
		if err != nil || !v.Pixels.Absent() || pixels.Format(unview(v.File)) == "png" {
			return v, err
		}
		file, err := decoded.PNG()
		return Image{File: view(file)}, err
	case Record:
		return v.Writable(ctx)
	case List:
		v.items = slices.Clone(v.items)
		for i := 0; i < len(v.items) && err == nil; i++ {
			v.items[i], err = writable(ctx, v.items[i])
		}
		return v, err
	}
	return value, nil
}

// image checks the header of a file that a caller has sent, and takes over its memory.
func (b *budget) image(file []byte) (Image, error) {
	header, err := pixels.Inspect(file)
	if err != nil {
		return Image{}, err
	}
	b.pixels += header.Width * header.Height
	if b.pixels > maxPixels {
		return Image{}, dag.Errorf(dag.TooLarge, "with an image of %d by %d, the record passes the limit of %d pixels", header.Width, header.Height, maxPixels)
	}
	return Image{File: view(file)}, nil
}
