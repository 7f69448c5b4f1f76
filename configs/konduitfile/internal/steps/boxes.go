package steps

import (
	"cmp"
	"context"
	"errors"
	"image"
	"math"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

// boxed has the keys of the steps that take an image and its boxes.
type boxed struct {
	ImageName  string     `key:"imageName" doc:"The image. Left out, the only one."`
	BoxName    string     `key:"bboxName" doc:"The box or the list of them. Left out, the only one."`
	Conversion conversion `key:"imageToNDArrayConfig" doc:"How the image was cropped for the model that found the boxes."`
	ResizeH    int        `key:"resizeH" min:"0" max:"65536" doc:"A height in pixels."`
	ResizeW    int        `key:"resizeW" min:"0" max:"65536" doc:"A width in pixels."`
}

// scene is an image with its boxes.
type scene struct {
	pixels.Image
	imageKey, boxKey string
	isList           bool
	given            []record.Box
	boxes            []boxes.Box // the same, in fractions of the whole image
}

func (c *boxed) read(ctx context.Context, in record.Record) (s scene, err error) {
	s.given, s.boxKey, s.isList, err = record.GetAll[record.Box](in, c.BoxName)
	if err != nil {
		return s, err
	}
	if len(s.given) > dag.MaxPieces {
		return s, dag.Errorf(dag.TooLarge, "key %q has %d boxes, and the limit is %d", s.boxKey, len(s.given), dag.MaxPieces)
	}
	s.Image, s.imageKey, err = imageAt(ctx, in, c.ImageName)
	if err != nil {
		return s, err
	}
	region := c.Conversion.fractions(s.Image)
	for i, given := range s.given {
		x1, y1, x2, y2 := given.Corners()
		box := boxes.Box{X1: min(x1, x2), Y1: min(y1, y2), X2: max(x1, x2), Y2: max(y1, y2)}.Within(region)
		if !box.Pixels(s.Width, s.Height).Finite() {
			return s, invalidf("key %q: box %d has a coordinate that is not finite", s.boxKey, i)
		}
		s.boxes = append(s.boxes, box)
	}
	return s, nil
}

type extract struct {
	boxed
	OutputName string  `key:"outputName" doc:"The key of the result. Left out, that of the image."`
	KeepOthers bool    `key:"keepOtherFields" doc:"Keeps all keys but the image and the boxes."`
	Aspect     float64 `key:"aspectRatio" min:"0.001" max:"1000" doc:"The width / height to which each box's short side grows."`
}

func newExtract() dag.Config {
	return &extract{boxed: boxed{Conversion: defaultConversion}, KeepOthers: true}
}

func (c *extract) resizes() bool { return c.ResizeW > 0 && c.ResizeH > 0 }

func (c *extract) Check(context.Context, *dag.Site) (dag.Signature, error) {
	if err := pixels.CheckSize(c.ResizeW, c.ResizeH); err != nil && c.resizes() {
		return dag.Signature{}, dag.KeyErrorf("resizeW", "%w", err)
	}
	return perRecord(c.run).signature(), nil
}

func (c *extract) run(ctx context.Context, _ *dag.Request, in record.Record) (record.Record, error) {
	s, err := c.read(ctx, in)
	if err != nil {
		return in, err
	}
	parts := make([]image.Rectangle, len(s.boxes))
	for i, box := range s.boxes {
		box = box.Pixels(s.Width, s.Height).WithAspect(c.Aspect)
		edges := box.Round()
		// Konduit rounds the corner and the size, not each edge.
		parts[i] = boxes.Box{X2: box.Width(), Y2: box.Height()}.Round().Add(edges.Min)
		if !edges.In(s.Bounds()) {
			return in, invalidf("key %q: box %d is %v in pixels, which reaches past the edge of a %dx%d image", s.boxKey, i, edges, s.Width, s.Height)
		}
	}
	var size image.Point
	if c.resizes() {
		size = image.Pt(c.ResizeW, c.ResizeH)
	}
	images, err := cut(ctx, s.Image, parts, size)
	if err != nil {
		return in, under(s.boxKey, err)
	}
	var result any = record.ListOf(images...)
	if !s.isList {
		result = images[0]
	}
	out := record.Of(cmp.Or(c.OutputName, s.imageKey), result)
	if c.KeepOthers {
		out = followedBy(out, in, s.imageKey, s.boxKey)
	}
	return out, nil
}

type drawBoxes struct {
	boxed
	DrawLabel       bool            `key:"drawLabel" doc:"Writes each box's label."`
	DrawProbability bool            `key:"drawProbability" doc:"Writes its probability."`
	ClassColors     dag.Map[string] `key:"classColors" doc:"The colour of each label."`
	Color           string          `key:"color" doc:"The colour of the other boxes."`
	Thickness       int             `key:"lineThickness" max:"1000" doc:"In pixels."`
	Scale           string          `key:"scale" enum:"NONE,AT_LEAST,AT_MOST" doc:"Enlarges or shrinks the image against resizeW and resizeH first."`
	DrawRegion      bool            `key:"drawCropRegion" doc:"Outlines the crop of imageToNDArrayConfig too."`
	RegionColor     string          `key:"cropRegionColor" doc:"The colour of that."`

	colors             map[string]boxes.Color
	color, regionColor boxes.Color
}

func newDrawBoxes() dag.Config {
	return &drawBoxes{boxed: boxed{Conversion: defaultConversion}, Color: "lime", Thickness: 1, Scale: "NONE", RegionColor: "blue"}
}

func (c *drawBoxes) Check(context.Context, *dag.Site) (dag.Signature, error) {
	errs := make([]error, 3+len(c.ClassColors))
	c.color, errs[0] = boxes.ColorOf("color", c.Color)
	c.regionColor, errs[1] = boxes.ColorOf("cropRegionColor", c.RegionColor)
	if c.Scale == "AT_MOST" && min(c.ResizeW, c.ResizeH) == 0 || c.Scale == "AT_LEAST" && max(c.ResizeW, c.ResizeH) == 0 {
		errs[2] = dag.KeyErrorf("scale", "%s needs resizeW and resizeH", c.Scale)
	}
	c.colors = map[string]boxes.Color{}
	for i, entry := range c.ClassColors {
		c.colors[entry.Key], errs[3+i] = boxes.ColorOf("classColors", entry.Value)
	}
	return perRecord(c.run).signature(), errors.Join(errs...)
}

func (c *drawBoxes) run(ctx context.Context, _ *dag.Request, in record.Record) (record.Record, error) {
	s, err := c.read(ctx, in)
	if err != nil {
		return in, err
	}
	canvas, err := canvasOf(ctx, in.Value(s.imageKey), s.Image, c.scaled(s.Image))
	if err != nil {
		return in, under(s.imageKey, err)
	}
	for i, box := range s.boxes {
		if err := ctx.Err(); err != nil {
			return in, err
		}
		c.draw(canvas, box, s.given[i])
	}
	if c.DrawRegion && c.Conversion.resizes() {
		region := c.Conversion.fractions(s.Image).Pixels(canvas.Width, canvas.Height)
		canvas.Outline(region.Round(), penOf(c.regionColor, c.Thickness))
	}
	return record.Of(s.imageKey, imageOf(canvas.Image)), nil
}

func (c *drawBoxes) draw(canvas boxes.Canvas, box boxes.Box, given record.Box) {
	pen := penOf(c.color, c.Thickness)
	outline := box.Pixels(canvas.Width, canvas.Height).Truncate()
	if color, listed := c.colors[given.Label]; listed {
		pen.Color = color
	}
	canvas.Outline(outline, pen)
	if !c.DrawLabel {
		given.Label = ""
	}
	if !c.DrawProbability {
		given.Probability = nil
	}
	if caption := boxes.Describe(given.Label, given.Probability); caption != "" {
		canvas.Caption(outline, caption, pen)
	}
}

// scaled returns the size at which an image, in proportion, covers that of the config or fits within it.
func (c *drawBoxes) scaled(m pixels.Image) image.Point {
	across := float64(c.ResizeW) / float64(m.Width)
	down := float64(c.ResizeH) / float64(m.Height)
	factor := 1.0
	switch c.Scale {
	case "AT_LEAST":
		factor = max(1, across, down)
	case "AT_MOST":
		factor = min(1, across, down)
	}
	side := func(length int) int { return max(1, int(math.Round(factor*float64(length)))) }
	return image.Pt(side(m.Width), side(m.Height))
}
