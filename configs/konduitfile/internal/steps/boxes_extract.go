package steps

import (
	"cmp"
	"context"
	"image"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

// extract is the step EXTRACT_BOUNDING_BOX.
type extract struct {
	boxKeys
	OutputName string  `key:"outputName" doc:"The key of the result. Left out, that of the image."`
	KeepOthers bool    `key:"keepOtherFields" doc:"Keeps all keys but the image and the boxes."`
	Aspect     float64 `key:"aspectRatio" min:"0.001" max:"1000" doc:"The width / height to which each box's short side grows."`
}

func newExtract() dag.Config {
	return &extract{boxKeys: boxKeys{Conversion: defaultConversion}, KeepOthers: true}
}

func (c *extract) resizes() bool { return c.ResizeW > 0 && c.ResizeH > 0 }

func (c *extract) Check(context.Context, *dag.Site) (dag.Signature, error) {
	if err := pixels.CheckSize(c.ResizeW, c.ResizeH); err != nil && c.resizes() {
		return dag.Signature{}, dag.KeyErrorf("resizeW", "%w", err)
	}
	return perRecord(c.run).signature(), nil
}

func (c *extract) run(ctx context.Context, _ *dag.Request, in record.Record) (record.Record, error) {
	found, err := c.read(ctx, in)
	if err != nil {
		return in, err
	}

	parts := make([]image.Rectangle, len(found.boxes))
	for i, box := range found.boxes {
		box = box.Pixels(found.Width, found.Height).WithAspect(c.Aspect)
		edges := box.Round()
		// Konduit rounds the corner and the size, not each edge.
		parts[i] = boxes.Box{X2: box.Width(), Y2: box.Height()}.Round().Add(edges.Min)
		if !edges.In(found.Bounds()) {
			return in, invalidf("key %q: box %d is %v in pixels, which reaches past the edge of a %dx%d image",
				found.boxKey, i, edges, found.Width, found.Height)
		}
	}

	var size image.Point
	if c.resizes() {
		size = image.Pt(c.ResizeW, c.ResizeH)
	}
	images, err := cropAll(ctx, found.Image, parts, size)
	if err != nil {
		return in, inKey(found.boxKey, err)
	}

	var result any = record.ListOf(images...)
	if !found.isList {
		result = images[0]
	}
	out := record.Of(cmp.Or(c.OutputName, found.imageKey), result)
	if c.KeepOthers {
		out = withOtherKeys(out, in, found.imageKey, found.boxKey)
	}
	return out, nil
}
