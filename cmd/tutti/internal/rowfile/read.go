package rowfile

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/rowjson"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/textfile"
)

var (
	// Formats are the values of Options.Format.
	Formats    = []string{"text", "jsonl", "csv", "tsv", "plain-tsv", "document", "image"}
	extensions = map[string]string{".txt": "text", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv", ".tsv": "tsv"}
)

// maxWarnings bounds the memory and the noise of a file in which every record has new fields.
const maxWarnings = 20

type reader struct {
	Options
	plan    *dag.Plan
	source  *counter
	lines   *bufio.Scanner
	line    int
	file    string // in a folder
	kept    []byte // of the record that is being read
	yield   func(record) bool
	ignored []string
	blanks  int // blank lines before the last record
	run     int // blank lines since then
}

type counter struct {
	io.Reader
	offset int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.offset += int64(n)
	return n, err
}

// read yields each record of a file. Its error is one that leaves the rest of the file unread.
func read(in io.Reader, plan *dag.Plan, options Options, yield func(record) bool) (err error) {
	r := &reader{Options: options, plan: plan, source: &counter{Reader: in}, yield: yield}
	if r.Format == "" {
		r.Format = extensions[strings.ToLower(filepath.Ext(r.Name))]
	} else if !slices.Contains(Formats, r.Format) {
		return errors.New(suggest.Unknown("format", r.Format, Formats))
	}
	source, folder := bufio.NewReader(r.source), isFolder(in)
	if folder || r.Format == "document" || r.Format == "image" || r.Format == "" && (namesImage(r.Name) || rowjson.TakesBytes(r.plan) && startsAsImage(source)) {
		return r.readFiles(source, folder)
	}
	r.lines = bufio.NewScanner(textfile.Reader(source))
	r.lines.Buffer(nil, options.Limits.BodyBytes)
	r.lines.Split(splitLines())
	if strings.HasSuffix(r.Format, "sv") {
		err = r.readTable()
	} else {
		err = r.readLines()
	}
	if r.blanks > 0 {
		warning := fmt.Sprintf("blank lines are not rows, so the output has no lines for them (%d in all)", r.blanks)
		if r.Format == "text" {
			warning += ": if the file is one text, add --format document"
		}
		r.Warn(warning)
	}
	if errors.Is(r.lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than the limit of %d bytes", r.line+1, options.Limits.BodyBytes)
	}
	return errors.Join(err, r.lines.Err())
}

// splitLines ends a line at LF, CRLF or CR, without waiting to see what follows a CR.
func splitLines() bufio.SplitFunc {
	afterCR := false
	return func(data []byte, atEOF bool) (int, []byte, error) {
		start := 0
		if afterCR && len(data) > 0 && data[0] == '\n' {
			start = 1
		}
		if end := bytes.IndexAny(data[start:], "\r\n"); end >= 0 {
			afterCR = data[start+end] == '\r'
			return start + end + 1, data[start : start+end], nil
		}
		if atEOF && len(data) > start {
			return len(data), data[start:], nil
		}
		return 0, nil, nil
	}
}

func (r *reader) scan() bool {
	if !r.lines.Scan() {
		return false
	}
	r.line++
	return true
}

func (r *reader) readLines() error {
	for r.scan() {
		line := r.lines.Bytes()
		trimmed := bytes.TrimSpace(line)
		if len(trimmed) == 0 {
			r.run++
			continue
		}
		guessed := r.Format == ""
		if guessed { // as /predict does where no type is given
			if r.Format = "text"; trimmed[0] == '{' {
				r.Format = "jsonl"
			}
		}
		first := r.run == r.line-1
		query, err := r.decodeLine(line)
		switch {
		case first && bytes.IndexByte(line, 0) >= 0:
			return errors.New("this is not UTF-8 text: save the file with the encoding UTF-8")
		case first && r.Format == "jsonl" && (trimmed[0] == '[' || len(trimmed) == 1 && !jsontext.Value(line).IsValid()):
			return errors.New("this is one JSON document, and not JSON Lines: put one object on each line")
		case guessed && r.Format == "jsonl" && err != nil && !jsontext.Value(line).IsValid():
			err = fmt.Errorf("%w: for text that starts with a brace, add --format text or --format document", err)
		case r.Format == "text" && len(r.Keep) > 0:
			return errNoFields
		case first && r.Format == "text":
			if _, err := rowjson.TextInput(r.plan); err != nil {
				return fmt.Errorf("%w Lines or CSV", err)
			}
			if r.looksLikeHeader(string(line)) {
				r.Warn("the first line looks like a header, but is answered as a text: for a table, add --format csv")
			}
		}
		if !r.emit(r.line, len(line), query, err) {
			break
		}
	}
	return nil
}

func (r *reader) decodeLine(line []byte) (*rowjson.Query, error) {
	if r.Format == "jsonl" {
		query, err := rowjson.DecodeRecord(bytes.TrimPrefix(line, []byte("\uFEFF")), r.plan, r.Limits.Rows, r.ignore)
		return query, cmp.Or(err, r.keepFields(line))
	}
	return rowjson.TextQuery(r.plan, line)
}

// ignore passes over a field or column that is no input, with a warning. It does not if the name can only be a
// slip for an input or an option, since the row would quietly get the default.
func (r *reader) ignore(name string) bool {
	if slices.Contains(r.ignored, name) || slices.Contains(r.Keep, name) {
		return true
	}
	nearest := suggest.Nearest(name, append(r.inputNames(), "_outputs", "_parameters"))
	if nearest != "" && (strings.EqualFold(name, nearest) || nearest[0] == '_' && strings.HasPrefix(name, "_")) {
		return false
	}
	if len(r.ignored) < maxWarnings {
		r.ignored = append(r.ignored, name)
		r.Warn(fmt.Sprintf("%.40q is left out, as the inputs of %q are %s: --keep copies a field to the output", name, r.plan.Name(), strings.Join(r.inputNames(), ", ")))
	}
	return true
}

func (r *reader) inputNames() (names []string) {
	for _, in := range r.plan.Inputs() {
		names = append(names, in.Name)
	}
	return names
}

// looksLikeHeader reports whether a line of text would name an input if it were read as CSV.
func (r *reader) looksLikeHeader(line string) bool {
	cells := strings.FieldsFunc(line, func(c rune) bool { return strings.ContainsRune(textfile.Separators+`"`, c) })
	return slices.ContainsFunc(r.inputNames(), func(name string) bool { return slices.Contains(cells, name) })
}

func (r *reader) emit(line, size int, query *rowjson.Query, err error) bool {
	if err == nil {
		err = r.Limits.Check(r.plan, query.Rows)
	}
	if row, ok := errors.AsType[*dag.RowError](err); ok {
		err = row.Err
	}
	r.blanks, r.run = r.blanks+r.run, 0
	kept := r.kept
	r.kept = nil
	return r.yield(record{line: line, file: r.file, kept: kept, offset: r.source.offset, size: size, query: query, err: err})
}
