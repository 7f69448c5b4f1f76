package scaffold

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// The image_processor inside the first of these files counts before the second file.
const (
	wholeProcessorFile = "processor_config.json"
	imageProcessorFile = "preprocessor_config.json"
)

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

// pillowFilters go by Pillow's numbers.
var pillowFilters = []string{"nearest", "lanczos", "bilinear", "bicubic", "area", "hamming"}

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
	if bytes.Contains(data, []byte("null")) { // which would become 0
		return nil
	}
	*p = (perChannel{0})
	if json.Unmarshal(data, &(*p)[0]) == nil {
		return nil
	}
	return json.Unmarshal(data, (*[]float64)(p))
}

// readProcessor takes only ViT's class, since each other has defaults and steps that its file does not show.
func (d *description) readProcessor(ctx context.Context, encoder modelconfig.Folder) error {
	p := &d.processor
	*p = processor{
		Resizes: true, Size: imageSize{"height": 224, "width": 224}, Filter: 2,
		Rescales: true, Scale: 1.0 / 255, Normalize: true, Mean: perChannel{0.5}, Std: perChannel{0.5},
	}
	file, keys, err := p.read(ctx, encoder)
	if err != nil {
		return err
	}
	class := cmp.Or(p.Class, p.OldClass)
	var fault string
	switch {
	case processorSuffix.ReplaceAllString(class, "") != "ViT" && (class != "" || d.ModelType != "vit"):
		fault = fmt.Sprintf("the image processor of %.80q is not implemented, and only ViT's is", cmp.Or(class, d.Class()))
	case p.Resizes && p.Size.keys() == nil:
		fault = "size is implemented only as height and width, or as shortest_edge"
	case p.Filter < 0 || p.Filter >= len(pillowFilters):
		fault = fmt.Sprintf("resample is %d, expected 0 to %d", p.Filter, len(pillowFilters)-1)
	case p.Crops && (p.CropSize["height"] == 0 || p.CropSize["width"] == 0):
		fault = "do_center_crop needs a crop_size with height and width"
	case p.Normalize && (len(p.Mean) == 0 || len(p.Std) == 0):
		fault = "do_normalize needs image_mean and image_std, as numbers"
	case p.Pads:
		fault = "do_pad is not implemented"
	default:
		return processorKeys.Check(file, keys)
	}
	return fmt.Errorf("%s: %s: write the steps by hand, from `tutti config -p decode_image,resize_image,normalize_image,onnx,classify`",
		file, fault)
}

// read decodes the processor from the file that has it, and returns that file's name and the processor's keys.
func (p *processor) read(ctx context.Context, encoder modelconfig.Folder) (file string, keys map[string]any, _ error) {
	var nested struct {
		Keys map[string]any `json:"image_processor"`
	}
	settings := struct {
		Processor *processor `json:"image_processor"`
	}{p}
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

func (w writer) imageClassifier() mapping {
	p := w.processor
	s := steps{step("photo", "decode_image")}
	if w.Channels == 1 {
		s[0] = s[0].with("color", "gray", "")
	}
	if p.Resizes {
		s = append(s, step("resized", "resize_image", append(p.Size.keys(), "filter", pillowFilters[p.Filter], "like", "pillow")...))
	}
	if p.Crops {
		s = append(s, step("middle", "crop_image", p.CropSize.keys()...))
	}
	numbers := step("pixels", "normalize_image")
	if !p.Rescales {
		numbers = numbers.with("scale", 1, "")
	} else if p.Scale != 1.0/255 {
		numbers = numbers.with("scale", p.Scale, "")
	}
	if p.Normalize {
		numbers = append(numbers, pairs("mean", listOf(p.Mean), "std", listOf(p.Std))...)
	}

	var labels any = listOf(w.labels)
	if len(w.LabelNames) > 0 { // there are often a thousand
		labels = w.encoder.Join(modelconfig.File)
	}
	best := w.reading(step("best", "classify", "labels", labels, "activation", w.pipelineActivation()), logits)
	best = append(best, entry{key: "top_k", value: 5, off: true})
	s = slices.Concat(s, steps{numbers}, w.model(), steps{best})
	return ensemble(pairs("image", "bytes"), s, pairs("label", "best.label", "score", "best.score"))
}
