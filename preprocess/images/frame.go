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

// frame is the size of what a step gives.
type frame struct {
	Width  int `key:"width,required" min:"1" max:"8000" doc:"The width of the result, in pixels."`
	Height int `key:"height,required" min:"1" max:"8000" doc:"Its height."`
}

// signature is that of a step that shows a part of its image. plan is given the region that the image itself shows.
func (f frame) signature(plan func(m pixels.Image, shown boxes.Box) (job, error)) dag.Signature {
	return transformWith(func(shape []int) ([]dag.Port, error) {
		return []dag.Port{imagePort(f.Height, f.Width, shape[2]), boxes.RegionOutput}, nil
	}, func(m pixels.Image, in []tensor.Tensor) (job, error) {
		shown, err := boxes.ReadRegion(in[0])
		if err != nil {
			return job{}, err
		}
		return plan(m, shown)
	}, boxes.RegionInput("image"))
}

// at returns the frame with its corner at left and top.
func (f frame) at(left, top int) image.Rectangle {
	return image.Rect(left, top, left+f.Width, top+f.Height)
}

// region returns what some pixels show, of a picture with the given size and region.
func region(part image.Rectangle, width, height int, shown boxes.Box) tensor.Tensor {
	return boxes.FromRect(part).Fractions(width, height).Within(shown).Tensor()
}
