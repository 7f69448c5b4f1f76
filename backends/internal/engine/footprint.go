package engine

import (
	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/dag"
)

// sessionBytes is for a model's sessions, whatever its weights.
const sessionBytes = 4 << 20

// Footprint returns what a model takes at this precision. Only a transformer is sure to run on the kernels.
// The factors are those of published BERT, DistilBERT and T5 models, once all their embeddings have been read.
func (p *Precision) Footprint(isTransformer, verbatim bool) *dag.Footprint {
	footprint := &dag.Footprint{Bytes: sessionBytes, Shared: true}
	switch {
	case verbatim: // each session reads the file for itself
		footprint.PerFileByte = 2.4
		footprint.WhileLoading = 1
	case isTransformer && p.Format != kernels.FP32: // the linear layers are half their size
		footprint.PerFileByte = 0.8
		footprint.WhileLoading = 0.35
	default: // the linear layers are there twice, as they came and in the layout of ONNX Runtime's kernels
		footprint.PerFileByte = 1.6
		footprint.WhileLoading = 0.2
	}
	return footprint
}
