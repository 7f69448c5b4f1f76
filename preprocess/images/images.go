// Package images has the kinds of step that turn a picture's file into a model's input, and pixels into a file.
//
// Each kind has a file. Its plan method returns a job for a row, whose size is known before it runs, so that it
// can be charged to its request. The pixel work itself is in internal/vision/pixels.
package images

import (
	"context"
	"image/color"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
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

// jobStep is a step that plans a job for each row's inputs, and runs it.
type jobStep func(in []tensor.Tensor) (job, error)

func (s jobStep) open(context.Context) (dag.Step, error) { return s, nil }

func (s jobStep) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	return dag.PerLongRow(func(t *turn.Turn, _ *dag.Request, in dag.Row, out *dag.Row) error {
		planned, err := s(in.Values)
		if err != nil {
			return err
		}
		if err := t.Expect(time.Duration(planned.bytes) * time.Nanosecond); err != nil { // a small file may be a large image
			return err
		}
		return planned.run(ctx, out.Values)
	}).Run(ctx, req)
}

// tensorJob returns a job whose first output is built from an image, and has the given size in bytes.
// The other outputs are already known.
func tensorJob(from pixels.Image, bytes int, build func() (tensor.Tensor, error), others ...tensor.Tensor) job {
	return job{bytes: bytes, run: func(ctx context.Context, out []tensor.Tensor) error {
		copy(out[1:], others)
		// Resizing and converting go by way of a copy that is no larger than the image or the result.
		return memory.Borrow(ctx, bytes+min(bytes, len(from.Pix)), func() (_ int, err error) {
			out[0], err = build()
			return out[0].Footprint(from.Tensor()), err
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
