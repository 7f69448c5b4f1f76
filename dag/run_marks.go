package dag

import (
	"slices"

	"github.com/tutti-gateway/tutti/tensor"
)

// markLost marks the text that a step made from marked text, unless the step has marked it itself.
// Without that, a tokenizer would take the text for a caller's own, and find control tokens anywhere in it.
func (n *node) markLost(req *Request, rows []Row) {
	if !req.Scope.MarksWanted || n.Kind == EnsembleKind.Name { // the steps of a nested ensemble have marked their own text
		return
	}
	for i := range rows {
		lost := n.lostMarks(req.Rows[i])
		if lost == nil {
			continue
		}
		row := &rows[i]
		row.Values = withMarks(row.Values, lost)
		row.Pieces = slices.Clone(row.Pieces)
		for at, piece := range row.Pieces {
			row.Pieces[at] = withMarks(piece, lost)
		}
	}
}

// lostMarks returns the marks of a text that the step makes from a row, or nil if the row has no marked text.
func (n *node) lostMarks(in Row) *tensor.Marks {
	var lost *tensor.Marks
	for _, values := range append([][]tensor.Tensor{in.Values}, in.Pieces...) {
		for _, value := range values {
			if !value.Marked() {
				continue
			}
			if lost == nil {
				lost = &tensor.Marks{LostAt: n.Name}
			}
			for i, text := range tensor.Values[string](value) {
				addLost(lost, text, value.Marks(i))
			}
		}
	}
	if lost != nil {
		slices.Sort(lost.Lost)
		lost.Lost = slices.Compact(lost.Lost)
	}
	return lost
}

// addLost adds to lost all that a template wrote of a text.
func addLost(lost *tensor.Marks, text string, marks *tensor.Marks) {
	if marks == nil {
		return
	}
	for _, own := range marks.Own {
		lost.Lost = append(lost.Lost, text[own[0]:own[1]])
	}
	if len(marks.Lost) > 0 {
		lost.Lost = append(lost.Lost, marks.Lost...)
		lost.LostAt = marks.LostAt
	}
}

// withMarks returns a copy of values in which each text that had no marks has the given ones.
func withMarks(values []tensor.Tensor, marks *tensor.Marks) []tensor.Tensor {
	values = slices.Clone(values)
	for port, value := range values {
		if value.DType().IsText() && !value.Marked() {
			values[port] = value.WithMarks(slices.Repeat([]*tensor.Marks{marks}, value.Len())...)
		}
	}
	return values
}
