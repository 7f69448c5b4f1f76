package triton

import (
	"slices"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// tokenAxes learns whether the variable axes of a model's outputs have an element for each token, which the model's
// config does not say. One reply cannot tell: 384 numbers for 384 tokens may be an embedding. So rows are padded, and
// outputs cut, only once the axes have matched the tokens at two different lengths.
type tokenAxes struct {
	version     string       // of the model that this holds for
	firstLength atomic.Int64 // the tokens of the first call, or 0
	sawTwo      atomic.Bool  // replies have come for two different lengths
	refuted     atomic.Bool  // some axis did not match the tokens
}

func (a *tokenAxes) confirmed() bool { return a.sawTwo.Load() && !a.refuted.Load() }

// outputsToRequest returns the outputs that a batch wants. If the batch's reply can teach something, they include every
// output that has a candidate axis.
func (a *tokenAxes) outputsToRequest(bound *binding, b batch.Batch) []bool {
	settled := a.sawTwo.Load() || a.refuted.Load()
	if settled || int64(tokenLength(bound, b)) == a.firstLength.Load() {
		return b.Outputs
	}
	wanted := slices.Clone(b.Outputs)
	for i, output := range bound.outputs {
		if output.hasCandidateAxis() {
			wanted[i] = true
		}
	}
	return wanted
}

// observe learns from the reply to a batch.
func (a *tokenAxes) observe(bound *binding, b batch.Batch, values []tensor.Tensor) {
	length := tokenLength(bound, b)
	if length == 0 {
		return
	}
	complete := true
	for i, output := range bound.outputs {
		if !output.hasCandidateAxis() {
			continue
		}
		if values[i].Absent() {
			complete = false
		} else if values[i].Dim(output.candidateAxis+1) != length {
			a.refuted.Store(true)
		}
	}
	if !complete {
		return
	}
	a.firstLength.CompareAndSwap(0, int64(length))
	if a.firstLength.Load() != int64(length) {
		a.sawTwo.Store(true)
	}
}

// tokenLength returns the tokens in each row of a batch, or 0 if the model has no axis to learn about.
func tokenLength(bound *binding, b batch.Batch) int {
	if !slices.ContainsFunc(bound.outputs, boundOutput.hasCandidateAxis) || b.Inputs[bound.maskInput].Rank() < 2 {
		return 0
	}
	return b.Inputs[bound.maskInput].Dim(1)
}
