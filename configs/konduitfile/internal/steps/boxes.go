package steps

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

// boxKeys has the keys of the steps that take an image and its boxes.
type boxKeys struct {
	ImageName  string     `key:"imageName" doc:"The image. Left out, the only one."`
	BoxName    string     `key:"bboxName" doc:"The box or the list of them. Left out, the only one."`
	Conversion conversion `key:"imageToNDArrayConfig" doc:"How the image was cropped for the model that found the boxes."`
	ResizeH    int        `key:"resizeH" min:"0" max:"65536" doc:"A height in pixels."`
	ResizeW    int        `key:"resizeW" min:"0" max:"65536" doc:"A width in pixels."`
}

// boxedImage is an image with its boxes.
type boxedImage struct {
	pixels.Image
	imageKey, boxKey string
	isList           bool // whether the record has a list of boxes, and not one
	given            []record.Box
	boxes            []boxes.Box // the given boxes, in fractions of the whole image
}

// read returns a record's image and boxes, with any crop for the model undone.
func (c *boxKeys) read(ctx context.Context, in record.Record) (found boxedImage, err error) {
	found.given, found.boxKey, found.isList, err = record.GetAll[record.Box](in, c.BoxName)
	if err != nil {
		return found, err
	}
	if len(found.given) > dag.MaxPieces {
		return found, dag.Errorf(dag.TooLarge, "key %q has %d boxes, and the limit is %d", found.boxKey, len(found.given), dag.MaxPieces)
	}
	found.Image, found.imageKey, err = imageAt(ctx, in, c.ImageName)
	if err != nil {
		return found, err
	}

	region := c.Conversion.fractions(found.Image)
	for i, given := range found.given {
		x1, y1, x2, y2 := given.Corners()
		box := boxes.Box{X1: min(x1, x2), Y1: min(y1, y2), X2: max(x1, x2), Y2: max(y1, y2)}.Within(region)
		if !box.Pixels(found.Width, found.Height).Finite() {
			return found, invalidf("key %q: box %d has a coordinate that is not finite", found.boxKey, i)
		}
		found.boxes = append(found.boxes, box)
	}
	return found, nil
}
