package gateway

import (
	"slices"

	"github.com/tutti-gateway/tutti/dag"
)

// Explain returns an error as this caller may read it. A caller with the right Debug also gets the cause that
// dag.Conceal hid. For any other, Explain takes out the paths and tracebacks that a model, a library or a remote server
// put in the message.
//
// Admit, Run and Forward explain their own errors. A door calls Explain for one that it takes from a plan or a model.
func (g Grant) Explain(err error) error {
	if err == nil {
		return nil
	}
	if g.mayDebug() {
		return dag.Reveal(err)
	}
	text := err.Error()
	if redacted := redact(text); redacted != text {
		return &redactedError{text: redacted, err: err}
	}
	return err
}

// Redact returns a text without its paths and tracebacks, or unchanged if the caller has the right Debug.
func (g Grant) Redact(text string) string {
	if g.mayDebug() {
		return text
	}
	return redact(text)
}

func (g Grant) mayDebug() bool { return slices.Contains(g.Rights, Debug) }

// explainRows applies Explain to the errors of rows, and to the notes that may quote one.
func (g Grant) explainRows(rows []dag.Row) {
	for i := range rows {
		row := &rows[i]
		row.Err = g.Explain(row.Err)
		if !slices.ContainsFunc(row.Notes, mayQuoteError) || g.mayDebug() {
			continue
		}
		row.Notes = slices.Clone(row.Notes) // other requests may share them
		for j, note := range row.Notes {
			row.Notes[j].Message = redact(note.Message)
		}
	}
}

func mayQuoteError(note dag.Note) bool { return note.Kind != dag.Truncated }

// redactedError keeps the code and the step of the error whose text it replaces.
type redactedError struct {
	text string
	err  error
}

func (e *redactedError) Error() string { return e.text }

func (e *redactedError) Unwrap() error { return e.err }
