package images

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// EncodeKind is the step kind encode_image.
var EncodeKind = dag.Kind{
	Name: "encode_image",
	Doc:  "Writes `image` as a file, and gives its bytes as `image`. One channel is grey, and a fourth is alpha, which JPEG drops.",
	New:  func() dag.Config { return &encode{Format: "png", Quality: 90, Color: "rgb"} },
}

type encode struct {
	Format  string `key:"format" enum:"png,jpeg" doc:"The format of the file."`
	Quality int    `key:"quality" min:"1" max:"100" doc:"The quality of a JPEG."`
	Color   string `key:"color" enum:"rgb,bgr" doc:"The order of the channels in what it is given."`
}

func (e *encode) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return imageSignature(func([]int) ([]dag.Port, error) {
		return []dag.Port{{Name: "image", Type: tensor.TypeOf(tensor.Bytes)}}, nil
	}, e.plan), nil
}

func (e *encode) plan(img pixels.Image) (job, error) {
	return job{run: func(ctx context.Context, out []tensor.Tensor) error {
		return memory.Borrow(ctx, 3*len(img.Pix), func() (int, error) {
			file, err := e.write(ctx, img)
			out[0] = tensor.Scalar(string(file)).As(tensor.Bytes)
			return len(file), err
		})
	}}, nil
}

func (e *encode) write(ctx context.Context, img pixels.Image) ([]byte, error) {
	if e.Color == "bgr" {
		img = img.SwapRB()
	}
	if e.Format == "jpeg" {
		return img.JPEG(e.Quality)
	}
	return img.PNGContext(ctx)
}
