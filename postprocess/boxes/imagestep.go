package boxes

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// imageBudget bounds the memory of the images that one run of a step makes.
type imageBudget struct {
	ctx  context.Context
	used int // bytes
}

// allocate charges size bytes to the budget, and then calls build through pixels.Hold.
func (budget *imageBudget) allocate(size int, build func() ([]byte, error)) error {
	if budget.used+size > pixels.MaxCallBytes {
		return dag.Errorf(dag.TooLarge,
			"it would make more than %d MiB of images at once: send fewer rows or boxes in a request", pixels.MaxCallBytes>>20)
	}
	budget.used += size
	return pixels.Hold(budget.ctx, size, build)
}

// imageStep is a step whose first input is an image. The function gets that image as img, and the other inputs as in.
type imageStep func(budget *imageBudget, img pixels.Image, in []tensor.Tensor, out *dag.Row) error

func (s imageStep) open(context.Context) (dag.Step, error) { return s, nil }

func (s imageStep) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	budget := &imageBudget{ctx: ctx}
	return dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
		img, err := pixels.FromTensor(in.Values[0])
		if err != nil {
			return err
		}
		return s(budget, img, in.Values[1:], out)
	}).Run(ctx, req)
}

// imageShape returns the height, width and channels of a wired image.
func imageShape(port dag.Port) []int {
	if port.Type.AnyRank {
		return pixels.Type().Shape
	}
	return port.Type.Shape
}
