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
	signature := drawing(d.paint, dag.Port{Name: "mask", Type: tensor.AnyShape(tensor.AnyNumber)}, boxes.RegionInput("mask"), optional(sizeOf("mask")))
	bind := signature.Bind
	signature.Bind = func(given []dag.Port) ([]dag.Port, error) {
		if err := checkMask(given[1].Type); err != nil && !given[1].Type.AnyRank {
			return nil, dag.KeyErrorf("inputs", "%w", err)
		}
		return bind(given)
	}
	return signature, errors.Join(errs...)
}

func checkMask(t tensor.Type) error {
	if t.Rank() == 2 && t.DType.IsInteger() || t.Rank() == 3 && t.DType.IsFloat() && t.Shape[0] != 1 {
		return nil
	}
	return invalidf("the mask is %s: expected integers [height, width], or floats [classes, height, width] with several classes", t)
}

func (d *drawMask) paint(_ context.Context, c boxes.Canvas, in []tensor.Tensor) error {
	region, err := boxes.ReadRegion(in[1])
	if err == nil && region != boxes.Unit {
		err = checkSize(c.Image, in[2])
	}
	err = cmp.Or(err, checkMask(in[0].Type()))
	if err != nil {
		return err
	}
	if err := c.Mask(readMask(in[0]), region.Pixels(c.Width, c.Height).Round(), d.tint); err != nil {
		return invalidf("%w", err)
	}
	return nil
}

// readMask takes the first of the best classes where it is given scores. NaN is never the best.
func readMask(t tensor.Tensor) boxes.Mask {
	m := boxes.Mask{Width: t.Dim(t.Rank() - 1), Height: t.Dim(t.Rank() - 2)}
	if t.Rank() == 2 {
		m.Classes = t.Int64s()
	} else if t.Len() > 0 {
		scores := t.Float32s()
		area := m.Width * m.Height
		m.Classes = make([]int64, area)
		for class := 1; class < t.Dim(0); class++ {
			for i, score := range scores[class*area:][:area] {
				if cmp.Less(scores[int(m.Classes[i])*area+i], score) {
					m.Classes[i] = int64(class)
				}
			}
		}
	}
	return m
}
