package boxes

import (
	"context"
	"errors"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/tensor"
)

// YOLOKind is the step kind yolo_boxes.
var YOLOKind = dag.Kind{
	Name: "yolo_boxes",
	Doc:  "Reads `output0` of a YOLO detector, and suppresses the boxes that overlap better ones. " + detectorDoc,
	New:  func() dag.Config { return &yolo{detector: detector{Threshold: 0.25, IoU: 0.45, MaxBoxes: 300}} },
}

type yolo struct {
	Layout string `key:"layout,required" enum:"v5,v8" doc:"v5 has a row for each box: centre, size, objectness and the classes' scores. v8 has a column for each, with no objectness."`
	Width  int    `key:"width" min:"1" max:"8000" doc:"The width that the model's boxes are measured in: 1 if they are fractions. Left out, it is that of the pixel_values that the model was given."`
	Height int    `key:"height" min:"1" max:"8000" doc:"The height, likewise."`
	detector
}

func (y *yolo) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	if (y.Width == 0) != (y.Height == 0) {
		return dag.Signature{}, errors.New("give both width and height, or neither")
	}
	model := []dag.Port{{Name: "output0", Type: tensor.TypeOf(tensor.AnyNumber, tensor.Variable, tensor.Variable)}}
	if y.Width == 0 {
		model = append(model, dag.Port{
			Name:  "pixel_values",
			Along: "output0",
			Type:  tensor.TypeOf(tensor.AnyNumber, tensor.Variable, tensor.Variable, tensor.Variable),
		})
	}
	signature, err := y.signature(ctx, site, 0, y.read, model...)
	signature.Bind = func(inputs []dag.Port) ([]dag.Port, error) {
		if given := inputs[0].Type; !given.AnyRank {
			if _, err := y.classes(given.Shape); err != nil {
				return nil, dag.KeyErrorf("layout", "%w", err)
			}
		}
		return signature.Outputs, nil
	}
	return signature, err
}

// classes returns the number of classes in an output of the given shape, or tensor.Variable if the shape leaves it open.
func (y *yolo) classes(shape []int) (int, error) {
	boxCount := shape[0]
	perBoxValues := shape[1]
	leading := 5 // the values of a box that come before the classes' scores
	form := "[boxes, 5 + classes]"
	if y.Layout == "v8" {
		boxCount = shape[1]
		perBoxValues = shape[0]
		leading = 4
		form = "[4 + classes, boxes]"
	}
	switch classes := perBoxValues - leading; {
	case perBoxValues == tensor.Variable:
		return tensor.Variable, nil
	case classes < 1:
		return 0, invalidf("the model's output has the shape %v, and %s is %s", shape, y.Layout, form)
	case y.labels != nil && classes != len(y.labels):
		return 0, invalidf("there are %d labels, and the shape %v has %d classes as %s, which is %s",
			len(y.labels), shape, classes, y.Layout, form)
	case y.labels == nil && boxCount > leading && classes > boxCount:
		return 0, invalidf("the shape %v has more classes than boxes as %s, which is %s: use the other layout, or "+
			"give the labels", shape, y.Layout, form)
	default:
		return classes, nil
	}
}

// frame returns the size that the model's boxes are measured in: that of the config, or else that of pixel_values.
func (y *yolo) frame(in []tensor.Tensor) (width, height int, err error) {
	if y.Width != 0 {
		return y.Width, y.Height, nil
	}
	const maxChannels = 4
	shape := in[1].Shape()
	hasPixels := in[1].Len() > 0
	channelsFirst := hasPixels && shape[0] <= maxChannels
	channelsLast := hasPixels && shape[2] <= maxChannels
	switch {
	case channelsFirst == channelsLast:
		return 0, 0, invalidf("pixel_values has the shape %v, which does not tell its channels from its size: give width and height", shape)
	case channelsFirst:
		return shape[2], shape[1], nil
	default:
		return shape[1], shape[0], nil
	}
}

// maxScore leaves room for the rounding of a quantized model.
const maxScore = 1.05

func (y *yolo) read(in []tensor.Tensor) ([]boxes.Detection, error) {
	if in[0].Len() == 0 {
		return nil, nil
	}
	classes, err := y.classes(in[0].Shape())
	if err != nil {
		return nil, err
	}
	width, height, err := y.frame(in)
	if err != nil {
		return nil, err
	}
	decode := boxes.YOLOv5
	if y.Layout == "v8" {
		decode = boxes.YOLOv8
	}
	found := decode(in[0].Float32s(), classes, y.Threshold)
	for i, detection := range found {
		if detection.Score > maxScore {
			return nil, invalidf("a box has the score %.4g, which is above 1: the model gives logits, masks or "+
				"key points, or is not %s", detection.Score, y.Layout)
		}
		found[i].Box = detection.Fractions(width, height)
	}
	return found, nil
}
