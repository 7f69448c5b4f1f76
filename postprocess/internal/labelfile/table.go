package labelfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
)

// The headers under which a table has its labels, and their indexes.
var (
	labelHeaders = []string{"label", "labels", "name", "class", "classes", "category", "label_name", "class_name", "display_name"}
	indexHeaders = []string{"index", "idx", "id", "label_id", "class_id", "class_index"}
	knownHeaders = slices.Concat(labelHeaders, indexHeaders)
)

// findTable reports whether a file is a table. A line such as ImageNet's "tench, Tinca tinca" is one label.
// The separator is empty if the first row is to show it.
func findTable(text, extension string) (datafile.Found, bool) {
	top := datafile.FirstLines(text, datafile.HeadLines)
	if len(top) < 2 {
		return datafile.Found{}, false
	}
	namesSeparator := strings.HasPrefix(text, "sep=") // a first line that Excel understands
	if found, ok := datafile.FindTable(top, knownHeaders); ok && !namesSeparator {
		return found, true
	}
	// Outside a spreadsheet's file, a first line such as "name" is a label like any other.
	isSheet := extension == ".csv" || extension == ".tsv"
	mayHaveHeader := isSheet || namesSeparator
	if separator, ok := datafile.IsHeader(top[0], knownHeaders); ok && mayHaveHeader {
		return datafile.Found{Separator: separator}, true
	}
	return datafile.Found{}, isSheet && sheetMarks.MatchString(text)
}

// sheetMarks are what a spreadsheet adds to a column of labels: quotes, or a separator before an empty column.
var sheetMarks = regexp.MustCompile(`(?m)^"|\A.+[,;]\n.+[,;]$`)

// parseTable reads a table with a column of labels, and perhaps one of their indexes.
func parseTable(text []byte, found datafile.Found) ([]string, error) {
	if found.Titles > 0 {
		return nil, errors.New("this is a table, which may have no title above it: remove the lines before its first row")
	}
	header, rows, err := readTable(text, found.Separator)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, errors.New("there are no labels")
	}
	labelColumn, indexColumn, err := chooseColumns(header, rows)
	if err != nil {
		return nil, err
	}
	return orderLabels(rows, labelColumn, indexColumn)
}

// chooseColumns returns the column of a table's labels, and the column of their indexes or -1. header may be nil.
func chooseColumns(header []string, rows []datafile.Record) (labelColumn, indexColumn int, err error) {
	var numbers, names []int // the columns that have only indexes, and the others
	for column := range rows[0].Cells {
		if slices.ContainsFunc(rows, func(row datafile.Record) bool { return !isIndex(row.Cells[column]) }) {
			names = append(names, column)
		} else {
			numbers = append(numbers, column)
		}
	}
	names = slices.DeleteFunc(names, func(column int) bool {
		isUnnamed := header == nil || header[column] == ""
		return isUnnamed && !slices.ContainsFunc(rows, func(row datafile.Record) bool { return row.Cells[column] != "" })
	})
	if len(names) == 0 { // the labels may be numbers themselves
		names = columnsNamed(numbers, header, labelHeaders)
	}
	names = preferNamed(names, header, labelHeaders)
	if len(names) != 1 {
		return 0, 0, errors.New(`this is a table, and it is not clear which column has the labels: ` +
			`head that one "label", with no title above it, or give a JSON list`)
	}
	numbers = slices.DeleteFunc(numbers, func(column int) bool { return column == names[0] })
	numbers = preferNamed(preferNamed(numbers, header, indexHeaders), header, labelHeaders)
	if len(numbers) == 0 {
		return names[0], -1, nil
	}
	return names[0], numbers[0], nil
}

// readTable returns a nil header if the first row is data.
func readTable(text []byte, separator string) (header []string, rows []datafile.Record, err error) {
	open := func(headerless bool) (*datafile.Table, error) {
		dialect := datafile.Dialect{Separator: separator, Headerless: headerless}
		return datafile.NewTable(datafile.NewLines(bytes.NewReader(text), maxLabelFile), dialect)
	}
	table, err := open(false)
	if err != nil {
		return nil, nil, err
	}
	second, _ := table.Next() // an error is met again below
	if isHeader(table.First.Cells, second.Cells) {
		header = table.First.Cells
	}
	table, err = open(header == nil)
	if err != nil {
		return nil, nil, err
	}
	for row, err := range table.Rows() {
		if err != nil {
			return nil, nil, fmt.Errorf("this is a table, which may have no title above it: %w", err)
		}
		rows = append(rows, row)
	}
	return header, rows, nil
}

// isHeader reports whether a first row has no index, and has either a known name or a name above an index.
func isHeader(first, second []string) bool {
	isKnown := func(cell string) bool { return len(datafile.Find(knownHeaders, cell)) > 0 }
	if slices.Equal(first, []string{"", "0"}) { // as pandas heads a Series
		return true
	}
	if slices.ContainsFunc(first, isIndex) {
		return false
	}
	return slices.ContainsFunc(first, isKnown) || slices.ContainsFunc(second, isIndex)
}

func isIndex(cell string) bool {
	_, err := strconv.ParseUint(cell, 10, 31)
	return err == nil
}

// columnsNamed returns those of the columns whose header is one of the names.
func columnsNamed(columns []int, header, names []string) []int {
	return slices.DeleteFunc(slices.Clone(columns), func(column int) bool {
		return header == nil || len(datafile.Find(names, header[column])) == 0
	})
}

// preferNamed returns columnsNamed if there are any, and otherwise all the columns.
func preferNamed(columns []int, header, names []string) []int {
	if found := columnsNamed(columns, header, names); len(found) > 0 {
		return found
	}
	return columns
}

// orderLabels puts each label at its index, or keeps the order of the rows if indexColumn is -1.
func orderLabels(rows []datafile.Record, labelColumn, indexColumn int) ([]string, error) {
	labels := make([]string, len(rows))
	for index, row := range rows {
		if indexColumn >= 0 {
			index, _ = strconv.Atoi(row.Cells[indexColumn]) // the column has only indexes
		}
		shifted := indexColumn < 0 && row.Blanks > 0 // a blank line above would change the class of this row
		switch {
		case row.Cells[labelColumn] == "" || shifted:
			return nil, fmt.Errorf("line %d: a label is empty, and each row names one class", row.Line-row.Blanks)
		case index >= len(rows) || labels[index] != "":
			return nil, fmt.Errorf("line %d has the index %d in column %d, and a table of %d labels has each of 0 to %d once",
				row.Line, index, indexColumn+1, len(rows), len(rows)-1)
		}
		labels[index] = row.Cells[labelColumn]
	}
	return labels, nil
}
