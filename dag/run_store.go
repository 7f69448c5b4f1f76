package dag

import (
	"slices"

	"github.com/tutti-gateway/tutti/internal/step/sketch"
)

// store makes a step's answers its result, with a row for each row of the call's span. The rows in refused failed
// before the step saw them.
func (r *run) store(n *node, c *stepCall, rows []Row, refused map[int]error) {
	if c.origins != nil {
		rows = c.spread(rows, refused)
	}
	if n.Flow == FanOut {
		r.limitPieces(n, rows)
	}
	for i := range rows {
		row := &rows[i]
		if len(row.Notes) > 0 {
			r.addNotes(r.sliceRow(c.from+i, c.level), n, row.Notes...)
		}
		if row.Err != nil {
			*row = r.handleRowError(r.sliceRow(c.from+i, c.level), n, row.Err)
		}
	}

	result := &r.results[n.id]
	switch {
	case n.Flow == FanOut:
		r.storePieces(n, c, rows)
	case c.gate == nil:
		result.rows = rows
	default: // one slice of many pieces
		copy(result.rows[c.from:], rows)
	}
}

// spread puts the answers of a call that left rows out at their places in its span.
func (c *stepCall) spread(answers []Row, refused map[int]error) []Row {
	rows := make([]Row, c.size)
	for i, answer := range answers {
		rows[c.origins[i]] = answer
	}
	for i, err := range refused {
		rows[i].Err = err
	}
	return rows
}

// handleRowError applies a step's on_error to a row of the slice, and returns what later steps get in place of the answer.
func (r *run) handleRowError(row int, n *node, err error) Row {
	if !n.ContinueOnError {
		r.failRow(row, n.wrapError(err))
		return Row{Err: err}
	}
	r.addNotes(row, n, Note{Kind: Failed, Message: err.Error(), Code: CodeOf(err)})
	return Row{Values: n.fallback, Err: err}
}

// addNotes adds a step's notes to a row of the slice. A row keeps one note of each kind for each step, since its pieces
// could otherwise make thousands.
func (r *run) addNotes(row int, n *node, notes ...Note) {
	r.mu.Lock()
	defer r.mu.Unlock()
	answer := &r.answers[row]
	for _, note := range notes {
		if note.Step == "" {
			note.Step = n.Name
		} else {
			note.Step = n.Name + "." + note.Step
		}
		at := slices.IndexFunc(answer.Notes, func(old Note) bool { return old.Step == note.Step && old.Kind == note.Kind })
		if at < 0 {
			answer.Notes = append(answer.Notes, note)
		} else if note.IsSketch() {
			old := &answer.Notes[at]
			old.Message = string(sketch.Merge(sketch.Sketch(old.Message), sketch.Sketch(note.Message)))
		}
	}
}
