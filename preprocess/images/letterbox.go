package images

import (
	"context"
	"errors"
	"image/color"
	"math"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// LetterboxKind is the step kind letterbox.
var LetterboxKind = dag.Kind{
	Name: "letterbox",
	Doc: "Scales `image` to fit a frame, keeping its proportions, and fills the rest. It gives `image` and `region`. " +
		"The defaults are those of Ultralytics YOLO. " + regionDoc + " It includes the bars.",
	New: func() dag.Config {
		return &letterbox{
			sampling: sampling{Filter: "bilinear", Like: "opencv"},
			Fill:     "rgb(114,114,114)",
			Align:    "center",
			Enlarge:  true,
		}
	},
}

type letterbox struct {
	frame
	sampling
	Fill    string `key:"fill" doc:"The colour of the bars. Its three numbers go to the channels in order, also in a BGR image."`
	Align   string `key:"align" enum:"center,top_left" doc:"Where the image lies in the frame."`
	Enlarge bool   `key:"enlarge" doc:"Scales up an image that is smaller than the frame."`

	fill color.RGBA
}

func (l *letterbox) Check(context.Context, *dag.Site) (_ dag.Signature, err error) {
	l.fill, err = parseColor("fill", l.Fill)
	return l.signature(l.plan), errors.Join(err, l.check())
}

func (l *letterbox) plan(img pixels.Image, sourceRegion boxes.Box) (job, error) {
	scale := min(float64(l.Width)/float64(img.Width), float64(l.Height)/float64(img.Height))
	if !l.Enlarge {
		scale = min(scale, 1)
	}
	width := max(1, int(math.RoundToEven(float64(img.Width)*scale)))
	height := max(1, int(math.RoundToEven(float64(img.Height)*scale)))
	var left, top int // of the frame, relative to the scaled image
	if l.Align == "center" {
		left = -(l.Width - width) / 2
		top = -(l.Height - height) / 2
	}
	return tensorJob(img, l.Width*l.Height*img.Channels, func() (tensor.Tensor, error) {
		scaled, err := l.apply(img, width, height)
		if err != nil {
			return tensor.Tensor{}, err
		}
		return tensorOf(scaled.Pad(l.rectAt(left, top), l.fill))
	}, regionOf(l.rectAt(left, top), width, height, sourceRegion)), nil
}
