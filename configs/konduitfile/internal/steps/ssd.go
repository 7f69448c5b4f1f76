package steps

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/tensor"
)

// The keys that TensorFlow's detectors give.
const (
	ssdBoxes   = "detection_boxes"
	ssdScores  = "detection_scores"
	ssdClasses = "detection_classes"
)

// ssd is the step SSD_TO_BBOX.
type ssd struct {
	Labels     []string `key:"classLabels" doc:"The name of each class, from class 1."`
	KeepOthers bool     `key:"keepOtherValues" doc:"Keeps all keys but the boxes and the scores."`
	Threshold  float64  `key:"threshold" doc:"The lowest score that is kept."`
	Scale      float64  `key:"scale" min:"0.001" max:"1000" doc:"Multiplies each box's sides."`
	Aspect     float64  `key:"aspectRatio" min:"0.001" max:"1000" doc:"The width / height to which each box's short side grows, in fractions."`
	OutputName string   `key:"outputName" doc:"The key of the list of boxes."`
}

func newSSD() dag.Config {
	return &ssd{KeepOthers: true, Threshold: 0.5, Scale: 1, OutputName: "bounding_boxes"}
}

func (c *ssd) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return perRecord(c.run).signature(), nil
}

func (c *ssd) run(_ context.Context, _ *dag.Request, in record.Record) (record.Record, error) {
	found, err := c.detections(in)
	if err != nil {
		return in, err
	}

	list := make([]record.Box, len(found))
	for i, detection := range found {
		list[i] = boxOf(detection.WithAspect(c.Aspect).Scaled(c.Scale))
		list[i].Probability = new(detection.Score)
		if len(c.Labels) == 0 {
			continue
		}
		if detection.Class < 1 || detection.Class > len(c.Labels) {
			return in, c.unlabelledClassError(float64(detection.Class))
		}
		list[i].Label = c.Labels[detection.Class-1]
	}

	out := record.Of(c.OutputName, record.ListOf(list...))
	if c.KeepOthers {
		out = withOtherKeys(out, in, ssdBoxes, ssdScores)
	}
	return out, nil
}

func (c *ssd) detections(in record.Record) ([]boxes.Detection, error) {
	corners, err := firstRow(in, ssdBoxes, tensor.Variable, 4)
	if err != nil {
		return nil, err
	}
	scores, err := firstRow(in, ssdScores, len(corners)/4)
	if err != nil {
		return nil, err
	}
	var classes []float64
	if len(c.Labels) > 0 {
		classes, err = firstRow(in, ssdClasses, len(scores))
		if err != nil {
			return nil, err
		}
	}

	// Even below the threshold, a class past the last label shows that the labels are those of another model.
	if at := slices.IndexFunc(classes, func(class float64) bool { return class > float64(len(c.Labels)) }); at >= 0 {
		return nil, c.unlabelledClassError(classes[at])
	}
	found, err := boxes.SSD(corners, scores, classes, c.Threshold)
	if err != nil {
		return nil, invalidf("key %q: %w", ssdClasses, err)
	}
	if len(found) > maxRows {
		return nil, dag.Errorf(dag.TooLarge, "key %q has %d boxes that pass the threshold, and the limit is %d",
			ssdBoxes, len(found), maxRows)
	}
	return found, nil
}

func (c *ssd) unlabelledClassError(class float64) error {
	return invalidf("key %q has the class %g, and classLabels names those from 1 to %d", ssdClasses, class, len(c.Labels))
}

// firstRow returns the numbers in the first row of an array whose rows must have the given shape.
func firstRow(in record.Record, key string, shape ...int) ([]float64, error) {
	value, err := arrayAt(in, key, tensor.TypeOf(tensor.AnyNumber, append([]int{tensor.Variable}, shape...)...))
	if err != nil {
		return nil, err
	}
	if value.Dim(0) == 0 {
		return nil, invalidf("key %q has no rows", key)
	}
	return value.Index(0).Float64s(), nil
}
