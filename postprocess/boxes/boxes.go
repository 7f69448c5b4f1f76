// Package boxes has the kinds of step that read a detector's boxes, cut them out of an image, and draw results on one.
package boxes

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

var (
	imagePort = dag.Port{Name: "image", Type: pixels.Type()}
	boxesPort = dag.Port{Name: "boxes", Type: tensor.TypeOf(tensor.AnyNumber, tensor.Variable, 4)}
	sizePort  = dag.Port{Name: "size", Type: tensor.TypeOf(tensor.AnyInteger, 2)}
	// Only a detector gives this name, so it is wired by default only where the boxes are a detector's.
	imageSizePort = dag.Port{Name: "image_size", Type: sizePort.Type, Optional: true, Along: boxesPort.Name}
)

// sizeOf is the port for the size of the image that another input is made from.
func sizeOf(along string) dag.Port {
	port := sizePort
	port.Along = along
	return port
}

func optional(port dag.Port) dag.Port {
	port.Optional = true
	return port
}

func listPort(name string, dtype tensor.DType) dag.Port {
	return dag.Port{Name: name, Type: tensor.TypeOf(dtype, tensor.Variable)}
}

func invalidf(format string, args ...any) error { return dag.Errorf(dag.Invalid, format, args...) }

// readBoxes takes the rows of a [-1,4] tensor.
func readBoxes(t tensor.Tensor) ([]boxes.Box, error) {
	if t.Dim(0) > dag.MaxPieces {
		return nil, dag.Errorf(dag.TooLarge, "there are %d boxes, and the limit is %d", t.Dim(0), dag.MaxPieces)
	}
	list := make([]boxes.Box, t.Dim(0))
	v := t.Float64s()
	for i := range list {
		list[i] = boxes.Box{X1: v[4*i], Y1: v[4*i+1], X2: v[4*i+2], Y2: v[4*i+3]}
		if b := list[i]; !b.Finite() || b.Width() < 0 || b.Height() < 0 {
			return nil, invalidf("box %d is %v: expected the finite numbers left, top, right and bottom", i, v[4*i:4*i+4])
		}
	}
	return list, nil
}

// checkSize catches an image that was wired by name to a resized copy of the one that results were mapped back to.
func checkSize(m pixels.Image, size tensor.Tensor) error {
	if size.Absent() {
		return nil
	}
	if s := size.Int64s(); s[0] != int64(m.Height) || s[1] != int64(m.Width) {
		return invalidf("the image is %dx%d, but the results are for one of %dx%d: wire the decoded one, as in inputs: {image: STEP.image}",
			m.Width, m.Height, s[1], s[0])
	}
	return nil
}

// A call is one run of a step that makes images.
type call struct {
	ctx  context.Context
	made int
}

// hold is pixels.Hold, within the call's own bound.
func (c *call) hold(size int, build func() ([]byte, error)) error {
	if c.made+size > pixels.MaxCallBytes {
		return dag.Errorf(dag.TooLarge, "it would make more than %d MiB of images at once: send fewer rows or boxes in a request", pixels.MaxCallBytes>>20)
	}
	c.made += size
	return pixels.Hold(c.ctx, size, build)
}

// imageStep is a step whose first input is an image. It is given that apart from the others.
type imageStep func(c *call, m pixels.Image, in []tensor.Tensor, out *dag.Row) error

func (s imageStep) open(context.Context) (dag.Step, error) { return s, nil }

func (s imageStep) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	c := &call{ctx: ctx}
	return dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
		m, err := pixels.FromTensor(in.Values[0])
		if err != nil {
			return err
		}
		return s(c, m, in.Values[1:], out)
	}).Run(ctx, req)
}
