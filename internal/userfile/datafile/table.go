package datafile

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// separators are those that spreadsheets put between cells, the likeliest first.
var separators = []string{",", ";", "\t", "|"}

// Dialect is what is known of a table before it is read.
type Dialect struct {
	// Separator stands between cells. If it is empty, a line such as sep=; or else the first row shows it.
	Separator string
	// Names are columns that the header may have. They help to find the separator.
	Names []string
	// Headerless says that the first row is data.
	Headerless bool
	// Plain says that quote marks and spaces are part of the cells.
	Plain bool
}

// Record is one row of a table.
type Record struct {
	Cells []string
	// Line is the number of its first line, and Size its length in bytes.
	Line, Size int
	// Blanks counts the blank rows that were passed over before it.
	Blanks int
	// Repeat says that it is the header again, as when files have been joined, or the rule under a Markdown header.
	Repeat bool
	// Err is a fault of this record alone.
	Err error
}

// Table reads CSV and its relatives. In a table of one column, separators are text.
type Table struct {
	// First is the header, or the first row of a Headerless table, which Next does not give again. It has no cells if the file is empty.
	First Record
	// Repeats counts the records so far that repeat the header.
	Repeats int

	cells     splitter
	header    []string // sorted; nil if there is none
	firstLine string
}

// NewTable reads up to the end of the first row.
func NewTable(lines *Lines, dialect Dialect) (*Table, error) {
	t := &Table{cells: splitter{separator: dialect.Separator, plain: dialect.Plain, lines: lines}}
	for t.First.Cells == nil {
		next, ok := lines.Next()
		if !ok {
			return t, lines.Err()
		}
		if !utf8.Valid(next) || slices.Contains(next, 0) {
			return nil, ErrNotUTF8
		}
		if err := t.start(string(next), dialect); err != nil {
			return nil, err
		}
	}
	if !dialect.Headerless {
		t.header = slices.Sorted(slices.Values(t.First.Cells))
	}
	if dialect.Separator == "\t" {
		t.cells.tabs = len(t.First.Cells) - 1
	}
	return t, nil
}

// start takes a line as the first row, unless it is blank or states the separator.
func (t *Table) start(line string, dialect Dialect) (err error) {
	if stated, ok := statedSeparator(line); ok {
		if dialect.Separator == "" {
			t.cells.separator = stated
		}
		return nil
	}
	if isBlank(line, t.cells.separator) {
		return nil
	}
	if t.cells.separator == "" {
		t.cells.separator = findSeparator(line, dialect.Names)
		if err := checkSeparator(line, dialect); err != nil {
			return fmt.Errorf("line %d: %w", t.cells.lines.number, err)
		}
	}
	t.firstLine = strings.TrimSpace(line)
	t.First, err = t.read(line)
	if errors.Is(t.First.Err, errManyCells) {
		return fmt.Errorf("line %d: %w", t.First.Line, errManyCells)
	}
	return err
}

// Separator returns what stands between the cells. It is empty in a table of one column.
func (t *Table) Separator() string { return t.cells.separator }

// Next returns the next record that is not blank, or io.EOF. Any other error leaves the rest of the file unread.
func (t *Table) Next() (Record, error) {
	for blanks := 0; ; blanks++ {
		next, ok := t.cells.lines.Next()
		if !ok {
			if err := t.cells.lines.Err(); err != nil {
				return Record{}, err
			}
			return Record{}, io.EOF
		}
		line := string(next)
		record, err := t.read(line)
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

// Rows yields the rows of a table that is of use only if all of it is right. Each has as many cells as the first, and an error ends them.
func (t *Table) Rows() iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if t.header == nil && t.First.Cells != nil && !yield(t.First, t.check(t.First)) {
			return
		}
		for {
			record, err := t.Next()
			if errors.Is(err, io.EOF) {
				return
			}
			if err == nil {
				err = t.check(record)
			}
			if err == nil && record.Repeat {
				continue
			}
			if !yield(record, err) || err != nil {
				return
			}
		}
	}
}

func (t *Table) check(record Record) error {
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

func (t *Table) read(line string) (Record, error) {
	lines := t.cells.lines
	record := Record{Line: lines.number}
	record.Cells = t.cells.split(line)
	record.Size = t.cells.size
	record.Err = t.cells.fault
	if errors.Is(lines.err, errLongRecord) {
		return record, fmt.Errorf("line %d: %w of %d bytes: is a quote not closed?", record.Line, errLongRecord, lines.limit)
	}
	return record, lines.err
}

// compareWithHeader marks a record that repeats the header. With one column, a value can be told from the header by its quotes.
func (t *Table) compareWithHeader(record *Record, line string) error {
	switch {
	case t.Separator() == "|" && t.header != nil && record.Line == t.First.Line+1 && isRule(line):
		record.Repeat = true
	case len(record.Cells) != len(t.header):
	case !slices.ContainsFunc(t.header, func(name string) bool { return strings.EqualFold(name, record.Cells[0]) }):
	case len(t.header) == 1:
		record.Repeat = strings.TrimSpace(line) == t.firstLine
	case slices.EqualFunc(record.Cells, t.First.Cells, SameName):
		record.Repeat = true
	case slices.Equal(slices.Sorted(slices.Values(record.Cells)), t.header):
		return fmt.Errorf("line %d repeats the header with its columns in another order: join only tables whose columns agree", record.Line)
	}
	return nil
}

// isRule reports whether a line is the one that Markdown or psql draws under a header.
func isRule(line string) bool {
	return strings.Contains(line, "--") && strings.Trim(line, "-|:+ ") == "" && strings.ContainsAny(line, "|+")
}

// rowName is how R's write.table starts a row, with no cell for it in the header.
var rowName = regexp.MustCompile(`^"\d+"[,;\t ]`)

func (t *Table) hasRowName(record Record, line string) bool {
	isWider := t.Separator() == "" || len(record.Cells) == len(t.header)+1
	return isWider && t.header != nil && strings.HasPrefix(t.firstLine, `"`) && rowName.MatchString(line)
}

// isBlankRow is false for a line with only "", which is how an empty text is written in a table of one column.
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

// statedSeparator reads the line sep=X, which Excel takes above a header.
func statedSeparator(line string) (separator string, ok bool) {
	separator, ok = strings.CutPrefix(line, "sep=")
	return separator, ok && len(separator) == 1
}

func splitLine(line, separator string) []string {
	return (&splitter{separator: separator}).split(line)
}

// findSeparator takes the one under which a line has the most of some names, and then the most cells. It is empty if none splits the line.
func findSeparator(line string, names []string) string {
	best := ""
	bestScore := []int{countNames(splitLine(line, ""), names), 1}
	for _, separator := range separators {
		cells := splitLine(line, separator)
		score := []int{countNames(cells, names), len(cells)}
		if !cutsQuotes(cells) && slices.Compare(score, bestScore) > 0 {
			best = separator
			bestScore = score
		}
	}
	return best
}

// cutsQuotes reports whether a line was split inside a quoted cell, and so by the wrong separator.
func cutsQuotes(cells []string) bool {
	odd := 0
	for _, cell := range cells {
		odd += strings.Count(cell, `"`) % 2
	}
	return odd > 1
}

func countNames(cells, names []string) int {
	count := 0
	for _, name := range names {
		count += min(1, len(Find(cells, name)))
	}
	return count
}

// ErrSeparator is the error for a first row of data, such as a;1,5, that more than one separator splits.
var ErrSeparator = errors.New("there is no header to show the separator")

func checkSeparator(line string, dialect Dialect) error {
	if !dialect.Headerless {
		return nil
	}
	var found []string
	for _, separator := range separators {
		if cells := splitLine(line, separator); len(cells) > 1 && !cutsQuotes(cells) {
			found = append(found, separator)
		}
	}
	if len(found) > 1 {
		return fmt.Errorf("%w, which may be any of %q", ErrSeparator, found)
	}
	return nil
}
