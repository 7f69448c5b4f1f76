package engine

import (
	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/dag"
)

// The resident memory that a model takes for each byte of its files, while it loads or once it has run.
// Both of its sessions map the weights, and the system counts a page once for each. A table of embeddings becomes
// resident only as its rows are read, so a model may slowly grow past these, which the budget then measures.
const (
	residentOnKernels = 1.1 // the linear layers are half their size
	residentInFP32    = 1.7
	residentVerbatim  = 3.4 // each session reads the file for itself
	// sessionBytes is for a model's sessions, whatever its weights.
	sessionBytes = 4 << 20
)

// Footprint returns what a model takes at this precision. Only a transformer is sure to run on the kernels.
func (p *Precision) Footprint(isTransformer, verbatim bool) *dag.Footprint {
	footprint := &dag.Footprint{Bytes: sessionBytes, PerFileByte: residentInFP32, Shared: true}
	if verbatim {
		footprint.PerFileByte = residentVerbatim
	} else if isTransformer && p.Format != kernels.FP32 {
		footprint.PerFileByte = residentOnKernels
	}
	return footprint
}
