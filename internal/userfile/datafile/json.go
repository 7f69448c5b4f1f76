package datafile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
)

// listStart is the start of a list of strings or of objects, where a text such as "[URGENT] Help" has something else.
var listStart = regexp.MustCompile(`^\[\s*(\]?\s*$|(\[\s*|null\s*,\s*)*(` + objectStart + `|` + firstString + `))`)

const (
	objectStart = `\{\s*("|\}|$)`
	// firstString is cut short, or is followed by what may follow an item.
	firstString = `"([^"\\]|\\.)*(\\?$|"\s*($|,\s*($|["{\[\]\d-]|null)|\]\s*($|\]|,\s*($|[\["n]))))`
)

// IsList reports whether text starts as a JSON list of texts or of records. The list need not be whole or valid.
func IsList(text []byte) bool {
	text = bytes.TrimLeft(text, " \t\r\n")
	return bytes.HasPrefix(text, []byte("[")) && listStart.Match(text[:min(len(text), startBytes)])
}

// IsUnfinished reports whether a line starts a JSON value that goes on below it.
func IsUnfinished(line []byte) bool {
	_, err := newDecoder(io.MultiReader(bytes.NewReader(line), bytes.NewReader([]byte("\n")))).ReadValue()
	return errors.Is(err, io.ErrUnexpectedEOF)
}

// newDecoder returns a decoder that only splits values. Bad UTF-8 and repeated keys are errors of one record, and are
// left to whoever decodes the record.
func newDecoder(in io.Reader) *jsontext.Decoder {
	return jsontext.NewDecoder(in, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// Value is one record of a JSON file.
type Value struct {
	// Text is valid until the next is read. In JSON Lines it is the whole line, which may not be valid JSON.
	Text []byte
	// Line is the number of the record's first line.
	Line int
	// Blanks counts the blank lines before the record, in JSON Lines.
	Blanks int
}

// Values yields the records of a JSON file: its lines, its indented objects, or the items of its lists. An error ends
// the sequence. A bad line in JSON Lines is yielded as a record, since the next record can still be found.
func Values(lines *Lines) iter.Seq2[Value, error] {
	return func(yield func(Value, error) bool) {
		read := readJSONLines
		first, _, _ := bytes.Cut(bytes.TrimSpace(lines.Start()), []byte("\n"))
		isWholeLine := len(first) < startBytes/2
		isIndented := isWholeLine && IsUnfinished(first)
		if isIndented || bytes.HasPrefix(first, []byte("[")) {
			read = readDocuments
		}
		if err := read(lines, func(value Value) bool { return yield(value, nil) }); err != nil {
			yield(Value{}, err)
		}
	}
}

func readJSONLines(lines *Lines, yield func(Value) bool) error {
	for blanks := 0; ; {
		line, ok := lines.Next()
		switch {
		case !ok:
			return lines.Err()
		case len(bytes.TrimSpace(line)) == 0:
			blanks++
		case yield(Value{Text: line, Line: lines.Number(), Blanks: blanks}):
			blanks = 0
		default:
			return nil
		}
	}
}

// readDocuments yields the values of a file that is not JSON Lines. Each item of an outermost list is one value.
func readDocuments(lines *Lines, yield func(Value) bool) error {
	source := &lineReader{lines: lines}
	decoder := newDecoder(source)
	for {
		source.size = 0
		kind := decoder.PeekKind()
		opensOuterList := kind == '[' && decoder.StackDepth() == 0
		if opensOuterList || kind == ']' {
			if _, err := decoder.ReadToken(); err != nil {
				return source.explain(err)
			}
			continue
		}
		text, err := decoder.ReadValue()
		if err != nil {
			return source.explain(err)
		}
		if !yield(Value{Text: text, Line: lines.Number() - bytes.Count(text, []byte("\n"))}) {
			return nil
		}
	}
}

// lineReader gives a decoder no more than a line at a time, so that the line's number is that of the decoder's place.
type lineReader struct {
	lines *Lines
	rest  []byte
	size  int // the bytes given for the current record
}

func (r *lineReader) Read(p []byte) (int, error) {
	if r.size > r.lines.limit {
		r.lines.err = fmt.Errorf("line %d: %w of %d bytes", r.lines.number, errLongRecord, r.lines.limit)
		return 0, r.lines.err
	}
	for len(r.rest) == 0 {
		r.rest = r.lines.nextFragment()
		if r.rest == nil {
			return 0, io.EOF
		}
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	r.size += n
	return n, nil
}

// explain returns the message for the error that stopped the decoder, or nil at the proper end of the file.
func (r *lineReader) explain(err error) error {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case r.lines.err != nil:
		return r.lines.err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("line %d: the JSON is not valid: it ends too soon", r.lines.number)
	case isSyntax:
		return fmt.Errorf("line %d: the JSON is not valid: %w", r.lines.number, syntax.Err)
	case errors.Is(err, io.EOF):
		return nil
	default:
		return err
	}
}
