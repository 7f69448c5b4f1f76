package rowfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
	"github.com/tutti-gateway/tutti/tensor"
)

// table is the layout that a header gives.
type table struct {
	*datafile.Table
	columns []int             // by input; -1 for an optional one that is not there
	values  []datafile.Column // by input
	kept    []int             // by name in Keep
}

// readTable reads a table whose first record names the inputs.
func (r *reader) readTable() error {
	// A guessed header with no rows below it may have been the one text of the file.
	top := strings.Join(datafile.FirstLines(string(r.lines.Start()), 1), "")
	t, err := r.readHeader()
	if t == nil {
		return err
	}
	for count := 0; ; count++ {
		record, err := t.Next()
		switch {
		case errors.Is(err, io.EOF) && count == 0 && r.guessed && r.mayBeText(t, top):
			query, err := r.endpoint.DecodeText([]byte(top))
			r.emit(t.First.Line, len(top), query, err)
			return nil
		case errors.Is(err, io.EOF) && t.Repeats > 0:
			r.Warn(fmt.Sprintf("lines that repeat or underline the header are not rows, "+
				"so the output has none for them (%d in all)", t.Repeats))
			return nil
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case count == 0 && r.guessed && r.mayBeText(t, top):
			r.Warn(fmt.Sprintf("the first line, %.60q, is read as the header of a table: if it is a text, add --format text", top))
		}
		r.blanks += record.Blanks
		if record.Repeat {
			continue
		}
		row, err := t.row(r.endpoint.Plan, record)
		if !r.emit(record.Line, record.Size, r.endpoint.Codec.RowQuery(row), cmp.Or(err, r.keepCells(t, record.Cells))) {
			return nil
		}
	}
}

// mayBeText reports whether a header could also be prose, as "text" and "Hello, text" could.
func (r *reader) mayBeText(t *table, header string) bool {
	if !r.endpoint.TakesText() || len(r.Keep) > 0 {
		return false
	}
	likeSentence := strings.Contains(header, ", ") && len(r.ignored) > 0
	return len(t.First.Cells) == 1 || likeSentence
}

// readHeader returns the table's layout, or nil for an empty file.
func (r *reader) readHeader() (*table, error) {
	dialect := datafile.Dialect{Names: rowjson.InputNames(r.endpoint.Plan), Plain: r.Format == "plain-tsv"}
	if r.Format != "csv" {
		dialect.Separator = "\t"
	}
	records, err := datafile.NewTable(r.lines, dialect)
	if err != nil || records.First.Cells == nil {
		return nil, err
	}
	t := &table{Table: records}
	if err := cmp.Or(r.findKeptColumns(t), r.findInputColumns(t)); err != nil {
		return nil, fmt.Errorf("line %d: %w", t.First.Line, err)
	}
	return t, nil
}

// column finds a name in the header, and returns -1 if it is not there.
func (t *table) column(name string) (int, error) {
	names := make([]string, len(t.First.Cells))
	for i, cell := range t.First.Cells {
		names[i] = strings.TrimSpace(cell)
	}
	switch found := datafile.Find(names, name); len(found) {
	case 0:
		return -1, nil
	case 1:
		return found[0], nil
	default:
		return -1, fmt.Errorf("two columns are named %q", name)
	}
}

// findInputColumns finds the column of each input.
func (r *reader) findInputColumns(t *table) error {
	var absent []string
	for _, in := range r.endpoint.Plan.Inputs() {
		column, err := t.column(in.Name)
		if err != nil {
			return err
		}
		if column < 0 {
			absent = append(absent, in.Name)
		}
		t.columns = append(t.columns, column)
		t.values = append(t.values, datafile.Column{Decimal: r.Decimal, Separator: t.Separator()})
	}

	for port, in := range r.endpoint.Plan.Inputs() {
		needed := !in.Optional || slices.Max(t.columns) < 0 // some input must have a column
		if needed && t.columns[port] < 0 {
			return fmt.Errorf("the header has no column %q: the first line must name the columns, with no title above it", in.Name)
		}
	}
	for column, name := range t.First.Cells {
		if name == "" || slices.Contains(t.columns, column) {
			continue
		}
		meant, typo := rowjson.Meant(name, absent)
		if !r.ignore(name, typo) {
			return fmt.Errorf("%s If not, name it with --keep", rowjson.UnknownName("column", name, meant))
		}
	}
	return nil
}

// row converts the cells of a record to the plan's inputs.
func (t *table) row(plan *dag.Plan, record datafile.Record) (dag.Row, error) {
	row := dag.Row{Values: make([]tensor.Tensor, len(t.columns))}
	cells := record.Cells
	switch width := len(t.First.Cells); {
	case errors.Is(record.Err, datafile.ErrQuoteOrText):
		return row, fmt.Errorf("%w: add --format csv if cells span lines, or --format plain-tsv if quotes are part of the text", record.Err)
	case record.Err != nil:
		return row, record.Err
	case len(cells) <= slices.Max(t.columns) || len(cells) > width:
		return row, fmt.Errorf("there are %d cells, and the header has %d: put a cell that has %q in quotes",
			len(cells), width, t.Separator())
	}
	for port, column := range t.columns {
		in := plan.Inputs()[port]
		if column < 0 {
			continue
		}
		if in.Optional && isMissing(cells[column], in.Type) {
			continue
		}
		value, err := t.value(port, cells[column], in.Type)
		if err != nil {
			return row, fmt.Errorf("column %q: %w", in.Name, err)
		}
		row.Values[port] = value
	}
	return row, nil
}

// isMissing is true for an empty cell, and for R's NA where that cannot be a text.
func isMissing(cell string, want tensor.Type) bool {
	return cell == "" || cell == "NA" && !want.DType.IsText()
}

func (t *table) value(port int, cell string, want tensor.Type) (tensor.Tensor, error) {
	if err := rowjson.CheckText("the text", []byte(cell)); err != nil {
		return tensor.Tensor{}, err
	}
	value, err := t.values[port].Tensor(cell, want)
	if errors.Is(err, datafile.ErrDecimal) {
		return value, fmt.Errorf("%w: write every number with one mark, and name that with --decimal=. or --decimal=, as you mean it", err)
	}
	return value, err
}
