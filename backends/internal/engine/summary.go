package engine

import (
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/passes"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// summarize is the step's dag.Hooks.Summarize. It agrees to pool where the model declares a vector for each token of the mask.
func (s *step) summarize(want dag.Summary) bool {
	mask := s.declared.Inputs[indexOf(s.declared.Inputs, want.Mask)]
	states := &s.declared.Outputs[indexOf(s.declared.Outputs, want.Tensor)]
	if !hasVectorPerToken(*states, mask) || !slices.Contains(passes.PoolModes, want.Mode) {
		return false
	}
	states.DType = tensor.FP32
	states.Axes = []batch.Axis{states.Axes[0], {Size: 1}, states.Axes[2]}
	s.summaries = append(s.summaries, want)
	return true
}

// hasVectorPerToken reports whether states are floats [rows, tokens, width], on the named axes of a mask [rows, tokens].
func hasVectorPerToken(states, mask batch.Tensor) bool {
	if len(mask.Axes) != 2 || len(states.Axes) != 3 {
		return false
	}
	sameRows := states.Axes[0].Name != "" && states.Axes[0] == mask.Axes[0]
	sameTokens := states.Axes[1].Name != "" && states.Axes[1].Name == mask.Axes[1].Name
	hasFixedWidth := states.Axes[2].Size >= 1
	isFloat := states.DType == tensor.FP32 || states.DType == tensor.FP16
	return sameRows && sameTokens && hasFixedWidth && isFloat
}
