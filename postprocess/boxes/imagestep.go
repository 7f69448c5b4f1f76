package boxes

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// imageStep is a step whose first input is an image. The function gets that image as img, and the other inputs as in.
type imageStep func(ctx context.Context, img pixels.Image, in []tensor.Tensor, out *dag.Row) error

func (s imageStep) open(context.Context) (dag.Step, error) { return s, nil }

func (s imageStep) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	return dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
		img, err := pixels.FromTensor(in.Values[0])
		if err != nil {
			return err
		}
		return s(ctx, img, in.Values[1:], out)
	}).Run(ctx, req)
}

// imageShape returns the height, width and channels of a wired image.
func imageShape(port dag.Port) []int {
	if port.Type.AnyRank {
		return pixels.Type().Shape
	}
	return port.Type.Shape
}
