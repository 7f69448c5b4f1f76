package steps

import (
	"context"
	"errors"
	"image"
	"math"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

// drawBoxes is the step DRAW_BOUNDING_BOX.
type drawBoxes struct {
	boxKeys
	DrawLabel       bool            `key:"drawLabel" doc:"Writes each box's label."`
	DrawProbability bool            `key:"drawProbability" doc:"Writes its probability."`
	ClassColors     dag.Map[string] `key:"classColors" doc:"The colour of each label."`
	Color           string          `key:"color" doc:"The colour of the other boxes."`
	Thickness       int             `key:"lineThickness" max:"1000" doc:"In pixels."`
	Scale           string          `key:"scale" enum:"NONE,AT_LEAST,AT_MOST" doc:"Enlarges or shrinks the image against resizeW and resizeH first."`
	DrawRegion      bool            `key:"drawCropRegion" doc:"Outlines the crop of imageToNDArrayConfig too."`
	RegionColor     string          `key:"cropRegionColor" doc:"The colour of that."`

	colors             map[string]boxes.Color
	color, regionColor boxes.Color
}

func newDrawBoxes() dag.Config {
	return &drawBoxes{boxKeys: boxKeys{Conversion: defaultConversion}, Color: "lime", Thickness: 1, Scale: "NONE", RegionColor: "blue"}
}

func (c *drawBoxes) Check(context.Context, *dag.Site) (dag.Signature, error) {
	var faults []error
	parseColor := func(key, text string) boxes.Color {
		color, err := boxes.ColorOf(key, text)
		faults = append(faults, err)
		return color
	}

	c.color = parseColor("color", c.Color)
	c.regionColor = parseColor("cropRegionColor", c.RegionColor)
	if c.lacksSize() {
		faults = append(faults, dag.KeyErrorf("scale", "%s needs resizeW and resizeH", c.Scale))
	}
	c.colors = map[string]boxes.Color{}
	for _, entry := range c.ClassColors {
		c.colors[entry.Key] = parseColor("classColors", entry.Value)
	}
	return perRecord(c.run).signature(), errors.Join(faults...)
}

// lacksSize reports whether Scale has no size to go by.
func (c *drawBoxes) lacksSize() bool {
	switch c.Scale {
	case "AT_MOST":
		return c.ResizeW == 0 || c.ResizeH == 0
	case "AT_LEAST":
		return c.ResizeW == 0 && c.ResizeH == 0
	}
	return false
}

func (c *drawBoxes) run(ctx context.Context, _ *dag.Request, in record.Record) (record.Record, error) {
	found, err := c.read(ctx, in)
	if err != nil {
		return in, err
	}
	canvas, err := canvasOf(ctx, in.Value(found.imageKey), found.Image, c.scaled(found.Image))
	if err != nil {
		return in, inKey(found.imageKey, err)
	}
	for i, box := range found.boxes {
		if err := ctx.Err(); err != nil {
			return in, err
		}
		c.draw(canvas, box, found.given[i])
	}
	if c.DrawRegion && c.Conversion.resizes() {
		region := c.Conversion.fractions(found.Image).Pixels(canvas.Width, canvas.Height)
		canvas.Outline(region.Round(), penOf(c.regionColor, c.Thickness))
	}
	return record.Of(found.imageKey, imageOf(canvas.Image)), nil
}

func (c *drawBoxes) draw(canvas boxes.Canvas, box boxes.Box, given record.Box) {
	pen := penOf(c.color, c.Thickness)
	outline := box.Pixels(canvas.Width, canvas.Height).Truncate()
	if color, listed := c.colors[given.Label]; listed {
		pen.Color = color
	}
	canvas.Outline(outline, pen)

	if !c.DrawLabel {
		given.Label = ""
	}
	if !c.DrawProbability {
		given.Probability = nil
	}
	if caption := boxes.Describe(given.Label, given.Probability); caption != "" {
		canvas.Caption(outline, caption, pen)
	}
}

// scaled returns the size at which an image, kept in proportion, covers the config's size or fits within it.
func (c *drawBoxes) scaled(m pixels.Image) image.Point {
	across := float64(c.ResizeW) / float64(m.Width)
	down := float64(c.ResizeH) / float64(m.Height)
	factor := 1.0
	switch c.Scale {
	case "AT_LEAST":
		factor = max(1, across, down)
	case "AT_MOST":
		factor = min(1, across, down)
	}
	side := func(length int) int { return max(1, int(math.Round(factor*float64(length)))) }
	return image.Pt(side(m.Width), side(m.Height))
}
