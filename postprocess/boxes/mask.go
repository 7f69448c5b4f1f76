package boxes

import (
	"cmp"
	"context"
	"errors"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/tensor"
)

// DrawMaskKind is the step kind draw_mask.
var DrawMaskKind = dag.Kind{
	Name: "draw_mask",
	Doc: "Tints `image` by a segmentation model's `mask`, and gives `image` in RGB. The mask is a class for each pixel " +
		"(integers: height and width), or a score for each class there (floats: classes, height and width). It is stretched over " +
		"the image, or over its `region` if there was a `letterbox` or a `crop_image`, in which case the image must have its `size`.",
	New: func() dag.Config { return &drawMask{Opacity: 0.5} },
}

type drawMask struct {
	Colors     []string `key:"colors" doc:"The colours of the first classes. Each other class has one of its own."`
	Opacity    float64  `key:"opacity" min:"0" max:"1" doc:"How much of a pixel is its class's colour. 1 hides the image."`
	Background *int64   `key:"background_class" doc:"A class that is left as it is."`

	tint boxes.Tint
}

func (d *drawMask) Check(context.Context, *dag.Site) (dag.Signature, error) {
	d.tint = boxes.Tint{Opacity: d.Opacity, Background: d.Background}
	var errs []error
	for _, text := range d.Colors {
		color, err := boxes.ColorOf("colors", text)
		d.tint.Colors = append(d.tint.Colors, color)
		errs = append(errs, err)
	}
	maskPort := dag.Port{Name: "mask", Type: tensor.AnyShape(tensor.AnyNumber)}
	drawing := drawSignature(d.paint, maskPort, boxes.RegionInput("mask"), optional(sizeAlong("mask")))
	bind := func(given []dag.Port) ([]dag.Port, error) {
		if err := checkMask(given[1].Type); err != nil && !given[1].Type.AnyRank {
			return nil, dag.KeyErrorf("inputs", "%w", err)
		}
		return drawing.BoundOutputs(given)
	}
	return dag.Adapt(drawing, dag.Adapter{Bind: bind}), errors.Join(errs...)
}

func checkMask(t tensor.Type) error {
	isClasses := t.Rank() == 2 && t.DType.IsInteger()
	isScores := t.Rank() == 3 && t.DType.IsFloat() && t.Shape[0] != 1
	if isClasses || isScores {
		return nil
	}
	return invalidf("the mask is %s: expected integers [height, width], or floats [classes, height, width] with several classes", t)
}

func (d *drawMask) paint(_ context.Context, canvas boxes.Canvas, in []tensor.Tensor) error {
	region, err := boxes.ReadRegion(in[1])
	if err != nil {
		return err
	}
	if region != boxes.Unit {
		if err := checkSize(canvas.Image, in[2]); err != nil {
			return err
		}
	}
	if err := checkMask(in[0].Type()); err != nil {
		return err
	}
	if err := canvas.Mask(readMask(in[0]), region.Pixels(canvas.Width, canvas.Height).Round(), d.tint); err != nil {
		return invalidf("%w", err)
	}
	return nil
}

// readMask returns the class of each pixel. Given scores, it picks the first of the best classes. NaN is never the best.
func readMask(t tensor.Tensor) boxes.Mask {
	mask := boxes.Mask{Width: t.Dim(t.Rank() - 1), Height: t.Dim(t.Rank() - 2)}
	if t.Rank() == 2 {
		mask.Classes = t.Int64s()
		return mask
	}
	if t.Len() == 0 {
		return mask
	}
	scores := t.Float32s()
	area := mask.Width * mask.Height
	mask.Classes = make([]int64, area)
	for class := 1; class < t.Dim(0); class++ {
		for pixel, score := range scores[class*area:][:area] {
			best := scores[int(mask.Classes[pixel])*area+pixel]
			if cmp.Less(best, score) {
				mask.Classes[pixel] = int64(class)
			}
		}
	}
	return mask
}
