package images

import (
	"cmp"
	"context"
	"errors"
	"image"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// ResizeKind is the step kind resize_image.
var ResizeKind = dag.Kind{
	Name: "resize_image",
	Doc: "Resizes `image`, and gives `image`. With `width` and `height` it stretches. With only one of them, or with " +
		"`shortest_edge` or `longest_edge`, it keeps the proportions and rounds down, as transformers and torchvision do.",
	New: func() dag.Config { return &resize{sampling: sampling{"bilinear", "pillow"}, MaxPixels: 16_000_000} },
}

type sampling struct {
	Filter string `key:"filter" enum:"nearest,bilinear,bicubic,lanczos,hamming,area" doc:"How pixels are mixed. area is Pillow's BOX or OpenCV's INTER_AREA. lanczos and hamming are Pillow's alone."`
	Like   string `key:"like" enum:"pillow,pillow12,opencv" doc:"The library whose result it gives. Use the one that the model was trained with: Pillow smooths what it shrinks, and OpenCV does not. pillow12 is Pillow before 13, which rounds some tall images differently."`
}

var (
	pillowFilters = map[string]pixels.Filter{
		"nearest": pixels.PillowNearest, "bilinear": pixels.PillowBilinear, "bicubic": pixels.PillowBicubic,
		"lanczos": pixels.PillowLanczos, "hamming": pixels.PillowHamming, "area": pixels.PillowBox,
	}
	openCVFilters = map[string]pixels.Filter{
		"nearest": pixels.OpenCVNearest, "bilinear": pixels.OpenCVLinear, "bicubic": pixels.OpenCVCubic, "area": pixels.OpenCVArea,
	}
)

func (s sampling) check() error {
	if _, ok := openCVFilters[s.Filter]; !ok && s.Like == "opencv" {
		return dag.KeyErrorf("filter", "%s needs like: pillow; those of opencv are nearest, bilinear, bicubic and area", s.Filter)
	}
	return nil
}

func (s sampling) apply(m pixels.Image, width, height int) (_ pixels.Image, err error) {
	if s.Like == "opencv" {
		return m.Resize(width, height, openCVFilters[s.Filter])
	}
	if s.Like == "pillow12" { // it does the width first, unless it shrinks an image that is 100 times as tall
		first := image.Pt(width, m.Height)
		if m.Height > 100*m.Width && height < m.Height {
			first = image.Pt(m.Width, height)
		}
		m, err = m.Resize(first.X, first.Y, pillowFilters[s.Filter])
		if err != nil {
			return m, err
		}
	}
	return m.Resize(width, height, pillowFilters[s.Filter])
}

type resize struct {
	Width    int `key:"width" min:"1" max:"8000" doc:"The width of the result, in pixels."`
	Height   int `key:"height" min:"1" max:"8000" doc:"Its height."`
	Shortest int `key:"shortest_edge" min:"1" max:"8000" doc:"The length of its shorter side, in place of width and height."`
	Longest  int `key:"longest_edge" min:"1" max:"8000" doc:"The length of its longer side or, with shortest_edge, the most that it may be."`
	sampling
	MaxPixels int `key:"max_pixels" min:"1" max:"64000000" doc:"The most pixels of a result whose size depends on the image. A very thin image that would grow past this fails its row."`
}

func (r *resize) Check(context.Context, *dag.Site) (dag.Signature, error) {
	var fault error
	switch sides, edges := r.Width+r.Height > 0, r.Shortest+r.Longest > 0; {
	case !sides && !edges:
		fault = errors.New("it needs a size: width and height, or shortest_edge")
	case sides && edges:
		fault = errors.New("give width and height, or shortest_edge and longest_edge, but not some of each")
	case r.Longest > 0 && r.Longest < r.Shortest:
		fault = dag.KeyErrorf("longest_edge", "%d is less than shortest_edge, which is %d", r.Longest, r.Shortest)
	}
	return transform(func(shape []int) ([]dag.Port, error) {
		return []dag.Port{imagePort(cmp.Or(r.Height, tensor.Variable), cmp.Or(r.Width, tensor.Variable), shape[2])}, nil
	}, r.plan), errors.Join(fault, r.check())
}

// size returns what an image becomes. No side is less than a pixel.
func (r *resize) size(width, height int) (int, int) {
	if r.Width+r.Height > 0 {
		return cmp.Or(r.Width, max(1, r.Height*width/height)), cmp.Or(r.Height, max(1, r.Width*height/width))
	}
	short := min(width, height)
	long := max(width, height)
	if r.Shortest > 0 {
		short, long = r.Shortest, r.Shortest*long/short
	}
	if r.Longest > 0 && (r.Shortest == 0 || long > r.Longest) {
		short = max(1, r.Longest*short/long)
		long = r.Longest
	}
	if width <= height {
		return short, long
	}
	return long, short
}

func (r *resize) plan(m pixels.Image) (job, error) {
	width, height := r.size(m.Width, m.Height)
	if fixed := r.Width > 0 && r.Height > 0; !fixed && width > r.MaxPixels/height {
		return job{}, dag.Errorf(dag.Invalid, "the %dx%d image would become %dx%d, and the limit is %d pixels", m.Width, m.Height, width, height, r.MaxPixels)
	}
	return building(m, width*height*m.Channels, func() (tensor.Tensor, error) {
		return tensorOf(r.apply(m, width, height))
	}), nil
}
