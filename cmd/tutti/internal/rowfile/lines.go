package rowfile

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
)

// readText reads a text from each line. A pipe's lines are answered as they come,
// so a table in it may be noticed only after some.
func (r *reader) readText() error {
	var head []string
	unchecked := r.guessed        // the head has yet to show that this is no table or mail
	refusal := r.checkTakesText() // returned at the first row, so that an empty file passes
	blanks := 0
	for {
		line, ok := r.lines.Next()
		if !ok && unchecked {
			return cmp.Or(r.lines.Err(), r.checkTable(head))
		}
		if !ok {
			return r.lines.Err()
		}
		if len(bytes.TrimSpace(line)) == 0 {
			blanks++
			continue
		}
		if refusal != nil {
			return refusal
		}
		if unchecked {
			head = append(head, string(line[:min(len(line), headBytes)]))
			unchecked = len(head) < datafile.HeadLines
			if err := r.checkGrowingHead(head); err != nil {
				return err
			}
		}
		r.blanks = blanks
		query, err := r.endpoint.DecodeText(line)
		if !r.emit(r.lines.Number(), len(line), query, err) {
			return nil
		}
	}
}

// headBytes is as much of a line as is kept to tell a table from text.
const headBytes = 64 << 10

// checkTakesText returns an error if the flags or the ensemble do not let a row be a text.
func (r *reader) checkTakesText() error {
	if len(r.Keep) > 0 {
		return errNoFields
	}
	if err := r.endpoint.Refusals.Text; err != nil {
		return fmt.Errorf("%w Lines or CSV", err)
	}
	return nil
}

// readJSON reads a request from each object, and a text from each string.
func (r *reader) readJSON() error {
	const hint = "for text that starts with a brace or a bracket, add --format text or --format document"
	first := true
	for value, err := range datafile.Values(r.lines) {
		if err != nil && first && r.guessed {
			return fmt.Errorf("%w: %s", err, hint)
		}
		if err != nil {
			return err
		}
		query, err := r.endpoint.Codec.DecodeLine(value.Text, r.Limits.Rows, r.ignore)
		if err != nil && first && r.guessed && !jsontext.Value(value.Text).IsValid() {
			err = fmt.Errorf("%w: %s", err, hint)
		}
		first = false
		r.blanks += value.Blanks
		if !r.emit(value.Line, len(value.Text), query, cmp.Or(err, r.keepFields(value.Text))) {
			break
		}
	}
	return nil
}
