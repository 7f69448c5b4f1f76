// Package images has the kinds of step that turn a picture's file into a model's input, and pixels into a file.
//
// Each kind has a file. Its plan method returns a job for a row, whose size is known before it runs, so that jobStep
// can bound the memory of a request. The pixel work itself is in internal/vision/pixels.
package images

import (
	"context"
	"image/color"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/turn"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// job makes one row's outputs.
type job struct {
	bytes int // about the size of the first output
	run   func(ctx context.Context, out []tensor.Tensor) error
}

// jobStep is a step that plans a job for each row's inputs, and runs it if the request's images stay within the limit.
type jobStep func(in []tensor.Tensor) (job, error)

func (s jobStep) open(context.Context) (dag.Step, error) { return s, nil }

func (s jobStep) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	madeBytes := 0
	return dag.PerLongRow(func(t *turn.Turn, _ *dag.Request, in dag.Row, out *dag.Row) error {
		planned, err := s(in.Values)
		if err != nil {
			return err
		}
		exempt := planned.bytes < pixels.Small || madeBytes == 0 // a small image, or the first
		if !exempt && madeBytes+planned.bytes > pixels.MaxCallBytes {
			return dag.Errorf(dag.TooLarge, "it made more than %d MiB of images at once: send fewer rows in a request",
				pixels.MaxCallBytes>>20)
		}
		if err := t.Expect(time.Duration(planned.bytes) * time.Nanosecond); err != nil { // a small file may be a large image
			return err
		}
		if err := planned.run(ctx, out.Values); err != nil {
			return err
		}
		madeBytes += planned.bytes
		return nil
	}).Run(ctx, req)
}

// tensorJob returns a job whose first output is built from an image, and has the given size in bytes.
// The other outputs are already known.
func tensorJob(from pixels.Image, bytes int, build func() (tensor.Tensor, error), others ...tensor.Tensor) job {
	return job{bytes: bytes, run: func(ctx context.Context, out []tensor.Tensor) error {
		copy(out[1:], others)
		return pixels.Hold(ctx, bytes, func() (_ []byte, err error) {
			out[0], err = build()
			if err != nil {
				return nil, err
			}
			if &out[0].Raw()[0] == &from.Pix[0] { // the input itself, so there is no new memory to count
				return nil, nil
			}
			return out[0].Raw(), nil
		})
	}}
}

// imageSignature returns the signature of a step that takes an image. outputs is given the height, width and channels
// of what is wired, any of which may be tensor.Variable.
func imageSignature(outputs func(shape []int) ([]dag.Port, error), plan func(pixels.Image) (job, error)) dag.Signature {
	return imageSignatureWith(outputs, func(img pixels.Image, _ []tensor.Tensor) (job, error) { return plan(img) })
}

// imageSignatureWith is like imageSignature, for a step that has more inputs after the image.
func imageSignatureWith(
	outputs func([]int) ([]dag.Port, error), plan func(pixels.Image, []tensor.Tensor) (job, error), more ...dag.Port,
) dag.Signature {
	declared, _ := outputs(pixels.Type().Shape) // unknown sizes cannot be wrong
	return dag.Signature{
		Inputs:  append([]dag.Port{{Name: "image", Type: pixels.Type()}}, more...),
		Outputs: declared,
		Bind: func(inputs []dag.Port) ([]dag.Port, error) {
			if inputs[0].Type.AnyRank {
				return declared, nil
			}
			return outputs(inputs[0].Type.Shape)
		},
		Open: jobStep(func(in []tensor.Tensor) (job, error) {
			img, err := pixels.FromTensor(in[0])
			if err != nil {
				return job{}, err
			}
			return plan(img, in[1:])
		}).open,
	}
}

func imagePort(height, width, channels int) dag.Port {
	return dag.Port{Name: "image", Type: tensor.TypeOf(tensor.Uint8, height, width, channels)}
}

func tensorOf(img pixels.Image, err error) (tensor.Tensor, error) {
	if err != nil {
		return tensor.Tensor{}, err
	}
	return img.Tensor(), nil
}

func parseColor(key, text string) (color.RGBA, error) {
	c, err := boxes.ColorOf(key, text)
	return color.RGBA{R: c[0], G: c[1], B: c[2], A: 255}, err
}
