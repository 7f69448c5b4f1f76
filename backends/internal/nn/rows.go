package nn

import (
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// CheckRow refuses a row that the model has no answer for.
func (t *Text) CheckRow(inputIDs, attentionMask tensor.Tensor) error {
	if t.MaxLeftPadding != nil {
		mask := attentionMask.Int64s()
		if !slices.Contains(mask[:min(len(mask), *t.MaxLeftPadding+1)], 1) {
			return dag.Errorf(dag.Invalid, "input %q starts with 0, and the model is read at its first token: pad on the right",
				AttentionMask)
		}
	}
	return t.checkEnd(inputIDs, attentionMask)
}

// checkEnd refuses a row that a model with an EndID has no answer for.
func (t *Text) checkEnd(inputIDs, attentionMask tensor.Tensor) error {
	if t.EndID == nil {
		return nil
	}
	ids := inputIDs.Int64s()
	mask := attentionMask.Int64s()
	length := len(ids)
	if padding := slices.Index(mask, 0); padding >= 0 {
		length = padding
	}
	if slices.Contains(mask[length:], 1) { // in transformers, the decoder would read the masked tokens
		return dag.Errorf(dag.Invalid, "input %q has a 0 before a 1, which this model cannot run: pad on the right", AttentionMask)
	}
	if !slices.Contains(ids[:length], int64(*t.EndID)) {
		return dag.Errorf(dag.Invalid, "input %q lacks the end token, %d, at which the model is read: add the tokenizer's special tokens",
			InputIDs, *t.EndID)
	}
	return nil
}
