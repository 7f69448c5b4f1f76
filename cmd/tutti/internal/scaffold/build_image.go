package scaffold

import (
	"slices"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// imageClassifier returns the ensemble that labels an image.
func (b builder) imageClassifier() mapping {
	var labels any = listOf(b.labels)
	if len(b.LabelNames) > 0 { // there are often a thousand, so the config names their file
		labels = b.encoder.Join(modelconfig.File)
	}
	best := step("best", "classify", "labels", labels, "activation", b.pipelineActivation())
	best = b.wireToModel(best, logits).withDisabled("top_k", 5, "")

	all := slices.Concat(b.pixelSteps(), b.modelSteps(), steps{best})
	return ensemble(pairs("image", "bytes"), all, pairs("label", "best.label", "score", "best.score"))
}

// pixelSteps returns the steps that do the work of the model's image processor.
func (b builder) pixelSteps() steps {
	p := b.processor
	decode := step("photo", "decode_image")
	if b.Channels == 1 {
		decode = decode.with("color", "gray", "")
	}
	all := steps{decode}
	if p.Resizes {
		keys := append(p.Size.keys(), "filter", pillowFilters[p.Filter], "like", "pillow")
		all = append(all, step("resized", "resize_image", keys...))
	}
	if p.Crops {
		all = append(all, step("middle", "crop_image", p.CropSize.keys()...))
	}

	normalize := step("pixels", "normalize_image")
	if !p.Rescales {
		normalize = normalize.with("scale", 1, "")
	} else if p.Scale != 1.0/255 {
		normalize = normalize.with("scale", p.Scale, "")
	}
	if p.Normalize {
		normalize = append(normalize, pairs("mean", listOf(p.Mean), "std", listOf(p.Std))...)
	}
	return append(all, normalize)
}
