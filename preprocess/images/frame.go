package images

import (
	"image"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

const regionDoc = "`region` (fp32[4]) is the part of the decoded image that the result shows, as left, top, right and bottom in " +
	"fractions of that. It takes in the `region` that came with `image`, and it maps boxes back."

// frame has the keys of a step whose result is of a fixed size.
type frame struct {
	Width  int `key:"width,required" min:"1" max:"8000" doc:"The width of the result, in pixels."`
	Height int `key:"height,required" min:"1" max:"8000" doc:"Its height."`
}

// signature returns the signature of a step whose result shows a part of its input image.
// plan is given that input, and the region of the decoded image that the input shows.
func (f frame) signature(plan func(img pixels.Image, sourceRegion boxes.Box) (job, error)) dag.Signature {
	outputs := func(shape []int) ([]dag.Port, error) {
		return []dag.Port{imagePort(f.Height, f.Width, shape[2]), boxes.RegionOutput}, nil
	}
	planWithRegion := func(img pixels.Image, in []tensor.Tensor) (job, error) {
		sourceRegion, err := boxes.ReadRegion(in[0])
		if err != nil {
			return job{}, err
		}
		return plan(img, sourceRegion)
	}
	return imageSignatureWith(outputs, planWithRegion, boxes.RegionInput("image"))
}

// rectAt returns the frame with its corner at left and top.
func (f frame) rectAt(left, top int) image.Rectangle {
	return image.Rect(left, top, left+f.Width, top+f.Height)
}

// regionOf returns the region of the decoded image that a part of a picture shows, given the picture's size and region.
func regionOf(part image.Rectangle, width, height int, sourceRegion boxes.Box) tensor.Tensor {
	return boxes.FromRect(part).Fractions(width, height).Within(sourceRegion).Tensor()
}
