package steps

import (
	"cmp"
	"errors"
	"image"
	"image/color"
	"slices"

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

var defaultConversion = conversion{DataType: "FLOAT", BatchAxis: true, Aspect: "CENTER_CROP", Format: "CHANNELS_FIRST", Channels: "RGB", Lists: "NONE"}

func (c *conversion) size(m pixels.Image) (width, height int) {
	return cmp.Or(c.Width, m.Width), cmp.Or(c.Height, m.Height)
}

func (c *conversion) resizes() bool { return c.Width != 0 || c.Height != 0 }

// region returns the part of an image that its array shows. With PAD, that reaches past the edges.
func (c *conversion) region(m pixels.Image) image.Rectangle {
	width, height := c.size(m)
	ratio := float64(width) / float64(height)
	own := float64(m.Width) / float64(m.Height)
	size := m.Bounds().Max
	switch {
	case c.Aspect == "STRETCH" || own == ratio:
	case (own > ratio) == (c.Aspect == "CENTER_CROP"):
		size.X = max(1, int(ratio*float64(m.Height)))
	default:
		size.Y = max(1, int(float64(m.Width)/ratio))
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
	if err == nil {
		m, err = m.Resize(width, height, pixels.OpenCVLinear)
	}
	switch {
	case err != nil || c.Channels == "RGB":
		return m, err
	case c.Channels == "BGR":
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

// shape returns that of one image's array, without a batch axis.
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
		return normalizer, dag.KeyErrorf("config", "dataType %s cannot hold all values of the normalization %s", c.DataType, cmp.Or(n.Type, "SCALE"))
	}
	return normalizer, nil
}

type normalization struct {
	Type     string    `key:"type" enum:"NONE,SCALE,SCALE_01,SUBTRACT_MEAN,STANDARDIZE,INCEPTION,VGG_SUBTRACT_MEAN,IMAGE_NET" doc:"The formula. The default is SCALE."`
	MaxValue *float64  `key:"maxValue" min:"0.000001" doc:"The value of white. The default is 255."`
	Mean     []float64 `key:"meanRgb" doc:"For red, green and blue, in the pixels' units."`
	Std      []float64 `key:"stdRgb" doc:"For red, green and blue, in the pixels' units."`
}

// formula returns the value of a byte in a channel. Every type is (x / scale - mean) / std, in float32.
func (n *normalization) formula(channels string) (func(channel int, x byte) float32, error) {
	same := func(value float64) []float64 { return []float64{value, value, value} }
	white := float32(*cmp.Or(n.MaxValue, new(255.0)))
	scale := float32(1)
	mean := same(0)
	std := same(1)
	switch n.Type {
	case "", "SCALE":
		scale, mean = white/2, same(1)
	case "SCALE_01":
		scale = white
	case "SUBTRACT_MEAN":
		mean = n.Mean
	case "STANDARDIZE":
		mean = n.Mean
		std = n.Std
	case "INCEPTION":
		scale, mean, std = white, same(0.5), same(0.5)
	case "VGG_SUBTRACT_MEAN":
		mean = []float64{123.68, 116.779, 103.939}
	case "IMAGE_NET":
		scale = white
		mean = []float64{0.485, 0.456, 0.406}
		std = []float64{0.229, 0.224, 0.225}
	}
	switch grey := channels == "GRAYSCALE"; {
	case len(mean) != 3:
		return nil, errors.New(n.Type + " needs meanRgb, with 3 numbers")
	case len(std) != 3 || slices.Contains(std, 0):
		return nil, errors.New(n.Type + " needs stdRgb, with 3 numbers that are not 0")
	case grey && !(slices.Equal(mean, same(mean[0])) && slices.Equal(std, same(std[0]))):
		return nil, errors.New(n.Type + " treats red, green and blue differently here, so it does not suit GRAYSCALE")
	}
	return func(channel int, x byte) float32 {
		if channels == "BGR" {
			channel = 2 - channel
		}
		return (float32(x)/scale - float32(mean[channel])) / float32(std[channel])
	}, nil
}
