package values

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
)

const maxTableBytes = 64 << 20

// entry is one row of a table.
type entry struct {
	key, value cell
	number     int // for errors: its line, or its place in a JSON table, from 1
}

// format returns the extension of the table's file. An inline table is JSON.
func (l *lookup) format() string {
	return strings.ToLower(filepath.Ext(cmp.Or(l.File, ".json")))
}

// hasColumns reports whether the table's file has columns. A .txt file has if the config names one, since spreadsheets
// save tables under that extension.
func (l *lookup) hasColumns() bool {
	if l.format() == ".txt" {
		return len(l.Value) > 0
	}
	return l.format() == ".csv" || l.format() == ".tsv"
}

// locate says where an entry is, for an error message.
func (l *lookup) locate(e entry) string {
	if l.format() == ".json" {
		return strings.TrimSpace(fmt.Sprintf("%s entry %d", l.File, e.number))
	}
	return fmt.Sprintf("%s line %d", l.File, e.number)
}

// checkKeys returns the first fault among the keys that say where the table is and how to read it.
func (l *lookup) checkKeys() error {
	columns := l.hasColumns()
	hasColumnKeys := l.Key != "" || l.Value != nil || !l.Header || l.Delimiter != "" || l.Decimal != ""
	switch {
	case (l.Table == nil) == (l.File == ""):
		return dag.KeyErrorf("table", "give either table or file")
	case !columns && hasColumnKeys:
		return dag.KeyErrorf("file",
			"key, value, header, delimiter and decimal are only for a .csv or .tsv file, or a .txt file with value")
	case columns && len(l.Value) == 0:
		return dag.KeyErrorf("value", "name the column of the values, and with key that of the keys")
	case l.Reverse && len(l.Value) > 1:
		return dag.KeyErrorf("reverse", "several columns cannot be a key")
	case utf8.RuneCountInString(l.Delimiter) > 1:
		return dag.KeyErrorf("delimiter", "expected one character, but got %q", l.Delimiter)
	case l.Decimal != "" && l.Decimal != "." && l.Decimal != ",":
		return dag.KeyErrorf("decimal", `expected "." or ",", but got %q`, l.Decimal)
	}
	return nil
}

// load fills l.entries from the config or from the file.
func (l *lookup) load(ctx context.Context, site *dag.Site) (err error) {
	if err := l.checkKeys(); err != nil {
		return err
	}
	if l.Table != nil {
		l.source = "table"
		l.entries, err = jsonEntries(l.Table)
	} else {
		l.source = "file"
		l.entries, err = l.read(ctx, site)
		if err != nil {
			err = fmt.Errorf("%s: %w", l.File, err)
		}
	}
	if err == nil && len(l.entries) == 0 {
		err = errors.New("the table is empty")
	}
	if err != nil {
		return dag.KeyErrorf(l.source, "%w", err)
	}
	if l.Reverse {
		for i := range l.entries {
			e := &l.entries[i]
			e.key, e.value = e.value, e.key
		}
	}
	return nil
}

func (l *lookup) read(ctx context.Context, site *dag.Site) ([]entry, error) {
	if !slices.Contains([]string{".json", ".csv", ".tsv", ".txt"}, l.format()) {
		return nil, errors.New("expected a name that ends in .json, .csv, .tsv or .txt")
	}
	local, err := site.Path(ctx, l.File)
	if err != nil {
		return nil, err
	}
	text, err := datafile.ReadText(local, maxTableBytes)
	if err != nil {
		return nil, err
	}
	switch {
	case l.format() == ".json":
		return jsonEntries(text)
	case l.hasColumns():
		return l.columnEntries(site, text)
	default:
		return lineEntries(string(text))
	}
}

func jsonEntries(text []byte) (entries []entry, err error) {
	table, err := parseJSON(text)
	switch {
	case err != nil:
		return nil, err
	case table.Kind() == '[':
		for value := range tensorjson.Items(table) {
			entries = append(entries, entry{key: positionCell(len(entries)), value: cell{json: value}, number: len(entries) + 1})
		}
	case table.Kind() == '{':
		for key, value := range members(table) {
			entries = append(entries, entry{key: cell{text: key}, value: cell{json: value}, number: len(entries) + 1})
		}
	default:
		return nil, fmt.Errorf("expected a mapping or a list, but got %s", tensorjson.Describe(table))
	}
	return entries, nil
}

func lineEntries(text string) (entries []entry, err error) {
	if found, ok := datafile.FindTable(datafile.FirstLines(text, datafile.HeadLines), nil); ok {
		return nil, fmt.Errorf("this looks like a table with %q between its cells: "+
			"name its columns with key and value, or save the lines as a JSON list", found.Separator)
	}
	for line := range strings.Lines(strings.TrimRight(text, " \t\n")) {
		line = strings.Trim(line, " \t\n")
		if line == "" {
			return nil, fmt.Errorf("line %d is blank, which would shift the numbers of those after it: remove it or fill it",
				len(entries)+1)
		}
		entries = append(entries, entry{key: positionCell(len(entries)), value: cell{text: line}, number: len(entries) + 1})
	}
	return entries, nil
}
