package images

import (
	"image"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

// sampling has the keys that say how pixels are resampled, which resize_image and letterbox share.
type sampling struct {
	Filter string `key:"filter" enum:"nearest,bilinear,bicubic,lanczos,hamming,area" doc:"How pixels are mixed. area is Pillow's BOX or OpenCV's INTER_AREA. lanczos and hamming are Pillow's alone."`
	Like   string `key:"like" enum:"pillow,pillow12,opencv" doc:"The library whose result it gives. Use the one that the model was trained with: Pillow smooths what it shrinks, and OpenCV does not. pillow12 is Pillow before 13, which rounds some tall images differently."`
}

var (
	pillowFilters = map[string]pixels.Filter{
		"nearest":  pixels.PillowNearest,
		"bilinear": pixels.PillowBilinear,
		"bicubic":  pixels.PillowBicubic,
		"lanczos":  pixels.PillowLanczos,
		"hamming":  pixels.PillowHamming,
		"area":     pixels.PillowBox,
	}
	openCVFilters = map[string]pixels.Filter{
		"nearest":  pixels.OpenCVNearest,
		"bilinear": pixels.OpenCVLinear,
		"bicubic":  pixels.OpenCVCubic,
		"area":     pixels.OpenCVArea,
	}
)

func (s sampling) check() error {
	if _, ok := openCVFilters[s.Filter]; !ok && s.Like == "opencv" {
		return dag.KeyErrorf("filter", "%s needs like: pillow; those of opencv are nearest, bilinear, bicubic and area",
			s.Filter)
	}
	return nil
}

func (s sampling) apply(img pixels.Image, width, height int) (_ pixels.Image, err error) {
	if s.Like == "opencv" {
		return img.Resize(width, height, openCVFilters[s.Filter])
	}
	// Pillow before 13 resizes the width first, unless it shrinks an image that is over 100 times as tall as it is wide.
	if s.Like == "pillow12" {
		first := image.Pt(width, img.Height)
		if img.Height > 100*img.Width && height < img.Height {
			first = image.Pt(img.Width, height)
		}
		img, err = img.Resize(first.X, first.Y, pillowFilters[s.Filter])
		if err != nil {
			return img, err
		}
	}
	return img.Resize(width, height, pillowFilters[s.Filter])
}
