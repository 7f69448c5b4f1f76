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

// IsList reports whether text starts as a JSON list of texts or of records. It need not be whole or valid.
func IsList(text []byte) bool {
	text = bytes.TrimLeft(text, " \t\r\n")
	return bytes.HasPrefix(text, []byte("[")) && listStart.Match(text[:min(len(text), startBytes)])
}

// IsUnfinished reports whether a line starts a JSON value that goes on below it.
func IsUnfinished(line []byte) bool {
	_, err := newDecoder(io.MultiReader(bytes.NewReader(line), bytes.NewReader([]byte("\n")))).ReadValue()
	return errors.Is(err, io.ErrUnexpectedEOF)
}

// newDecoder only splits values. Bad UTF-8 and repeated keys are faults of one record, and are left to whoever decodes that.
func newDecoder(in io.Reader) *jsontext.Decoder {
	return jsontext.NewDecoder(in, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// Value is one record of a JSON file.
type Value struct {
	// Text is valid until the next is read. In JSON Lines it is the whole line, which may not be valid JSON.
	Text []byte
	// Line is the number of its first line.
	Line int
	// Blanks counts the blank lines before it, in JSON Lines.
	Blanks int
}

// Values yields the records of a JSON file: its lines, its indented objects, or the items of its lists.
// An error ends them. In JSON Lines a bad line is none, since the next record can still be found.
func Values(lines *Lines) iter.Seq2[Value, error] {
	return func(yield func(Value, error) bool) {
		read := readJSONLines
		first, _, _ := bytes.Cut(bytes.TrimSpace(lines.Start()), []byte("\n"))
		if bytes.HasPrefix(first, []byte("[")) || len(first) < startBytes/2 && IsUnfinished(first) {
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

func readDocuments(lines *Lines, yield func(Value) bool) error {
	source := &lineFeed{lines: lines}
	decoder := newDecoder(source)
	for {
		source.size = 0
		kind := decoder.PeekKind()
		if kind == ']' || kind == '[' && decoder.StackDepth() == 0 {
			if _, err := decoder.ReadToken(); err != nil {
				return source.fault(err)
			}
			continue
		}
		text, err := decoder.ReadValue()
		if err != nil {
			return source.fault(err)
		}
		if !yield(Value{Text: text, Line: lines.Number() - bytes.Count(text, []byte("\n"))}) {
			return nil
		}
	}
}

// lineFeed gives a decoder no more than a line at a time, so that the line's number is that of the decoder's place.
type lineFeed struct {
	lines *Lines
	rest  []byte
	size  int // of what was given for the current record
}

func (f *lineFeed) Read(p []byte) (int, error) {
	if f.size > f.lines.limit {
		f.lines.err = fmt.Errorf("line %d: %w of %d bytes", f.lines.number, errLongRecord, f.lines.limit)
		return 0, f.lines.err
	}
	for len(f.rest) == 0 {
		f.rest = f.lines.fragment()
		if f.rest == nil {
			return 0, io.EOF
		}
	}
	n := copy(p, f.rest)
	f.rest = f.rest[n:]
	f.size += n
	return n, nil
}

// fault words what stopped the decoder. It is nil at the proper end of the file.
func (f *lineFeed) fault(err error) error {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case f.lines.err != nil:
		return f.lines.err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("line %d: the JSON is not valid: it ends too soon", f.lines.number)
	case isSyntax:
		return fmt.Errorf("line %d: the JSON is not valid: %w", f.lines.number, syntax.Err)
	case errors.Is(err, io.EOF):
		return nil
	default:
		return err
	}
}
