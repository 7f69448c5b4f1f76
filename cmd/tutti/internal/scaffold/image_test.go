package scaffold_test

import (
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/scaffold"
	"github.com/tutti-gateway/tutti/dag/dagtest"
)

// vit takes images of 6 by 6.
const vit = "../../../backends/transformer/testdata/vit-classifier"

func TestImageStepsFollowThePreprocessorConfig(t *testing.T) {
	for processor, want := range map[string][]string{
		`{"size": 6}`: {"{image: bytes}", "width: 6\n", "filter: bilinear", "mean: [0.5]",
			"activation: softmax", "{label: best.label, score: best.score}"},
		`{"size": [6, 6], "do_rescale": false, "do_normalize": false, ` +
			`"image_mean": null, "feature_extractor_type": "ViTFeatureExtractor"}`: {
			"kind: normalize_image\n        scale: 1\n      - name: model",
		},
		`{"size": {"shortest_edge": 8, "height": null}, "resample": 3, "do_center_crop": true, "crop_size": 6, "rescale_factor": 1e-7,
			"image_mean": [0.1, 0.2, 0.3], "image_std": 2, "image_processor_type": "ViTImageProcessorFast"}`: {
			"shortest_edge: 8", "filter: bicubic", "kind: crop_image", "scale: 1e-07", "mean: [0.1, 0.2, 0.3]", "std: [2]",
		},
		`{"do_resize": false}`: {"kind: decode_image\n      - name: pixels"},
	} {
		config, err := scaffold.ForModel(t.Context(),
			model(t, vit, edits{"preprocessor_config.json": processor}), scaffold.Options{Kinds: kinds})
		if err != nil {
			t.Fatal(processor, err)
		}
		for _, part := range want {
			if !strings.Contains(string(config.YAML()), part) {
				t.Errorf("%q is not in:\n%s", part, config.YAML())
			}
		}
	}
}

func TestANestedImageProcessorCountsFirst(t *testing.T) {
	config := written(t, model(t, vit, edits{
		"processor_config.json":    `{"image_processor": {"size": 6, "image_mean": 0.25}}`,
		"preprocessor_config.json": `{"size": 6, "image_mean": 0.75}`,
		"config.json":              `{"problem_type": "regression"}`,
	}), scaffold.Options{})
	expectIn(t, config, "mean: [0.25]", "activation: none")
}

func TestOtherImageProcessorsAreRefused(t *testing.T) {
	for processor, want := range map[string]string{
		`{}`: "fp32[3,224,224]",
		`{"image_processor_type": "ConvNextImageProcessor"}`: `"ConvNextImageProcessor" is not implemented`,
		`{"size": {"max_height": 6, "max_width": 6}}`:        "size is implemented only as",
		`{"size": "6"}`:                       "size",
		`{"size": 6, "resample": 6}`:          "resample is 6",
		`{"size": 6, "do_center_crop": true}`: "needs a crop_size",
		`{"size": 6, "image_std": null}`:      "needs image_mean and image_std",
		`{"image_mean": [0, null, 0]}`:        "as numbers",
		`{"size": 6, "do_pad": true}`:         "do_pad",

		`{"size": 6, "do_flip_channel_order": true}`:              `"do_flip_channel_order"`,
		`{"size": 6, "default_to_square": false}`:                 "default_to_square to false",
		`{"size": 6, "auto_map": {"AutoImageProcessor": "a.B"}}`:  `"auto_map"`,
		`{"size": {"height": 6, "width": 6, "shortest_edge": 8}}`: "size is implemented only as",
	} {
		_, err := scaffold.ForModel(t.Context(),
			model(t, vit, edits{"preprocessor_config.json": processor}), scaffold.Options{Kinds: kinds})
		dagtest.ExpectError(t, err, want)
	}
	_, err := scaffold.ForModel(t.Context(), model(t, vit, nil), scaffold.Options{Kinds: kinds})
	dagtest.ExpectError(t, err, "found no preprocessor_config.json")
}
