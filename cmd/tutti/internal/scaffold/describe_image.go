package scaffold

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// The files that describe an image processor. An image_processor inside the first takes precedence over the second.
const (
	wholeProcessorFile = "processor_config.json"
	imageProcessorFile = "preprocessor_config.json"
)

// processorKeys says which of a processor's keys are implemented, and which may be ignored.
var processorKeys = modelconfig.Keys{
	Followed: []string{
		"image_processor_type", "feature_extractor_type", "do_resize", "size", "resample", "do_center_crop", "crop_size",
		"do_rescale", "rescale_factor", "do_normalize", "image_mean", "image_std", "do_pad",
	},
	Harmless: []string{
		"_*", "processor_class", "device", "disable_grouping", "return_tensors", "image_seq_length",
		"do_convert_rgb", // the pipeline converts every image before its processor sees it
		"pad_size",       // do_pad is refused
		"*reduce_labels", // these are for segmentation maps
	},
	Fixed: map[string]string{"data_format": `"channels_first"`, "default_to_square": "true"},
}

// A processor is what those files say about how an image becomes the model's input.
type processor struct {
	Class     string     `json:"image_processor_type"`
	OldClass  string     `json:"feature_extractor_type"`
	Resizes   bool       `json:"do_resize"`
	Size      imageSize  `json:"size"`
	Filter    int        `json:"resample"`
	Crops     bool       `json:"do_center_crop"`
	CropSize  imageSize  `json:"crop_size"`
	Rescales  bool       `json:"do_rescale"`
	Scale     float64    `json:"rescale_factor"`
	Normalize bool       `json:"do_normalize"`
	Mean      perChannel `json:"image_mean"`
	Std       perChannel `json:"image_std"`
	Pads      bool       `json:"do_pad"`
}

// pillowFilters are the filters of resize_image, indexed by Pillow's numbers for them.
var pillowFilters = []string{"nearest", "lanczos", "bilinear", "bicubic", "area", "hamming"}

// processorSuffix matches what follows the model's name in the class of a processor.
var processorSuffix = regexp.MustCompile(`(ImageProcessor(Fast|Pil)?|FeatureExtractor)$`)

// imageSize has keys such as height and width. A file may also give those two as a list, or as one number.
type imageSize map[string]int

func (s *imageSize) UnmarshalJSON(data []byte) error {
	var sides [2]int
	*s = nil
	if json.Unmarshal(data, (*map[string]int)(s)) == nil {
		return nil
	}
	if json.Unmarshal(data, &sides[0]) == nil {
		sides[1] = sides[0]
	} else if err := json.Unmarshal(data, &sides); err != nil {
		return err
	}
	*s = imageSize{"height": sides[0], "width": sides[1]}
	return nil
}

// keys returns the size as the image kinds spell it, or nil if they cannot.
func (s imageSize) keys() []any {
	switch {
	case s["longest_edge"] != 0 || s["max_height"] != 0 || s["max_width"] != 0:
		return nil
	case s["height"] > 0 && s["width"] > 0 && s["shortest_edge"] == 0:
		return []any{"width", s["width"], "height", s["height"]}
	case s["shortest_edge"] > 0 && s["height"] == 0:
		return []any{"shortest_edge", s["shortest_edge"]}
	default:
		return nil
	}
}

// perChannel is a list of numbers, or one for all.
type perChannel []float64

func (p *perChannel) UnmarshalJSON(data []byte) error {
	*p = nil
	if bytes.Contains(data, []byte("null")) { // a null would be decoded as 0
		return nil
	}
	*p = perChannel{0}
	if json.Unmarshal(data, &(*p)[0]) == nil {
		return nil
	}
	return json.Unmarshal(data, (*[]float64)(p))
}

// vitDefaults returns the settings that ViT's processor has where its file says nothing.
func vitDefaults() processor {
	return processor{
		Resizes:   true,
		Size:      imageSize{"height": 224, "width": 224},
		Filter:    2,
		Rescales:  true,
		Scale:     1.0 / 255,
		Normalize: true,
		Mean:      perChannel{0.5},
		Std:       perChannel{0.5},
	}
}

// readProcessor reads how the model's images are prepared, and refuses what the image kinds cannot reproduce.
func (d *description) readProcessor(ctx context.Context, encoder modelconfig.Folder) error {
	d.processor = vitDefaults()
	file, keys, err := d.processor.read(ctx, encoder)
	if err != nil {
		return err
	}
	if err := d.checkProcessor(); err != nil {
		const kinds = "decode_image,resize_image,normalize_image,onnx,classify"
		return fmt.Errorf("%s: %w: write the steps by hand, from `tutti config -p %s`", file, err, kinds)
	}
	return processorKeys.Check(file, keys)
}

// checkProcessor accepts only ViT's class, since each other has defaults and steps that its file does not show.
func (d *description) checkProcessor() error {
	p := d.processor
	class := cmp.Or(p.Class, p.OldClass)
	isViT := processorSuffix.ReplaceAllString(class, "") == "ViT"
	if class == "" {
		isViT = d.ModelType == "vit"
	}
	lacksCropSize := p.CropSize["height"] == 0 || p.CropSize["width"] == 0
	lacksStatistics := len(p.Mean) == 0 || len(p.Std) == 0

	switch {
	case !isViT:
		return fmt.Errorf("the image processor of %.80q is not implemented, and only ViT's is", cmp.Or(class, d.Class()))
	case p.Resizes && p.Size.keys() == nil:
		return errors.New("size is implemented only as height and width, or as shortest_edge")
	case p.Filter < 0 || p.Filter >= len(pillowFilters):
		return fmt.Errorf("resample is %d, expected 0 to %d", p.Filter, len(pillowFilters)-1)
	case p.Crops && lacksCropSize:
		return errors.New("do_center_crop needs a crop_size with height and width")
	case p.Normalize && lacksStatistics:
		return errors.New("do_normalize needs image_mean and image_std, as numbers")
	case p.Pads:
		return errors.New("do_pad is not implemented")
	}
	return nil
}

// read decodes the processor from the file that has it, and returns that file's name and the processor's keys.
func (p *processor) read(ctx context.Context, encoder modelconfig.Folder) (file string, keys map[string]any, _ error) {
	var nested struct {
		Keys map[string]any `json:"image_processor"`
	}
	settings := struct {
		Processor *processor `json:"image_processor"`
	}{Processor: p}
	if _, err := encoder.Read(ctx, wholeProcessorFile, &nested, &settings); err != nil {
		return "", nil, err
	}
	if nested.Keys != nil {
		return wholeProcessorFile, nested.Keys, nil
	}
	found, err := encoder.Read(ctx, imageProcessorFile, &keys, p)
	if err == nil && !found {
		err = fmt.Errorf("found no %s, which says how images are prepared: write it out with the image processor's save_pretrained",
			imageProcessorFile)
	}
	return imageProcessorFile, keys, err
}
