package steps

import (
	"context"
	"errors"
	"image"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// segmentation is the step DRAW_SEGMENTATION.
type segmentation struct {
	ClassColors []string   `key:"classColors" doc:"The colours of the first classes."`
	ArrayName   string     `key:"segmentArray,required" doc:"The class of each pixel, as [1,H,W]."`
	ImageName   string     `key:"image" doc:"The image to draw on. Left out, the result has only the colours."`
	OutputName  string     `key:"outputName" doc:"The key of the result."`
	Opacity     float64    `key:"opacity" min:"0" max:"1" doc:"The share of the colour in each pixel."`
	Background  *int64     `key:"backgroundClass" doc:"A class that leaves the image as it is."`
	Conversion  conversion `key:"imageToNDArrayConfig" doc:"How the image was cropped for the model that found the classes."`

	colors []boxes.Color
}

func newSegmentation() dag.Config {
	return &segmentation{OutputName: "image", Opacity: 0.5, Conversion: defaultConversion}
}

func (c *segmentation) Check(context.Context, *dag.Site) (dag.Signature, error) {
	errs := make([]error, len(c.ClassColors))
	c.colors = make([]boxes.Color, len(errs))
	for i, text := range c.ClassColors {
		c.colors[i], errs[i] = boxes.ColorOf("classColors", text)
	}
	return perRecord(c.run).signature(), errors.Join(errs...)
}

func (c *segmentation) run(ctx context.Context, _ *dag.Request, in record.Record) (record.Record, error) {
	mask, err := c.mask(in)
	if err != nil {
		return in, err
	}

	// With no image, the colours are painted on black, at the mask's size.
	region := image.Rect(0, 0, mask.Width, mask.Height)
	tint := boxes.Tint{Colors: c.colors, Opacity: 1}
	m := pixels.New(1, 1, 3)
	size := region.Max
	if c.ImageName != "" {
		m, _, err = imageAt(ctx, in, c.ImageName)
		if err != nil {
			return in, err
		}
		sameProportions := m.Width*mask.Height == m.Height*mask.Width
		if !c.Conversion.resizes() && !sameProportions {
			return in, invalidf("key %q is %dx%d and the image %q is %dx%d: imageToNDArrayConfig must say how the one came from the other",
				c.ArrayName, mask.Width, mask.Height, c.ImageName, m.Width, m.Height)
		}
		if region != m.Bounds() {
			region = c.Conversion.region(m)
		}
		size = m.Bounds().Max
		tint.Opacity = c.Opacity
		tint.Background = c.Background
	}

	canvas, err := canvasOf(ctx, in.Value(c.ImageName), m, size)
	if err != nil {
		return in, err
	}
	if err := canvas.Mask(mask, region, tint); err != nil {
		return in, invalidf("key %q: %w", c.ArrayName, err)
	}
	return record.Of(c.OutputName, imageOf(canvas.Image)), nil
}

// mask returns the class of each pixel.
func (c *segmentation) mask(in record.Record) (boxes.Mask, error) {
	want := tensor.TypeOf(tensor.AnyInteger, 1, tensor.Variable, tensor.Variable)
	if record.TypeOf(in.Value(c.ArrayName)) == record.ListType {
		want.DType = tensor.Int64
	}
	classes, err := arrayAt(in, c.ArrayName, want)
	if err != nil {
		return boxes.Mask{}, err
	}
	height := classes.Dim(1)
	width := classes.Dim(2)
	if err := pixels.CheckSize(width, height); err != nil {
		return boxes.Mask{}, inKey(c.ArrayName, err)
	}
	return boxes.Mask{Width: width, Height: height, Classes: classes.Int64s()}, nil
}
