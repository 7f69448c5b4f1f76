package rowfile

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/rowjson"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/tensorjson"
	"github.com/tutti-gateway/tutti/internal/textfile"
	"github.com/tutti-gateway/tutti/tensor"
)

// table is the layout that a header gives.
type table struct {
	separator rune
	width     int
	columns   []int // by input; -1 for an optional one that is not there
	kept      []int // by name in Keep
}

// readTable reads CSV whose first record names the inputs.
func (r *reader) readTable() error {
	t, err := r.readHeader()
	if t == nil {
		return err
	}
	if r.Format != "csv" {
		r.readTabs(t)
		return nil
	}
	headerLine, source := r.line, &lineSource{reader: r}
	records := csv.NewReader(source)
	records.Comma, records.FieldsPerRecord = t.separator, -1
	for {
		source.size = 0
		before := r.line
		cells, err := records.Read()
		fault, isFault := errors.AsType[*csv.ParseError](err)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case isFault && errors.Is(err, csv.ErrBareQuote): // harms only its own line
			if !r.emit(r.line, 0, nil, errors.New(`a cell has a " but is not in quotes: quote the cell, and write the " twice`)) {
				return nil
			}
			continue
		case isFault:
			return fmt.Errorf(`line %d: a quoted cell is not closed, or has a " that is not written twice`, headerLine+fault.StartLine)
		case err != nil:
			return fmt.Errorf("line %d: %w", before+1, err)
		case isBlank(cells) && !slices.Equal(cells, []string{""}): // that one was typed as "", for an empty text
			r.run++
			continue
		}
		line, _ := records.FieldPos(0)
		r.run += headerLine + line - before - 1
		row, err := t.row(r.plan, cells)
		if !r.emit(headerLine+line, source.size, rowjson.RowQuery(r.plan, row), cmp.Or(err, r.keepCells(t, cells))) {
			return nil
		}
	}
}

func isBlank(cells []string) bool { return strings.TrimSpace(strings.Join(cells, "")) == "" }

// readTabs reads a row from each line. Spreadsheets quote a cell that has a quote and data sets do not, so a cell
// is unquoted only if it is wholly and properly quoted.
func (r *reader) readTabs(t *table) {
	for r.scan() {
		cells := strings.Split(r.lines.Text(), "\t")
		if isBlank(cells) {
			r.run++
			continue
		}
		var fault error
		for i, cell := range cells {
			if r.Format == "plain-tsv" || !strings.HasPrefix(cell, `"`) {
				continue
			}
			quoted := csv.NewReader(strings.NewReader(cell))
			quoted.Comma = '\t'
			if unquoted, err := quoted.Read(); err == nil {
				cells[i] = unquoted[0]
			} else if strings.Count(cell, `"`)%2 == 1 {
				fault = errors.New("a cell opens a quote and does not close it: " +
					"add --format csv if cells span lines, or --format plain-tsv if quotes are part of the text")
			}
		}
		row, err := t.row(r.plan, cells)
		if !r.emit(r.line, len(r.lines.Bytes()), rowjson.RowQuery(r.plan, row), cmp.Or(fault, err, r.keepCells(t, cells))) {
			return
		}
	}
}

// lineSource gives a csv.Reader one line at a time, and stops a record that has no end.
type lineSource struct {
	*reader
	rest []byte
	size int
}

func (s *lineSource) Read(p []byte) (int, error) {
	if len(s.rest) == 0 {
		if !s.scan() {
			return 0, io.EOF
		}
		s.rest = append(slices.Clone(s.lines.Bytes()), '\n')
		if s.size += len(s.rest); s.size > s.Limits.BodyBytes {
			return 0, fmt.Errorf("the record is longer than the limit of %d bytes: is a quote not closed?", s.Limits.BodyBytes)
		}
	}
	n := copy(p, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

// readHeader returns nil for an empty file.
func (r *reader) readHeader() (*table, error) {
	separators := textfile.Separators
	if r.Format != "csv" {
		separators = "\t"
	}
	for r.scan() {
		line := r.lines.Text()
		if err := rowjson.CheckText("the header", r.lines.Bytes()); err != nil || strings.Contains(line, "\x00") {
			return nil, errors.New("this is not UTF-8 text: save the file with the encoding UTF-8")
		}
		if stated, ok := textfile.StatedSeparator(line); ok {
			separators = stated
			continue
		}
		if strings.Trim(line, separators+" ") == "" {
			continue
		}
		separator, names := textfile.SplitHeader(line, separators)
		t := &table{separator: separator, width: len(names)}
		if err := cmp.Or(r.keptColumns(t, names), r.match(t, names)); err != nil {
			return nil, fmt.Errorf("line %d: %w", r.line, err)
		}
		return t, nil
	}
	return nil, nil
}

// match finds the column of each input.
func (r *reader) match(t *table, names []string) error {
	inputs := r.inputNames()
	t.columns = slices.Repeat([]int{-1}, len(inputs))
	var others []string
	for column, name := range names {
		name = strings.TrimSpace(name)
		port := textfile.IndexName(inputs, name)
		switch {
		case port >= 0 && t.columns[port] >= 0:
			return fmt.Errorf("two columns are named %q", inputs[port])
		case port >= 0:
			t.columns[port] = column
		case name != "" && !slices.Contains(t.kept, column):
			others = append(others, name)
		}
	}
	for port, in := range r.plan.Inputs() {
		if t.columns[port] < 0 && (!in.Optional || slices.Max(t.columns) < 0) {
			return fmt.Errorf("the header has no column %q: the first line must name the columns, with no title above it", in.Name)
		}
	}
	for _, name := range others {
		if !r.ignore(name) {
			return errors.New(suggest.Unknown("column", name, inputs))
		}
	}
	return nil
}

func (t *table) row(plan *dag.Plan, cells []string) (dag.Row, error) {
	row := dag.Row{Values: make([]tensor.Tensor, len(t.columns))}
	if len(cells) <= slices.Max(t.columns) || len(cells) > t.width {
		return row, fmt.Errorf("there are %d cells, and the header has %d: put a cell that has %q in quotes", len(cells), t.width, t.separator)
	}
	for port, column := range t.columns {
		in := plan.Inputs()[port]
		if column < 0 || cells[column] == "" && in.Optional {
			continue
		}
		var err error
		if row.Values[port], err = parseCell(cells[column], in.Type); err != nil {
			return row, fmt.Errorf("column %q: %w", in.Name, err)
		}
	}
	return row, nil
}

// parseCell takes a text as it is, and anything else as JSON.
func parseCell(cell string, want tensor.Type) (tensor.Tensor, error) {
	if err := rowjson.CheckText("the text", []byte(cell)); err != nil {
		return tensor.Tensor{}, err
	}
	if want.DType.IsText() && want.Rank() == 0 {
		return tensor.Scalar(cell).As(want.DType), nil
	}
	if want.DType == tensor.Bool {
		cell = strings.ToLower(cell) // spreadsheets write TRUE
	}
	if value := jsontext.Value(cell); value.IsValid() {
		return tensorjson.Parse(value, want)
	}
	return tensor.Tensor{}, fmt.Errorf("expected %s as JSON spells it, such as 1234.5, true or [1, 2]", want)
}
