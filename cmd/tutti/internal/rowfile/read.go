package rowfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
)

var (
	// Formats are the values of Options.Format.
	Formats = []string{"text", "jsonl", "csv", "tsv", "plain-tsv", "document", "image"}
	// extensions lacks .txt, since spreadsheets give that to tables.
	extensions = map[string]string{".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv", ".tsv": "tsv"}
)

// maxWarnings bounds the memory and the noise of a file in which every record has new fields.
const maxWarnings = 20

// reader turns one file or folder into records.
type reader struct {
	Options
	endpoint *endpoint.Endpoint
	source   *countingReader
	lines    *datafile.Lines
	guessed  bool   // the format comes from the content
	file     string // the name of the folder's file that is being read
	kept     []byte // the --keep fields of the record that is being read
	yield    func(record) bool
	ignored  []string // the fields that have been warned of
	blanks   int      // blank lines before the last record
}

type countingReader struct {
	io.Reader
	offset int64
	// setWaiting, if not nil, is told when a read begins and ends.
	setWaiting func(bool)
}

func (c *countingReader) Read(p []byte) (int, error) {
	if c.setWaiting != nil {
		c.setWaiting(true)
		defer c.setWaiting(false)
	}
	n, err := c.Reader.Read(p)
	c.offset += int64(n)
	return n, err
}

// read yields each record of a file. Its error is one that leaves the rest of the file unread.
// setWaiting is told while the next record may be long in coming, as down a pipe. It may be nil.
func read(in io.Reader, e *endpoint.Endpoint, options Options, setWaiting func(bool), yield func(record) bool) error {
	r := &reader{Options: options, endpoint: e, source: &countingReader{Reader: in}, yield: yield}
	if !modeOf(in).IsRegular() {
		r.source.setWaiting = setWaiting
	}
	if r.Decimal != "" && r.Decimal != "." && r.Decimal != "," {
		return fmt.Errorf(`--decimal: expected "." or ",", but got %q`, r.Decimal)
	}
	if r.Format == "" {
		r.Format = extensions[r.extension()]
	} else if !slices.Contains(Formats, r.Format) {
		return errors.New(suggest.Unknown("format", r.Format, Formats))
	}

	source := bufio.NewReader(r.source)
	folder := modeOf(in).IsDir()
	if folder || r.isOneRow(source) {
		return r.readFiles(source, folder)
	}

	r.lines = datafile.NewLines(source, r.Limits.BodyBytes)
	err := r.readRows()
	if r.blanks > 0 {
		warning := fmt.Sprintf("blank lines are not rows, so the output has no lines for them (%d in all)", r.blanks)
		if r.Format == "text" {
			warning += ": if the file is one text, add --format document"
		}
		r.Warn(warning)
	}
	return err
}

func (r *reader) extension() string { return strings.ToLower(filepath.Ext(r.Name)) }

// isOneRow reports whether the whole file is one row: a document or an image.
func (r *reader) isOneRow(source *bufio.Reader) bool {
	if r.Format != "" {
		return r.Format == "document" || r.Format == "image"
	}
	if namesImage(r.Name) {
		return true
	}
	return r.endpoint.TakesBytes() && startsAsImage(source)
}

func (r *reader) readRows() error {
	start := r.lines.Start()
	if err := datafile.CheckFormat(start); err != nil {
		return err
	}
	if r.Format == "" {
		if err := r.guessFormat(start); err != nil {
			return err
		}
	}
	switch r.Format {
	case "text":
		return r.readText()
	case "jsonl":
		return r.readJSON()
	default:
		return r.readTable()
	}
}

// ignore reports whether to skip a field or column that is no input, and warns of it. A name is not skipped if it
// is a likely typo for an input or an option, since the row would quietly get the default.
func (r *reader) ignore(name string, typo bool) bool {
	if len(datafile.Find(r.Keep, name)) > 0 {
		return true
	}
	if !typo && len(r.ignored) < maxWarnings && !slices.Contains(r.ignored, name) {
		r.ignored = append(r.ignored, name)
		inputs := strings.Join(rowjson.InputNames(r.endpoint.Plan), ", ")
		r.Warn(fmt.Sprintf("%.40q is left out, as the inputs of %q are %s: --keep copies a field to the output",
			name, r.endpoint.Plan.Name(), inputs))
	}
	return !typo
}

// emit yields a record, which fails if it is past a limit. It returns false when no more are wanted.
func (r *reader) emit(line, size int, query *rowjson.Query, err error) bool {
	if err == nil {
		err = r.Limits.Check(r.endpoint, query.Rows)
	}
	if row, ok := errors.AsType[*dag.RowError](err); ok {
		err = row.Err
	}
	kept := r.kept
	r.kept = nil
	return r.yield(record{
		line:   line,
		file:   r.file,
		kept:   kept,
		offset: r.source.offset,
		size:   size,
		query:  query,
		err:    err,
	})
}
