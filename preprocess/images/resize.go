package images

import (
	"cmp"
	"context"
	"errors"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// ResizeKind is the step kind resize_image.
var ResizeKind = dag.Kind{
	Name: "resize_image",
	Doc: "Resizes `image`, and gives `image`. With `width` and `height` it stretches. With only one of them, or with " +
		"`shortest_edge` or `longest_edge`, it keeps the proportions and rounds down, as transformers and torchvision do.",
	New: func() dag.Config {
		return &resize{sampling: sampling{Filter: "bilinear", Like: "pillow"}, MaxPixels: 16_000_000}
	},
}

type resize struct {
	Width    int `key:"width" min:"1" max:"8000" doc:"The width of the result, in pixels."`
	Height   int `key:"height" min:"1" max:"8000" doc:"Its height."`
	Shortest int `key:"shortest_edge" min:"1" max:"8000" doc:"The length of its shorter side, in place of width and height."`
	Longest  int `key:"longest_edge" min:"1" max:"8000" doc:"The length of its longer side or, with shortest_edge, the most that it may be."`
	sampling
	MaxPixels int `key:"max_pixels" min:"1" max:"64000000" doc:"The most pixels of a result whose size depends on the image. A very thin image that would grow past this fails its row."`
}

func (r *resize) Check(context.Context, *dag.Site) (dag.Signature, error) {
	var fault error
	sides := r.Width+r.Height > 0
	edges := r.Shortest+r.Longest > 0
	switch {
	case !sides && !edges:
		fault = errors.New("it needs a size: width and height, or shortest_edge")
	case sides && edges:
		fault = errors.New("give width and height, or shortest_edge and longest_edge, but not some of each")
	case r.Longest > 0 && r.Longest < r.Shortest:
		fault = dag.KeyErrorf("longest_edge", "%d is less than shortest_edge, which is %d", r.Longest, r.Shortest)
	}
	outputs := func(shape []int) ([]dag.Port, error) {
		return []dag.Port{imagePort(cmp.Or(r.Height, tensor.Variable), cmp.Or(r.Width, tensor.Variable), shape[2])}, nil
	}
	return imageSignature(outputs, r.plan), errors.Join(fault, r.check())
}

// size returns the width and height that an image is resized to. No side is less than a pixel.
func (r *resize) size(width, height int) (int, int) {
	if r.Width+r.Height > 0 {
		return cmp.Or(r.Width, max(1, r.Height*width/height)), cmp.Or(r.Height, max(1, r.Width*height/width))
	}
	short := min(width, height)
	long := max(width, height)
	if r.Shortest > 0 {
		long = r.Shortest * long / short
		short = r.Shortest
	}
	longestDecides := r.Shortest == 0 || long > r.Longest
	if r.Longest > 0 && longestDecides {
		short = max(1, r.Longest*short/long)
		long = r.Longest
	}
	if width <= height {
		return short, long
	}
	return long, short
}

func (r *resize) plan(img pixels.Image) (job, error) {
	width, height := r.size(img.Width, img.Height)
	if fixed := r.Width > 0 && r.Height > 0; !fixed && width > r.MaxPixels/height {
		return job{}, dag.Errorf(dag.Invalid, "the %dx%d image would become %dx%d, and the limit is %d pixels",
			img.Width, img.Height, width, height, r.MaxPixels)
	}
	return tensorJob(img, width*height*img.Channels, func() (tensor.Tensor, error) {
		return tensorOf(r.apply(img, width, height))
	}), nil
}
