// Package images has the kinds of step that turn a picture's file into a model's input, and pixels into a file.
package images

import (
	"context"
	"image/color"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// job makes one row's outputs, of which the first takes about so many bytes.
type job struct {
	bytes int
	run   func(ctx context.Context, out []tensor.Tensor) error
}

// step plans a job for each row's inputs, and runs it if there is room.
type step func(in []tensor.Tensor) (job, error)

func (s step) open(context.Context) (dag.Step, error) { return s, nil }

func (s step) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	made := 0
	return dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
		j, err := s(in.Values)
		if err != nil {
			return err
		}
		if j.bytes >= pixels.Small && made > 0 && made+j.bytes > pixels.MaxCallBytes {
			return dag.Errorf(dag.TooLarge, "it made more than %d MiB of images at once: send fewer rows in a request", pixels.MaxCallBytes>>20)
		}
		err = j.run(ctx, out.Values)
		if err == nil {
			made += j.bytes
		}
		return err
	}).Run(ctx, req)
}

// building returns the job that makes one tensor of so many bytes from an image, and adds outputs that are already known.
func building(from pixels.Image, bytes int, build func() (tensor.Tensor, error), others ...tensor.Tensor) job {
	return job{bytes, func(ctx context.Context, out []tensor.Tensor) error {
		copy(out[1:], others)
		return pixels.Hold(ctx, bytes, func() (_ []byte, err error) {
			out[0], err = build()
			if err != nil || &out[0].Raw()[0] == &from.Pix[0] {
				return nil, err
			}
			return out[0].Raw(), nil
		})
	}}
}

// transform returns the signature of a step that takes an image. outputs is given the height, width and channels
// of what is wired, any of which may be tensor.Variable.
func transform(outputs func(shape []int) ([]dag.Port, error), plan func(pixels.Image) (job, error)) dag.Signature {
	return transformWith(outputs, func(m pixels.Image, _ []tensor.Tensor) (job, error) { return plan(m) })
}

// transformWith is as transform, for a step that has more inputs after the image.
func transformWith(outputs func([]int) ([]dag.Port, error), plan func(pixels.Image, []tensor.Tensor) (job, error), more ...dag.Port) dag.Signature {
	declared, _ := outputs(pixels.Type().Shape) // nothing is wrong with sizes that are unknown
	return dag.Signature{
		Inputs:  append([]dag.Port{{Name: "image", Type: pixels.Type()}}, more...),
		Outputs: declared,
		Bind: func(inputs []dag.Port) ([]dag.Port, error) {
			if inputs[0].Type.AnyRank {
				return declared, nil
			}
			return outputs(inputs[0].Type.Shape)
		},
		Open: step(func(in []tensor.Tensor) (job, error) {
			m, err := pixels.FromTensor(in[0])
			if err != nil {
				return job{}, err
			}
			return plan(m, in[1:])
		}).open,
	}
}

func imagePort(height, width, channels int) dag.Port {
	return dag.Port{Name: "image", Type: tensor.TypeOf(tensor.Uint8, height, width, channels)}
}

func tensorOf(m pixels.Image, err error) (tensor.Tensor, error) {
	if err != nil {
		return tensor.Tensor{}, err
	}
	return m.Tensor(), nil
}

func parseColor(key, text string) (color.RGBA, error) {
	c, err := boxes.ColorOf(key, text)
	return color.RGBA{R: c[0], G: c[1], B: c[2], A: 255}, err
}
