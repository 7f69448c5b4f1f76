package datafile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Dialect is what is known of a table before it is read.
type Dialect struct {
	// Separator stands between cells. If it is empty, a line such as sep=; or else the first row shows it.
	Separator string
	// Names are columns that the header may have. The names help to find the separator.
	Names []string
	// Headerless says that the first row is data.
	Headerless bool
	// Plain says that quote marks and spaces are part of the cells.
	Plain bool
}

// Record is one row of a table.
type Record struct {
	Cells []string
	// Line is the number of the record's first line.
	Line int
	// Size is the record's length in bytes.
	Size int
	// Blanks counts the blank rows that were passed over before the record.
	Blanks int
	// Repeat says that the record is the header again, as when files have been joined, or the rule under a Markdown header.
	Repeat bool
	// Err is an error of this record alone, after which the table can still be read.
	Err error
}

// Table reads CSV and its relatives. In a table of one column, separators are text.
type Table struct {
	// First is the header, or the first row of a Headerless table, which Next does not give again.
	// First has no cells if the file is empty.
	First Record
	// Repeats counts the records so far that repeat the header.
	Repeats int

	splitter     splitter
	sortedHeader []string // nil if there is no header
	firstLine    string   // the text of First, without the spaces around it
}

// NewTable reads up to the end of the first row.
func NewTable(lines *Lines, dialect Dialect) (*Table, error) {
	t := &Table{splitter: splitter{separator: dialect.Separator, plain: dialect.Plain, lines: lines}}
	for t.First.Cells == nil {
		next, ok := lines.Next()
		if !ok {
			return t, lines.Err()
		}
		if !utf8.Valid(next) || slices.Contains(next, 0) {
			return nil, ErrNotUTF8
		}
		if err := t.tryFirstLine(string(next), dialect); err != nil {
			return nil, err
		}
	}
	if !dialect.Headerless {
		t.sortedHeader = slices.Sorted(slices.Values(t.First.Cells))
	}
	if dialect.Separator == "\t" {
		t.splitter.tabs = len(t.First.Cells) - 1
	}
	return t, nil
}

// tryFirstLine takes a line as the first row, unless the line is blank or states the separator.
func (t *Table) tryFirstLine(line string, dialect Dialect) (err error) {
	if stated, ok := statedSeparator(line); ok {
		if dialect.Separator == "" {
			t.splitter.separator = stated
		}
		return nil
	}
	if isBlank(line, t.splitter.separator) {
		return nil
	}
	if t.splitter.separator == "" {
		t.splitter.separator = findSeparator(line, dialect.Names)
		if err := checkSeparator(line, dialect); err != nil {
			return fmt.Errorf("line %d: %w", t.splitter.lines.number, err)
		}
	}
	t.firstLine = strings.TrimSpace(line)
	t.First, err = t.readRecord(line)
	if errors.Is(t.First.Err, errManyCells) {
		return fmt.Errorf("line %d: %w", t.First.Line, errManyCells)
	}
	return err
}

// Separator returns what stands between the cells, or "" for a table of one column.
func (t *Table) Separator() string { return t.splitter.separator }

// Next returns the next record that is not blank, or io.EOF. Any other error leaves the rest of the file unread.
func (t *Table) Next() (Record, error) {
	for blanks := 0; ; blanks++ {
		next, ok := t.splitter.lines.Next()
		if !ok {
			return Record{}, cmp.Or(t.splitter.lines.Err(), io.EOF)
		}
		line := string(next)
		record, err := t.readRecord(line)
		if err != nil {
			return Record{}, err
		}
		if record.Err == nil && isBlankRow(record.Cells, line) {
			continue
		}

		record.Blanks = blanks
		if t.hasRowName(record, line) {
			record.Err = errors.New("the row starts with a name that has no column in the header: in R, write with row.names = FALSE")
		}
		err = t.compareWithHeader(&record, line)
		if record.Repeat {
			t.Repeats++
		}
		return record, err
	}
}

// Rows yields the rows of a table that is of use only if all of it is right. Each row has as many cells as the first,
// and the first error ends the sequence.
func (t *Table) Rows() iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if t.sortedHeader == nil && t.First.Cells != nil && !yield(t.First, t.checkRecord(t.First)) {
			return
		}
		for {
			record, err := t.Next()
			if errors.Is(err, io.EOF) {
				return
			}
			if err == nil {
				err = t.checkRecord(record)
			}
			if err != nil {
				yield(record, err)
				return
			}
			if !record.Repeat && !yield(record, nil) {
				return
			}
		}
	}
}

// checkRecord returns the error for a record that Rows does not accept.
func (t *Table) checkRecord(record Record) error {
	switch width := len(t.First.Cells); {
	case record.Err != nil:
		return fmt.Errorf("line %d: %w", record.Line, record.Err)
	case len(record.Cells) != width:
		return fmt.Errorf("line %d has %d cells, and the first row has %d", record.Line, len(record.Cells), width)
	case record.Repeat && width == 1:
		return fmt.Errorf("line %d repeats the header: remove it or, if it is a value, put only one of the two in quotes", record.Line)
	}
	return nil
}

// readRecord reads the record that starts with line.
func (t *Table) readRecord(line string) (Record, error) {
	lines := t.splitter.lines
	record := Record{Line: lines.number} // before split reads on, for a cell of several lines
	record.Cells = t.splitter.split(line)
	record.Size = t.splitter.size
	record.Err = t.splitter.err
	if errors.Is(lines.err, errLongRecord) {
		return record, fmt.Errorf("line %d: %w of %d bytes: is a quote not closed?", record.Line, errLongRecord, lines.limit)
	}
	return record, lines.err
}

// compareWithHeader marks a record that repeats the header. With one column, a value can be told from the header by its
// quotes.
func (t *Table) compareWithHeader(record *Record, line string) error {
	isBelowHeader := t.sortedHeader != nil && record.Line == t.First.Line+1
	if isBelowHeader && t.Separator() == "|" && isRule(line) {
		record.Repeat = true
		return nil
	}

	// These two cheap tests settle nearly every record.
	if len(record.Cells) != len(t.sortedHeader) {
		return nil
	}
	if !slices.ContainsFunc(t.sortedHeader, func(name string) bool { return strings.EqualFold(name, record.Cells[0]) }) {
		return nil
	}

	switch {
	case len(t.sortedHeader) == 1:
		record.Repeat = strings.TrimSpace(line) == t.firstLine
	case slices.EqualFunc(record.Cells, t.First.Cells, SameName):
		record.Repeat = true
	case slices.Equal(slices.Sorted(slices.Values(record.Cells)), t.sortedHeader):
		return fmt.Errorf("line %d repeats the header with its columns in another order: "+
			"join only tables whose columns agree", record.Line)
	}
	return nil
}

// isRule reports whether a line is the one that Markdown or psql draws under a header.
func isRule(line string) bool {
	return strings.Contains(line, "--") && strings.Trim(line, "-|:+ ") == "" && strings.ContainsAny(line, "|+")
}

// rowName is how R's write.table starts a row, with no cell for it in the header.
var rowName = regexp.MustCompile(`^"\d+"[,;\t ]`)

// hasRowName reports whether a record starts with a name that R has given it.
func (t *Table) hasRowName(record Record, line string) bool {
	isWider := t.Separator() == "" || len(record.Cells) == len(t.sortedHeader)+1
	return isWider && t.sortedHeader != nil && strings.HasPrefix(t.firstLine, `"`) && rowName.MatchString(line)
}

// isBlankRow reports whether a row has no content. A line with only "" is not blank: that is how an empty text is
// written in a table of one column.
func isBlankRow(cells []string, line string) bool {
	if len(cells) == 1 {
		return isBlank(line, ",")
	}
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

// isBlank reports whether a line has only spaces and a separator, or any separators if that is not known.
func isBlank(line, separator string) bool {
	if separator == "" {
		separator = strings.Join(separators, "")
	}
	return strings.TrimSpace(strings.Trim(line, separator+" ")) == ""
}
