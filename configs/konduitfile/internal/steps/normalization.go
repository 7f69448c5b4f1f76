package steps

import (
	"cmp"
	"errors"
	"slices"
)

// normalization says what number a pixel's byte becomes.
type normalization struct {
	Type     string    `key:"type" enum:"NONE,SCALE,SCALE_01,SUBTRACT_MEAN,STANDARDIZE,INCEPTION,VGG_SUBTRACT_MEAN,IMAGE_NET" doc:"The formula. The default is SCALE."`
	MaxValue *float64  `key:"maxValue" min:"0.000001" doc:"The value of white. The default is 255."`
	Mean     []float64 `key:"meanRgb" doc:"For red, green and blue, in the pixels' units."`
	Std      []float64 `key:"stdRgb" doc:"For red, green and blue, in the pixels' units."`
}

// terms returns the numbers in (x / scale - mean) / std, which is the formula of every type.
func (n *normalization) terms() (scale float32, mean, std []float64) {
	white := float32(*cmp.Or(n.MaxValue, new(255.0)))
	switch n.Type {
	case "", "SCALE":
		return white / 2, forEachChannel(1), forEachChannel(1)
	case "SCALE_01":
		return white, forEachChannel(0), forEachChannel(1)
	case "SUBTRACT_MEAN":
		return 1, n.Mean, forEachChannel(1)
	case "STANDARDIZE":
		return 1, n.Mean, n.Std
	case "INCEPTION":
		return white, forEachChannel(0.5), forEachChannel(0.5)
	case "VGG_SUBTRACT_MEAN":
		return 1, []float64{123.68, 116.779, 103.939}, forEachChannel(1)
	case "IMAGE_NET":
		return white, []float64{0.485, 0.456, 0.406}, []float64{0.229, 0.224, 0.225}
	}
	return 1, forEachChannel(0), forEachChannel(1)
}

func forEachChannel(value float64) []float64 { return []float64{value, value, value} }

// formula returns the function that gives the value of a byte in a channel. It computes in float32.
func (n *normalization) formula(channels string) (func(channel int, x byte) float32, error) {
	scale, mean, std := n.terms()
	if len(mean) != 3 {
		return nil, errors.New(n.Type + " needs meanRgb, with 3 numbers")
	}
	if len(std) != 3 || slices.Contains(std, 0) {
		return nil, errors.New(n.Type + " needs stdRgb, with 3 numbers that are not 0")
	}
	uniform := slices.Equal(mean, forEachChannel(mean[0])) && slices.Equal(std, forEachChannel(std[0]))
	if channels == "GRAYSCALE" && !uniform {
		return nil, errors.New(n.Type + " treats red, green and blue differently here, so it does not suit GRAYSCALE")
	}

	return func(channel int, x byte) float32 {
		if channels == "BGR" {
			channel = 2 - channel
		}
		return (float32(x)/scale - float32(mean[channel])) / float32(std[channel])
	}, nil
}
