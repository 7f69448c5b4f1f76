package steps

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/tensor"
)

// show is the step SHOW_IMAGE, which sends its images to the console.
type show struct {
	ImageName     string `key:"imageName" doc:"The image or the list of them. Left out, the key image or else the only one."`
	DisplayName   string `key:"displayName" doc:"Its title."`
	Width         int    `key:"width" min:"0" max:"65536" doc:"The width at which it is shown. Left out, its own."`
	Height        int    `key:"height" min:"0" max:"65536" doc:"The height at which it is shown. Left out, its own."`
	AllowMultiple bool   `key:"allowMultiple" doc:"Lets a list have other than one image."`
}

func newShow() dag.Config { return &show{DisplayName: "Image"} }

func (c *show) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return perRecord(c.run).impureSignature(), nil
}

func (c *show) run(_ context.Context, req *dag.Request, in record.Record) (record.Record, error) {
	key := c.ImageName
	if key == "" && in.Value("image") != nil {
		key = "image"
	}
	images, key, _, err := record.GetAll[record.Image](in, key)
	if err != nil {
		return in, err
	}
	if len(images) != 1 && !c.AllowMultiple {
		return in, invalidf("key %q has %d images: set allowMultiple to show other than one", key, len(images))
	}

	display := dag.Display{Title: c.DisplayName, Width: c.Width, Height: c.Height}
	for _, image := range images {
		if image.Pixels.Absent() {
			image.Pixels = tensor.Scalar(image.File).As(tensor.Bytes)
		}
		display.Images = append(display.Images, image.Pixels)
	}
	req.Scope.Metrics.Show(display)
	return in, nil
}
