// Package boxes has the kinds of step that read a detector's boxes, cut them out of an image, and draw results on one.
//
// The detectors in ssd.go and yolo.go share detect.go. Cutting is in cut.go, and drawing in draw.go and mask.go.
// The geometry itself is in internal/vision/boxes.
package boxes

import (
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

// sizeAlong returns the port for the size of the image that another input was made from.
func sizeAlong(along string) dag.Port {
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

// readBoxes returns the rows of a [-1,4] tensor as boxes.
func readBoxes(t tensor.Tensor) ([]boxes.Box, error) {
	if t.Dim(0) > dag.MaxPieces {
		return nil, dag.Errorf(dag.TooLarge, "there are %d boxes, and the limit is %d", t.Dim(0), dag.MaxPieces)
	}
	list := make([]boxes.Box, t.Dim(0))
	edges := t.Float64s()
	for i := range list {
		list[i] = boxes.Box{X1: edges[4*i], Y1: edges[4*i+1], X2: edges[4*i+2], Y2: edges[4*i+3]}
		if b := list[i]; !b.Finite() || b.Width() < 0 || b.Height() < 0 {
			return nil, invalidf("box %d is %v: expected the finite numbers left, top, right and bottom", i, edges[4*i:4*i+4])
		}
	}
	return list, nil
}

// checkSize returns an error if the image lacks the size that the results are for. The usual cause is an image that
// was wired by name to a resized copy. An absent size passes.
func checkSize(img pixels.Image, size tensor.Tensor) error {
	if size.Absent() {
		return nil
	}
	if s := size.Int64s(); s[0] != int64(img.Height) || s[1] != int64(img.Width) {
		return invalidf("the image is %dx%d, but the results are for one of %dx%d: wire the decoded one, as in inputs: {image: STEP.image}",
			img.Width, img.Height, s[1], s[0])
	}
	return nil
}
