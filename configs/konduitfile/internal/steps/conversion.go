package steps

import (
	"cmp"
	"image"
	"image/color"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

// conversion says how an image becomes an array. Later steps repeat it, to undo its crop.
type conversion struct {
	Height        int            `key:"height" min:"1" max:"65536" doc:"Left out, the image's own."`
	Width         int            `key:"width" min:"1" max:"65536" doc:"Left out, the image's own."`
	DataType      string         `key:"dataType" enum:"DOUBLE,FLOAT,FLOAT16,BFLOAT16,INT64,INT32,INT16,INT8,UINT64,UINT32,UINT16,UINT8" doc:"The array's elements."`
	BatchAxis     bool           `key:"includeMinibatchDim" doc:"Adds a first axis of size 1."`
	Aspect        string         `key:"aspectRatioHandling" enum:"CENTER_CROP,PAD,STRETCH" doc:"How an image of other proportions is made to fit."`
	Format        string         `key:"format" enum:"CHANNELS_FIRST,CHANNELS_LAST" doc:"[C,H,W] or [H,W,C]."`
	Channels      string         `key:"channelLayout" enum:"RGB,BGR,GRAYSCALE" doc:"The channels, in order."`
	Normalization *normalization `key:"normalization" doc:"Left out, the values are from 0 to 255."`
	Lists         string         `key:"listHandling" enum:"NONE,FIRST,LIST_OUT,BATCH" doc:"What a list of images becomes."`
}

var defaultConversion = conversion{
	DataType:  "FLOAT",
	BatchAxis: true,
	Aspect:    "CENTER_CROP",
	Format:    "CHANNELS_FIRST",
	Channels:  "RGB",
	Lists:     "NONE",
}

// size returns the width and height of an image's array.
func (c *conversion) size(m pixels.Image) (width, height int) {
	return cmp.Or(c.Width, m.Width), cmp.Or(c.Height, m.Height)
}

func (c *conversion) resizes() bool { return c.Width != 0 || c.Height != 0 }

// region returns the part of an image that its array shows. With PAD, the region reaches past the image's edges.
func (c *conversion) region(m pixels.Image) image.Rectangle {
	width, height := c.size(m)
	arrayRatio := float64(width) / float64(height)
	imageRatio := float64(m.Width) / float64(m.Height)
	if c.Aspect == "STRETCH" || imageRatio == arrayRatio {
		return m.Bounds()
	}

	// Cropping a wide image and padding a tall one both change the width.
	size := m.Bounds().Max
	if isWide := imageRatio > arrayRatio; isWide == (c.Aspect == "CENTER_CROP") {
		size.X = max(1, int(arrayRatio*float64(m.Height)))
	} else {
		size.Y = max(1, int(float64(m.Width)/arrayRatio))
	}
	corner := m.Bounds().Max.Sub(size).Div(2)
	return image.Rectangle{Min: corner, Max: corner.Add(size)}
}

// fractions returns the region in fractions of the image.
func (c *conversion) fractions(m pixels.Image) boxes.Box {
	return boxes.FromRect(c.region(m)).Fractions(m.Width, m.Height)
}

// fit gives an RGB image the size and the channels of its array.
func (c *conversion) fit(m pixels.Image) (_ pixels.Image, err error) {
	width, height := c.size(m)
	if region := c.region(m); region.In(m.Bounds()) {
		m, err = m.Crop(region)
	} else {
		m, err = m.Pad(region, color.RGBA{})
	}
	if err != nil {
		return m, err
	}
	m, err = m.Resize(width, height, pixels.OpenCVLinear)
	if err != nil {
		return m, err
	}

	switch c.Channels {
	case "RGB":
		return m, nil
	case "BGR":
		return m.SwapRB(), nil
	}
	return m.Gray(), nil
}

func (c *conversion) channels() int {
	if c.Channels == "GRAYSCALE" {
		return 1
	}
	return 3
}

// shape returns the shape of one image's array, without a batch axis.
func (c *conversion) shape(width, height int) []int {
	if c.Format == "CHANNELS_LAST" {
		return []int{height, width, c.channels()}
	}
	return []int{c.channels(), height, width}
}

func (c *conversion) normalizer() (pixels.Normalizer, error) {
	n := cmp.Or(c.Normalization, &normalization{Type: "NONE"})
	formula, err := n.formula(c.Channels)
	if err != nil {
		return pixels.Normalizer{}, dag.KeyErrorf("config", "normalization: %w", err)
	}
	layout := pixels.CHW
	if c.Format == "CHANNELS_LAST" {
		layout = pixels.HWC
	}
	normalizer, err := pixels.NewNormalizer(c.channels(), record.ElementType(c.DataType), layout, formula)
	if err != nil {
		return normalizer, dag.KeyErrorf("config", "dataType %s cannot hold all values of the normalization %s",
			c.DataType, cmp.Or(n.Type, "SCALE"))
	}
	return normalizer, nil
}
