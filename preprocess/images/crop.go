package images

import (
	"context"
	"image/color"
	"math"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// CropKind is the step kind crop_image.
var CropKind = dag.Kind{
	Name: "crop_image",
	Doc: "Cuts a rectangle out of `image`, at its centre unless told otherwise, and gives `image` and `region`. " +
		"What lies past an edge is black. " + regionDoc,
	New: func() dag.Config { return &crop{Like: "transformers"} },
}

type crop struct {
	frame
	Left *int   `key:"left" min:"0" max:"1000000" doc:"The first column. Left out, the rectangle is centred from side to side."`
	Top  *int   `key:"top" min:"0" max:"1000000" doc:"The first row. Left out, it is centred from top to bottom."`
	Like string `key:"like" enum:"transformers,torchvision" doc:"Whose centre it takes where that falls between pixels: transformers rounds down, and torchvision to an even number."`
}

func (c *crop) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return c.signature(c.plan), nil
}

// start returns where the rectangle begins on an axis where the image is longer by spare pixels, which may be negative.
func (c *crop) start(given *int, spare int) int {
	switch {
	case given != nil:
		return *given
	case c.Like == "transformers":
		return spare >> 1 // rounds down, also below zero
	case spare < 0:
		return spare / 2
	}
	return int(math.RoundToEven(float64(spare) / 2))
}

func (c *crop) plan(img pixels.Image, sourceRegion boxes.Box) (job, error) {
	left := c.start(c.Left, img.Width-c.Width)
	top := c.start(c.Top, img.Height-c.Height)
	if left >= img.Width || top >= img.Height {
		return job{}, dag.Errorf(dag.Invalid, "the crop starts at left %d and top %d, outside the %dx%d image",
			left, top, img.Width, img.Height)
	}
	return tensorJob(img, c.Width*c.Height*img.Channels, func() (tensor.Tensor, error) {
		return tensorOf(img.Pad(c.rectAt(left, top), color.RGBA{}))
	}, regionOf(c.rectAt(left, top), img.Width, img.Height, sourceRegion)), nil
}
