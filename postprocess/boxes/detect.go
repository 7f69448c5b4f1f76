package boxes

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/turn"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/postprocess/internal/labelfile"
	"github.com/tutti-gateway/tutti/tensor"
)

const detectorDoc = "It also takes the `size` and the `region` of the image that the model was given, from the steps that made it. " +
	"From the best down, it gives `boxes` (left, top, right and bottom in pixels of the decoded image), `scores`, `classes` " +
	"and `labels`, and it repeats `size` as `image_size`. See [boxes](boxes.md)."

// detector is what all detectors share: it filters, labels and places the candidates that a model's kind has read.
type detector struct {
	Labels        json.RawMessage `key:"labels" file:"true" doc:"The names of the classes, as for classify. Left out, a label is its class."`
	Threshold     float64         `key:"threshold" min:"0" max:"1" doc:"The least score that is kept."`
	IoU           float64         `key:"iou" min:"0" max:"1" doc:"A box is dropped if its intersection over union with a better one is above this. 1 drops none."`
	AcrossClasses bool            `key:"across_classes" doc:"Lets a box suppress those of other classes too."`
	MaxBoxes      int             `key:"max_boxes" min:"1" max:"4096" doc:"The most boxes of one image."`

	labels []string
}

// candidateReader turns a row's inputs into candidate boxes, in fractions of the image that the model was given.
type candidateReader func(in []tensor.Tensor) ([]boxes.Detection, error)

// signature returns the signature of a detector whose inputs begin with the model's ports.
// firstClass is the class that has the first label.
func (d *detector) signature(
	ctx context.Context, site *dag.Site, firstClass int, read candidateReader, model ...dag.Port,
) (_ dag.Signature, err error) {
	d.labels, err = labelfile.Read(ctx, site, d.Labels)
	if err != nil {
		return dag.Signature{}, dag.KeyErrorf("labels", "%w", err)
	}
	return dag.Signature{
		Inputs: append(model, sizeAlong(model[0].Name), boxes.RegionInput(model[0].Name)),
		Outputs: []dag.Port{
			{Name: boxesPort.Name, Type: tensor.TypeOf(tensor.FP32, tensor.Variable, 4)},
			listPort("scores", tensor.FP32),
			listPort("classes", tensor.Int64),
			listPort("labels", tensor.String),
			{Name: imageSizePort.Name, Type: tensor.TypeOf(tensor.Int64, 2)},
		},
		Open: dag.PerLongRow(func(t *turn.Turn, _ *dag.Request, in dag.Row, out *dag.Row) error {
			found, err := read(in.Values)
			if err != nil {
				return err
			}
			size := in.Values[len(model)].Int64s()
			region := in.Values[len(model)+1]
			return d.selectBoxes(t, found, firstClass, size, region, out.Values)
		}).Open,
	}, nil
}

// selectBoxes suppresses overlapping candidates, and fills out with the rest, in pixels of the decoded image.
// size is that image's height and width, and regionValue says which region of it the model saw.
func (d *detector) selectBoxes(
	t *turn.Turn, found []boxes.Detection, firstClass int, size []int64, regionValue tensor.Tensor, out []tensor.Tensor,
) error {
	region, err := boxes.ReadRegion(regionValue)
	if err != nil {
		return err
	}
	if size[0] < 1 || size[1] < 1 {
		return invalidf("the size is %v: expected the image's height and width", size)
	}
	// Boxes compete as the model gave them, and are clipped afterwards.
	place := func(b boxes.Box) boxes.Box { return b.Within(region).Clip(boxes.Unit) }
	found = slices.DeleteFunc(found, func(detection boxes.Detection) bool { return place(detection.Box).Empty() })
	kept, err := boxes.Suppress(t, found, d.IoU, d.AcrossClasses, d.MaxBoxes)
	if err != nil {
		return err
	}
	var (
		corners, scores []float32
		classes         []int64
		labels          []string
	)
	for _, detection := range kept {
		label := strconv.Itoa(detection.Class)
		if d.labels != nil {
			if detection.Class < firstClass || detection.Class-firstClass >= len(d.labels) {
				return invalidf("a box has the class %d, and the labels are for %d to %d",
					detection.Class, firstClass, firstClass+len(d.labels)-1)
			}
			label = d.labels[detection.Class-firstClass]
		}
		corners = place(detection.Box).Pixels(int(size[1]), int(size[0])).Append(corners)
		scores = append(scores, float32(detection.Score))
		classes = append(classes, int64(detection.Class))
		labels = append(labels, label)
	}
	out[0] = tensor.New(corners, len(scores), 4)
	out[1] = tensor.Vector(scores)
	out[2] = tensor.Vector(classes)
	out[3] = tensor.Vector(labels)
	out[4] = tensor.Vector(size)
	return nil
}
