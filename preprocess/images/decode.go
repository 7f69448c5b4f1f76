package images

import (
	"context"
	"unsafe"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// DecodeKind is the step kind decode_image.
var DecodeKind = dag.Kind{
	Name: "decode_image",
	Doc: "Reads `image`, the bytes of a JPEG, PNG, WebP, GIF or BMP file. It gives `image` (uint8: height, width and " +
		"channels), `size` (int64[2]: height and width) and the whole as `region`. Of an animation it reads the " +
		"first frame. A file that is cut, too large or of another format fails its row. See [images](images.md).",
	New: func() dag.Config { return &decode{Color: "rgb", Upright: true, MaxPixels: pixels.DefaultMaxPixels} },
}

type decode struct {
	Color      string `key:"color" enum:"rgb,bgr,gray" doc:"The channels of the result. gray has one."`
	Background string `key:"background" doc:"The colour that shows where the image is transparent, such as white or \"#808080\". Left out, alpha is dropped, as by Pillow's convert and OpenCV's imread."`
	Upright    bool   `key:"upright" doc:"Turns and mirrors the image as its EXIF orientation says."`
	MaxPixels  int    `key:"max_pixels" min:"1" max:"256000000" doc:"The most pixels that an image may have. Its header is checked before anything is decoded."`

	options pixels.Options
}

func (d *decode) Check(context.Context, *dag.Site) (dag.Signature, error) {
	d.options = pixels.Options{
		Color:             map[string]pixels.Color{"rgb": pixels.RGB, "bgr": pixels.BGR, "gray": pixels.Gray}[d.Color],
		IgnoreOrientation: !d.Upright,
		MaxPixels:         d.MaxPixels,
	}
	if d.Background != "" {
		back, err := parseColor("background", d.Background)
		if err != nil {
			return dag.Signature{}, err
		}
		d.options.Background = &back
	}
	return dag.Signature{
		Inputs: []dag.Port{{Name: "image", Type: tensor.TypeOf(tensor.Bytes)}},
		Outputs: []dag.Port{
			imagePort(tensor.Variable, tensor.Variable, d.channels()),
			{Name: "size", Type: tensor.TypeOf(tensor.Int64, 2)},
			boxes.RegionOutput,
		},
		Traits: dag.Traits{UnpackedSize: d.decodedSize},
		Open:   jobStep(d.plan).open,
	}, nil
}

func (d *decode) channels() int {
	if d.options.Color == pixels.Gray {
		return 1
	}
	return 3
}

// fileBytes returns the memory of a bytes scalar, without a copy. The caller must not write to it.
func fileBytes(in tensor.Tensor) []byte {
	text := tensor.Values[string](in)[0]
	return unsafe.Slice(unsafe.StringData(text), len(text))
}

// decodedSize returns the bytes that a file would decode to, or 0 if it is no image that would be decoded.
func (d *decode) decodedSize(in tensor.Tensor) int {
	if !in.DType().IsText() || in.Len() != 1 || pixels.Format(fileBytes(in)) == "" {
		return 0
	}
	header, err := pixels.Inspect(fileBytes(in))
	if err != nil || header.Width > d.MaxPixels/header.Height {
		return 0
	}
	return header.Width * header.Height * d.channels()
}

func (d *decode) plan(in []tensor.Tensor) (job, error) {
	return job{bytes: d.decodedSize(in[0]), run: func(ctx context.Context, out []tensor.Tensor) error {
		img, err := pixels.Decode(ctx, fileBytes(in[0]), d.options)
		out[0], err = tensorOf(img, err)
		out[1] = tensor.Vector([]int64{int64(img.Height), int64(img.Width)})
		out[2] = boxes.Unit.Tensor()
		return err
	}}, nil
}
