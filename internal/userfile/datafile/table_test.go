package datafile_test

import (
	"encoding/csv"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
)

func readRows(text string, limit int) ([][]string, error) {
	table, err := datafile.NewTable(datafile.NewLines(strings.NewReader(text), limit), datafile.Dialect{})
	if err != nil {
		return nil, err
	}
	var rows [][]string
	for record, err := range table.Rows() {
		if err != nil {
			return nil, err
		}
		rows = append(rows, record.Cells)
	}
	return rows, nil
}

func TestHugeRowsAreRefused(t *testing.T) {
	commas := strings.Repeat(",", 600_000)
	for text, want := range map[string]string{
		"a" + commas:                               "line 1: the row has more than the limit of 524288 cells",
		"a,b\n" + commas:                           "line 2: the row has more than the limit of 524288 cells",
		"a,b\n1," + strings.Repeat("x", 1<<20):     "line 2 is longer than the limit",
		"a,b\n1,\"" + strings.Repeat("x\n", 1<<20): "line 2: the record is longer than the limit of 1048576 bytes: is a quote not closed?",
	} {
		_, err := readRows(text, 1<<20)
		dagtest.ExpectError(t, err, want)
	}
}

func FuzzTablesOfEncodingCSV(f *testing.F) {
	f.Add("a, b", "one\n\"two\"\n")
	f.Add(`"`, `5" nail;|`)
	f.Fuzz(func(t *testing.T, a, b string) {
		datafile.FindTable(datafile.FirstLines(a+b, datafile.HeadLines), []string{"text"}) // any text is safe to guess at
		row := []string{"<" + a + ">", "<" + b + ">"}
		if slices.ContainsFunc(row, func(cell string) bool { return !utf8.ValidString(cell) || strings.ContainsAny(cell, "\r\uFEFF") }) {
			t.Skip("line ends and byte-order marks are changed on purpose")
		}
		var text strings.Builder
		if err := csv.NewWriter(&text).WriteAll([][]string{{"a", "b"}, row, row}); err != nil {
			t.Fatal(err)
		}
		if got, err := readRows(text.String(), 1<<30); err != nil || !reflect.DeepEqual(got, [][]string{row, row}) {
			t.Errorf("%q gave %q, %v", &text, got, err)
		}
	})
}
