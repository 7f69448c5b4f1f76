package boxes

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/tensor"
)

// SSDKind is the step kind ssd_boxes.
var SSDKind = dag.Kind{
	Name: "ssd_boxes",
	Doc: "Reads the outputs of a TensorFlow detector: `detection_boxes` (top, left, bottom and right in fractions), " +
		"`detection_scores` and `detection_classes`. " + detectorDoc,
	New: func() dag.Config {
		return &ssd{FirstClass: 1, detector: detector{Threshold: 0.5, IoU: 1, MaxBoxes: 300}}
	},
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
		return nil, invalidf("there are %d boxes, %d scores and %d classes: they must be as many",
			in[0].Dim(0), in[1].Len(), in[2].Len())
	}
	found, err := boxes.SSD(in[0].Float64s(), in[1].Float64s(), in[2].Float64s(), s.Threshold)
	if err != nil {
		return nil, invalidf("%w", err)
	}
	return found, nil
}
