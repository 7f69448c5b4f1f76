package nn

import "github.com/tutti-gateway/tutti/tensor"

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
