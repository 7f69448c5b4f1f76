package rowfile

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
)

const orText = "or add --format text if each line is a text"

var errMail = errors.New("this is a mail with its header, and MIME is not decoded: give its body with --format document, " + orText)

// guessFormat sets r.Format by the first line alone, so that a line down a pipe does not wait for the next.
func (r *reader) guessFormat(start []byte) error {
	r.guessed = true
	r.Format = "text"
	lines := datafile.FirstLines(string(start), 1)
	if len(lines) == 0 {
		return nil
	}
	separator, isHeader := datafile.IsHeader(lines[0], rowjson.InputNames(r.endpoint.Plan))
	switch {
	case r.isJSON(bytes.TrimSpace([]byte(lines[0]))):
		r.Format = "jsonl"
	case isHeader && separator == "\t":
		r.Format = "tsv"
	case isHeader:
		r.Format = "csv"
	case r.extension() == ".eml" || datafile.IsMail(start):
		return errMail
	default:
		// The top of a regular file has arrived by now, so a table is refused before any of it is answered.
		return r.checkTable(arrivedHead(start))
	}
	return nil
}

// arrivedHead returns the first lines. It leaves out a last line that may be cut short,
// unless there are too few lines to judge by without it.
func arrivedHead(start []byte) []string {
	const enough = 3
	whole := datafile.FirstLines(string(start[:bytes.LastIndexByte(start, '\n')+1]), datafile.HeadLines)
	if len(whole) >= enough {
		return whole
	}
	return datafile.FirstLines(string(start), datafile.HeadLines)
}

// isJSON reports whether a first line is JSON. A brace is the sign of that, as for /predict.
// In a file that is named as text, the object must also have an input.
func (r *reader) isJSON(line []byte) bool {
	if !bytes.HasPrefix(line, []byte("{")) {
		return datafile.IsList(line)
	}
	if r.extension() != ".txt" || len(line) > headBytes/2 || datafile.IsUnfinished(line) { // of a long line, only the start is here
		return true
	}
	var fields map[string]jsontext.Value
	if json.Unmarshal(line, &fields) != nil {
		return false
	}
	names := slices.Collect(maps.Keys(fields))
	return slices.ContainsFunc(rowjson.InputNames(r.endpoint.Plan), func(input string) bool { return len(datafile.Find(names, input)) > 0 })
}

// checkGrowingHead refuses a file that was taken for text once its first lines show a mail, or all of its head a table.
func (r *reader) checkGrowingHead(head []string) error {
	if datafile.IsMail([]byte(strings.Join(head, "\n") + "\n")) {
		return errMail
	}
	if len(head) < datafile.HeadLines {
		return nil
	}
	return r.checkTable(head)
}

// checkTable refuses a file that was taken for text, if its first lines look like a table.
func (r *reader) checkTable(head []string) error {
	inputs := rowjson.InputNames(r.endpoint.Plan)
	switch found, ok := datafile.FindTable(head, inputs); {
	case !ok:
		return nil
	case found.Titles > 0:
		return fmt.Errorf("this is a table with other lines above its header, %.60q: remove them, %s", head[found.Titles], orText)
	default:
		return fmt.Errorf("this looks like a table with %q between its cells: "+
			"name the inputs (%s) in its first line and add --format csv, %s",
			found.Separator, strings.Join(inputs, ", "), orText)
	}
}
