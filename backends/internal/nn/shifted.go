package nn

import (
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// ShiftedIDs returns the id of the token before each token of a Text, and first for a row's first token.
// They are what a decoder reads when it is given its encoder's text.
func (m Module) ShiftedIDs(first int) Value {
	return m.graph.index(perTokenIndex("shifted_ids", func(p *packing) tensor.Tensor {
		return p.perToken(func(row, column int) int64 {
			if column == 0 {
				return int64(first)
			}
			return p.ids[p.starts[row]+column-1]
		})
	}))
}

// PositionsFrom returns the position of each token, in a model whose first token has that position.
func (m Module) PositionsFrom(first int) Value {
	return m.graph.Op("Add", m.Positions(), m.graph.Scalar(first))
}

// CheckEnd refuses a row that a model with an EndID has no answer for.
func (t *Text) CheckEnd(inputIDs, attentionMask tensor.Tensor) error {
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
