package values

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
	"github.com/tutti-gateway/tutti/tensor"
)

// column is a column of a table that a lookup's config names.
type column struct {
	datafile.Column
	position int
}

func (c *column) cell(record datafile.Record) cell {
	return cell{text: strings.TrimSpace(record.Cells[c.position]), column: &c.Column}
}

// columnNames returns the names of the value's columns, and then the name of the key's column if there is one.
func (l *lookup) columnNames() []string {
	if l.Key == "" {
		return l.Value
	}
	return append(slices.Clone(l.Value), l.Key)
}

// columnEntries reads an entry from each row of a table.
func (l *lookup) columnEntries(site *dag.Site, text []byte) ([]entry, error) {
	dialect := datafile.Dialect{Separator: l.Delimiter, Headerless: !l.Header}
	if l.Header {
		dialect.Names = l.columnNames()
	}
	if l.Delimiter == "" && l.format() == ".tsv" {
		dialect.Separator = "\t"
	}
	table, err := datafile.NewTable(datafile.NewLines(bytes.NewReader(text), maxTableBytes), dialect)
	if errors.Is(err, datafile.ErrSeparator) {
		return nil, fmt.Errorf("%w: set delimiter", err)
	}
	if err != nil || table.First.Cells == nil {
		return nil, err
	}
	columns, err := l.findColumns(table)
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", table.First.Line, err)
	}
	entries, err := l.readRows(table, columns)
	if err != nil {
		return nil, err
	}
	if table.Repeats > 0 {
		site.Corrected("a repeated header, once read as a row")
	}
	inferredOtherThanComma := dialect.Separator == "" && table.Separator() != "," && table.Separator() != ""
	if !l.Header && inferredOtherThanComma {
		site.Corrected("a table with no header, once split at commas")
	}
	return entries, nil
}

// readRows returns an entry for each row of a table, given the columns of findColumns.
func (l *lookup) readRows(table *datafile.Table, columns []*column) ([]entry, error) {
	// A vector's cells are numbers, unless the type says otherwise. A fault of the type is reported later.
	element := tensor.TypeOf(tensor.FP32)
	if want, err := l.resultType(); err == nil {
		element = tensor.TypeOf(want.DType)
	}
	var entries []entry
	for record, err := range table.Rows() {
		if err != nil {
			return nil, err
		}
		e := entry{key: positionCell(len(entries)), value: columns[0].cell(record), number: record.Line}
		if l.Key != "" {
			e.key = columns[len(l.Value)].cell(record)
		}
		if len(l.Value) > 1 {
			e.value, err = vectorCell(record, columns[:len(l.Value)], element)
			if err != nil {
				return nil, fmt.Errorf("line %d: %w", record.Line, err)
			}
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// findColumns returns a column for each of columnNames.
func (l *lookup) findColumns(table *datafile.Table) ([]*column, error) {
	names := make([]string, len(table.First.Cells))
	for i, name := range table.First.Cells {
		names[i] = strings.TrimSpace(name)
		if !l.Header {
			names[i] = strconv.Itoa(i + 1)
		}
	}
	var columns []*column
	for _, name := range l.columnNames() {
		found := datafile.Find(names, name)
		switch {
		case len(found) == 0 && len(names) == 1:
			return nil, fmt.Errorf("there is no column %q in this row of one cell, %.60q: remove any title above "+
				"the table, or set delimiter", name, table.First.Cells[0])
		case len(found) == 0 && slices.Contains(names, ""):
			return nil, fmt.Errorf("there is no column %q in the first row, %.60q: remove any title above the table",
				name, strings.Join(names, " "))
		case len(found) == 0:
			return nil, errors.New(suggest.Unknown("column", name, names))
		case len(found) > 1:
			return nil, fmt.Errorf("two columns are named %q", name)
		}
		columns = append(columns, &column{
			Column:   datafile.Column{Decimal: l.Decimal, Separator: table.Separator()},
			position: found[0],
		})
	}
	return columns, nil
}

// vectorCell joins several cells of a record into a JSON list.
func vectorCell(record datafile.Record, columns []*column, element tensor.Type) (cell, error) {
	list := []byte{'['}
	for _, column := range columns {
		text := column.cell(record).text
		value, err := cellJSON(&column.Column, text, element)
		if errors.Is(err, datafile.ErrDecimal) {
			return cell{}, err
		}
		if err != nil || element.DType == tensor.String {
			value = tensorjson.AppendString(nil, text)
		}
		list = append(append(list, value...), ',')
	}
	return cell{json: append(list[:len(list)-1], ']')}, nil
}
