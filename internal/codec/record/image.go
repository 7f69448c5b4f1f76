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
	return pixels.Decode(ctx, asBytes(m.File), pixels.Options{})
}

// PNG returns the image in the one format that Konduit's clients read. The caller must not write to it.
func (m Image) PNG(ctx context.Context) ([]byte, error) {
	if file := asBytes(m.File); pixels.Format(file) == "png" {
		return file, nil
	}
	decoded, err := m.Decode(ctx)
	if err != nil {
		return nil, err
	}
	return decoded.PNG()
}

// Writable returns the record with every image file checked and made a PNG, so that no image can fail a writer.
func (r Record) Writable(ctx context.Context) (_ Record, err error) {
	r.fields, err = writableFields(ctx, r.fields)
	if err != nil {
		return r, err
	}
	r.meta, err = writableFields(ctx, r.meta)
	return r, err
}

func writableFields(ctx context.Context, fields []Field) (_ []Field, err error) {
	fields = slices.Clone(fields)
	for i, field := range fields {
		fields[i].Value, err = writable(ctx, field.Value)
		if err != nil {
			return nil, inKey(field.Key, err)
		}
	}
	return fields, nil
}

func writable(ctx context.Context, value any) (_ any, err error) {
	switch v := value.(type) {
	case Image:
		decoded, err := v.Decode(ctx)
		if err != nil {
			return v, err
		}
		if !v.Pixels.Absent() || pixels.Format(asBytes(v.File)) == "png" {
			return v, nil
		}
		file, err := decoded.PNG()
		return Image{File: asString(file)}, err
	case Record:
		return v.Writable(ctx)
	case List:
		v.items = slices.Clone(v.items)
		for i, item := range v.items {
			v.items[i], err = writable(ctx, item)
			if err != nil {
				return v, err
			}
		}
		return v, nil
	}
	return value, nil
}

// newImage checks the header of a file that a caller has sent, and takes over its memory.
func (b *budget) newImage(file []byte) (Image, error) {
	header, err := pixels.Inspect(file)
	if err != nil {
		return Image{}, err
	}
	b.pixels += header.Width * header.Height
	if b.pixels > maxPixels {
		return Image{}, dag.Errorf(dag.TooLarge, "with an image of %d by %d, the record passes the limit of %d pixels",
			header.Width, header.Height, maxPixels)
	}
	return Image{File: asString(file)}, nil
}
