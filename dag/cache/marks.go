package cache

import (
	"iter"
	"slices"
	"unsafe"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// appendInput writes a row for its key. Its marks count only where they can change the step's answer.
func (s *step) appendInput(dst []byte, req *dag.Request, row dag.Row) []byte {
	dst = appendRow(dst, row)
	if req.Scope.MarksWanted && s.Hooks.MakesMarks { // an answer that was stored for another caller has no marks
		dst = append(dst, 'm')
	}
	if req.Scope.MarksWanted || s.Hooks.ReadsMarks {
		dst = appendMarks(dst, row)
	}
	return dst
}

// tensorsOf yields the tensors of a row and then those of its pieces, each with its place in that order.
func tensorsOf(row dag.Row) iter.Seq2[int, *tensor.Tensor] {
	return func(yield func(int, *tensor.Tensor) bool) {
		place := 0
		for list := range 1 + len(row.Pieces) {
			values := row.Values
			if list > 0 {
				values = row.Pieces[list-1]
			}
			for port := range values {
				if !yield(place, &values[port]) {
					return
				}
				place++
			}
		}
	}
}

// appendMarks writes each marked tensor of a row as its place and the marks of its elements. Most rows have none.
func appendMarks(dst []byte, row dag.Row) []byte {
	for place, t := range tensorsOf(row) {
		if !t.Marked() {
			continue
		}
		dst = appendCount(dst, place)
		for i := range t.Len() {
			marks := t.Marks(i)
			dst = appendFlag(dst, marks != nil)
			if marks == nil {
				continue
			}
			dst = appendCount(dst, len(marks.Own))
			for _, own := range marks.Own {
				dst = appendCount(appendCount(dst, own[0]), own[1])
			}
			dst = appendCount(dst, len(marks.Lost))
			for _, text := range marks.Lost {
				dst = appendText(dst, text)
			}
			dst = appendText(dst, marks.LostAt)
		}
	}
	return dst
}

// restoreMarks reads what appendMarks wrote, which must be the last part of an entry, into the row's tensors.
func (r *reader) restoreMarks(row dag.Row) {
	for place, t := range tensorsOf(row) {
		if len(r.rest) == 0 {
			return
		}
		ahead := *r
		if ahead.number() != place || !t.DType().IsText() {
			continue
		}
		*r = ahead
		all := make([]*tensor.Marks, t.Len())
		for i, text := range tensor.Values[string](*t) {
			if r.number() != 0 {
				all[i] = r.marks(len(text))
			}
		}
		*t = t.WithMarks(all...)
	}
}

// marks reads the marks of one text, which has size bytes.
func (r *reader) marks(size int) *tensor.Marks {
	marks := &tensor.Marks{}
	done := 0
	for range r.count() {
		own := [2]int{r.number(), r.number()}
		r.require(slices.IsSorted([]int{done, own[0], own[1], size}))
		marks.Own = append(marks.Own, own)
		done = own[1]
	}
	for range r.count() {
		marks.Lost = append(marks.Lost, r.text())
	}
	marks.LostAt = r.text()
	r.weight += int(unsafe.Sizeof(*marks)) + len(marks.Own)*int(unsafe.Sizeof([2]int{}))
	return marks
}
