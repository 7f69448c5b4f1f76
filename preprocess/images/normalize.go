package images

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// NormalizeKind is the step kind normalize_image.
var NormalizeKind = dag.Kind{
	Name: "normalize_image",
	Doc: "Turns `image` into a model's input, `pixel_values`. Each value becomes (value × `scale` − `mean`) / `std`, " +
		"in fp32. To change only the order of the axes, give `dtype: uint8`.",
	New: func() dag.Config {
		return &normalize{DType: "fp32", Layout: "chw"}
	},
}

type normalize struct {
	Scale  *float64  `key:"scale" doc:"What a value from 0 to 255 is first multiplied by. Left out, it is 1/255, or 1 for an integer dtype."`
	Mean   []float64 `key:"mean" doc:"What is then subtracted: one number, or one for each channel in the image's order. Left out, it is 0."`
	Std    []float64 `key:"std" doc:"What it is then divided by, likewise. Left out, it is 1."`
	DType  string    `key:"dtype" enum:"fp32,fp16,bf16,fp64,uint8,int8,int32,int64" doc:"The element type of the result. A value is cut toward zero for an integer."`
	Layout string    `key:"layout" enum:"chw,hwc" doc:"The order of the axes: channels first, as PyTorch has them, or last, as TensorFlow does."`

	dtype      tensor.DType
	byChannels map[int]pixels.Normalizer
}

func (n *normalize) Check(context.Context, *dag.Site) (_ dag.Signature, err error) {
	if len(n.Mean) == 0 {
		n.Mean = []float64{0}
	}
	if len(n.Std) == 0 {
		n.Std = []float64{1}
	}
	n.dtype, err = tensor.ParseDType(n.DType)
	if err == nil {
		err = n.buildNormalizers()
	}
	return imageSignature(n.outputs, n.plan), err
}

// buildNormalizers makes a normalizer for each number of channels that mean and std suit.
func (n *normalize) buildNormalizers() error {
	scale, err := n.checkedScale()
	if err != nil {
		return err
	}
	layout := pixels.CHW
	if n.Layout == "hwc" {
		layout = pixels.HWC
	}
	n.byChannels = map[int]pixels.Normalizer{}
	for _, channels := range []int{1, 3, 4} {
		meanFits := len(n.Mean) == 1 || len(n.Mean) == channels
		stdFits := len(n.Std) == 1 || len(n.Std) == channels
		if !meanFits || !stdFits {
			continue
		}
		normalizer, err := pixels.NewNormalizer(channels, n.dtype, layout, func(c int, value byte) float32 {
			return (float32(float64(value)*scale) - float32(n.Mean[c%len(n.Mean)])) / float32(n.Std[c%len(n.Std)])
		})
		if err != nil {
			return dag.KeyErrorf("dtype", "%s has no room for all that scale, mean and std make of 0 to 255", n.dtype)
		}
		n.byChannels[channels] = normalizer
	}
	if len(n.byChannels) == 0 {
		return dag.KeyErrorf("mean", "it has %d numbers and std has %d: each needs one, or one for each of 3 or 4 channels",
			len(n.Mean), len(n.Std))
	}
	return nil
}

// checkedScale returns the scale or its default, and checks it together with mean and std.
func (n *normalize) checkedScale() (float64, error) {
	scale := 1.0 / 255
	if n.Scale != nil {
		scale = *n.Scale
	} else if n.dtype.IsInteger() {
		scale = 1
	}
	scalesByDefault := n.Scale == nil && scale != 1
	aboveOne := slices.ContainsFunc(slices.Concat(n.Mean, n.Std), func(v float64) bool { return v > 1 })
	switch {
	case scale == 0 || math.IsNaN(scale) || math.IsInf(scale, 0):
		return 0, dag.KeyErrorf("scale", "expected a finite number other than 0, but got %v", scale)
	case slices.Contains(n.Std, 0):
		return 0, dag.KeyErrorf("std", "nothing can be divided by 0")
	case scalesByDefault && aboveOne:
		return 0, errors.New("mean or std is above 1, but values are first scaled to between 0 and 1: " +
			"for units of 0 to 255, add scale: 1")
	}
	return scale, nil
}

func (n *normalize) outputs(shape []int) ([]dag.Port, error) {
	if _, ok := n.byChannels[shape[2]]; !ok && shape[2] != tensor.Variable {
		return nil, n.channelsError(shape[2])
	}
	if n.Layout == "chw" {
		shape = []int{shape[2], shape[0], shape[1]}
	}
	return []dag.Port{{Name: "pixel_values", Type: tensor.TypeOf(n.dtype, shape...)}}, nil
}

func (n *normalize) channelsError(channels int) error {
	return dag.Errorf(dag.Invalid, "mean and std are for %d channels, but the image has %d",
		max(len(n.Mean), len(n.Std)), channels)
}

func (n *normalize) plan(img pixels.Image) (job, error) {
	normalizer, ok := n.byChannels[img.Channels]
	if !ok {
		return job{}, n.channelsError(img.Channels)
	}
	return tensorJob(img, len(img.Pix)*n.dtype.Size(), func() (tensor.Tensor, error) { return normalizer.Apply(img) }), nil
}
