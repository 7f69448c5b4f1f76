package boxes

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/postprocess/internal/labelfile"
	"github.com/tutti-gateway/tutti/tensor"
)

const detectorDoc = "It also takes the `size` and the `region` of the image that the model was given, from the steps that made it. " +
	"From the best down, it gives `boxes` (left, top, right and bottom in pixels of the decoded image), `scores`, `classes` " +
	"and `labels`, and it repeats `size` as `image_size`. See [boxes](boxes.md)."

// SSDKind is the step kind ssd_boxes.
var SSDKind = dag.Kind{
	Name: "ssd_boxes",
	Doc: "Reads the outputs of a TensorFlow detector: `detection_boxes` (top, left, bottom and right in fractions), " +
		"`detection_scores` and `detection_classes`. " + detectorDoc,
	New: func() dag.Config {
		return &ssd{FirstClass: 1, detector: detector{Threshold: 0.5, IoU: 1, MaxBoxes: 300}}
	},
}

// YOLOKind is the step kind yolo_boxes.
var YOLOKind = dag.Kind{
	Name: "yolo_boxes",
	Doc:  "Reads `output0` of a YOLO detector, and suppresses the boxes that overlap better ones. " + detectorDoc,
	New:  func() dag.Config { return &yolo{detector: detector{Threshold: 0.25, IoU: 0.45, MaxBoxes: 300}} },
}

// detector is what follows the reading of any model's candidates.
type detector struct {
	Labels        json.RawMessage `key:"labels" file:"true" doc:"The names of the classes, as for classify. Left out, a label is its class."`
	Threshold     float64         `key:"threshold" min:"0" max:"1" doc:"The least score that is kept."`
	IoU           float64         `key:"iou" min:"0" max:"1" doc:"A box is dropped if its intersection over union with a better one is above this. 1 drops none."`
	AcrossClasses bool            `key:"across_classes" doc:"Lets a box suppress those of other classes too."`
	MaxBoxes      int             `key:"max_boxes" min:"1" max:"4096" doc:"The most boxes of one image."`

	labels []string
}

// signature is that of a kind whose read takes the model's outputs, and gives candidates in fractions of the model's
// input. The first label is that of the class first.
func (d *detector) signature(ctx context.Context, site *dag.Site, first int, read func([]tensor.Tensor) ([]boxes.Detection, error),
	model ...dag.Port,
) (_ dag.Signature, err error) {
	d.labels, err = labelfile.Read(ctx, site, d.Labels)
	if err != nil {
		return dag.Signature{}, dag.KeyErrorf("labels", "%w", err)
	}
	return dag.Signature{
		Inputs: append(model, sizeOf(model[0].Name), boxes.RegionInput(model[0].Name)),
		Outputs: []dag.Port{
			{Name: boxesPort.Name, Type: tensor.TypeOf(tensor.FP32, tensor.Variable, 4)},
			listPort("scores", tensor.FP32), listPort("classes", tensor.Int64), listPort("labels", tensor.String),
			{Name: imageSizePort.Name, Type: tensor.TypeOf(tensor.Int64, 2)},
		},
		Open: dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
			found, err := read(in.Values)
			if err != nil {
				return err
			}
			return d.finish(found, first, in.Values[len(model)].Int64s(), in.Values[len(model)+1], out.Values)
		}).Open,
	}, nil
}

func (d *detector) finish(found []boxes.Detection, first int, size []int64, shown tensor.Tensor, out []tensor.Tensor) error {
	region, err := boxes.ReadRegion(shown)
	if err != nil {
		return err
	}
	if size[0] < 1 || size[1] < 1 {
		return invalidf("the size is %v: expected the image's height and width", size)
	}
	// Boxes compete as the model gave them, and are clipped afterwards.
	place := func(b boxes.Box) boxes.Box { return b.Within(region).Clip(boxes.Unit) }
	found = slices.DeleteFunc(found, func(f boxes.Detection) bool { return place(f.Box).Empty() })
	var (
		corners, scores []float32
		classes         []int64
		labels          []string
	)
	for _, f := range boxes.Suppress(found, d.IoU, d.AcrossClasses, d.MaxBoxes) {
		label := strconv.Itoa(f.Class)
		if d.labels != nil {
			if f.Class < first || f.Class-first >= len(d.labels) {
				return invalidf("a box has the class %d, and the labels are for %d to %d", f.Class, first, first+len(d.labels)-1)
			}
			label = d.labels[f.Class-first]
		}
		corners = place(f.Box).Pixels(int(size[1]), int(size[0])).Append(corners)
		scores = append(scores, float32(f.Score))
		classes = append(classes, int64(f.Class))
		labels = append(labels, label)
	}
	copy(out, []tensor.Tensor{tensor.New(corners, len(scores), 4), tensor.Vector(scores), tensor.Vector(classes), tensor.Vector(labels), tensor.Vector(size)})
	return nil
}

type ssd struct {
	detector
	FirstClass int `key:"first_class" min:"0" max:"1" doc:"The class of the first label. TensorFlow's detectors count from 1."`
}

func (s *ssd) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	return s.signature(ctx, site, s.FirstClass, s.read, dag.Port{Name: "detection_boxes", Type: boxesPort.Type},
		listPort("detection_scores", tensor.AnyNumber), listPort("detection_classes", tensor.AnyNumber))
}

func (s *ssd) read(in []tensor.Tensor) ([]boxes.Detection, error) {
	if in[0].Dim(0) != in[1].Len() || in[2].Len() != in[1].Len() {
		return nil, invalidf("there are %d boxes, %d scores and %d classes: they must be as many", in[0].Dim(0), in[1].Len(), in[2].Len())
	}
	found, err := boxes.SSD(in[0].Float64s(), in[1].Float64s(), in[2].Float64s(), s.Threshold)
	if err != nil {
		return nil, invalidf("%w", err)
	}
	return found, nil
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
			Name: "pixel_values", Along: "output0", Type: tensor.TypeOf(tensor.AnyNumber, tensor.Variable, tensor.Variable, tensor.Variable),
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

// classes returns how many a shape has, whose sizes may be tensor.Variable.
func (y *yolo) classes(shape []int) (int, error) {
	count := shape[0]
	numbers := shape[1]
	own := 5
	form := "[boxes, 5 + classes]"
	if y.Layout == "v8" {
		count = shape[1]
		numbers = shape[0]
		own = 4
		form = "[4 + classes, boxes]"
	}
	switch classes := numbers - own; {
	case numbers == tensor.Variable:
		return tensor.Variable, nil
	case classes < 1:
		return 0, invalidf("the model's output has the shape %v, and %s is %s", shape, y.Layout, form)
	case y.labels != nil && classes != len(y.labels):
		return 0, invalidf("there are %d labels, and the shape %v has %d classes as %s, which is %s", len(y.labels), shape, classes, y.Layout, form)
	case y.labels == nil && count > own && classes > count:
		return 0, invalidf("the shape %v has more classes than boxes as %s, which is %s: use the other layout, or give the labels", shape, y.Layout, form)
	default:
		return classes, nil
	}
}

// frame returns the size that the model's boxes are measured in.
func (y *yolo) frame(in []tensor.Tensor) (width, height int, err error) {
	if y.Width != 0 {
		return y.Width, y.Height, nil
	}
	const maxChannels = 4
	switch shape := in[1].Shape(); {
	case in[1].Len() == 0 || (shape[0] <= maxChannels) == (shape[2] <= maxChannels):
		return 0, 0, invalidf("pixel_values has the shape %v, which does not tell its channels from its size: give width and height", shape)
	case shape[0] <= maxChannels:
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
	for i, f := range found {
		if f.Score > maxScore {
			return nil, invalidf("a box has the score %.4g, which is above 1: the model gives logits, masks or key points, or is not %s", f.Score, y.Layout)
		}
		found[i].Box = f.Fractions(width, height)
	}
	return found, nil
}
