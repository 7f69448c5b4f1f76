package values

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
	"github.com/tutti-gateway/tutti/tensor"
)

const maxTableBytes = 64 << 20

// entry is one row of a table.
type entry struct {
	key, value cell
	number     int // of its line, or else of the entry, from 1
}

// cell is a JSON value, which shows its own type, or else text that is read as whatever type is asked for.
type cell struct {
	json   jsontext.Value
	text   string
	column *datafile.Column // nil outside a table's columns
}

func positionCell(position int) cell { return cell{json: strconv.AppendInt(nil, int64(position), 10)} }

func (c cell) String() string {
	if c.json != nil {
		return fmt.Sprintf("%.40s", string(c.json))
	}
	return fmt.Sprintf("%.40q", c.text)
}

func (c cell) tensor(want tensor.Type) (_ tensor.Tensor, err error) {
	switch {
	case c.json != nil:
	case want.Rank() == 0 && (want.DType == tensor.String || want.DType == tensor.Bytes):
		return tensor.Scalar(c.text).As(want.DType), nil
	default:
		c.json, err = cellJSON(cmp.Or(c.column, &datafile.Column{Decimal: "."}), c.text, want)
		if err != nil {
			return tensor.Tensor{}, err
		}
	}
	return parseValue(tensorjson.Parse, c.json, want)
}

func cellJSON(column *datafile.Column, text string, want tensor.Type) (jsontext.Value, error) {
	value, err := column.JSON(text, want)
	if errors.Is(err, datafile.ErrDecimal) {
		return nil, fmt.Errorf(`%w: write every number with one mark, and name that with decimal: "." or decimal: ","`, err)
	}
	return value, err
}

func (c cell) integer() (int64, error) {
	value, err := c.tensor(tensor.TypeOf(tensor.Int64))
	if errors.Is(err, datafile.ErrDecimal) {
		return 0, err
	}
	if err != nil {
		return 0, fmt.Errorf("the input is integers, but the key is %s", c)
	}
	return value.Int64s()[0], nil
}

func (c cell) string() (string, error) {
	value, err := c.tensor(tensor.TypeOf(tensor.String))
	if err != nil {
		return "", fmt.Errorf("the input is text, but the key is %s", c)
	}
	return tensor.Values[string](value)[0], nil
}

// format returns the extension of the table's file. An inline table is JSON.
func (l *lookup) format() string {
	return strings.ToLower(filepath.Ext(cmp.Or(l.File, ".json")))
}

// hasColumns is true for a .txt file if the config names a column, since spreadsheets save tables under that name.
func (l *lookup) hasColumns() bool {
	return l.format() == ".csv" || l.format() == ".tsv" || l.format() == ".txt" && len(l.Value) > 0
}

func (l *lookup) place(e entry) string {
	if l.format() == ".json" {
		return strings.TrimSpace(fmt.Sprintf("%s entry %d", l.File, e.number))
	}
	return fmt.Sprintf("%s line %d", l.File, e.number)
}

// load fills in the entries.
func (l *lookup) load(ctx context.Context, site *dag.Site) (err error) {
	switch columns := l.hasColumns(); {
	case (l.Table == nil) == (l.File == ""):
		return dag.KeyErrorf("table", "give either table or file")
	case !columns && (l.Key != "" || l.Value != nil || !l.Header || l.Delimiter != "" || l.Decimal != ""):
		return dag.KeyErrorf("file", "key, value, header, delimiter and decimal are only for a .csv or .tsv file, or a .txt file with value")
	case columns && len(l.Value) == 0:
		return dag.KeyErrorf("value", "name the column of the values, and with key that of the keys")
	case l.Reverse && len(l.Value) > 1:
		return dag.KeyErrorf("reverse", "several columns cannot be a key")
	case utf8.RuneCountInString(l.Delimiter) > 1:
		return dag.KeyErrorf("delimiter", "expected one character, but got %q", l.Delimiter)
	case l.Decimal != "" && l.Decimal != "." && l.Decimal != ",":
		return dag.KeyErrorf("decimal", `expected "." or ",", but got %q`, l.Decimal)
	case l.Table != nil:
		l.source = "table"
		l.entries, err = jsonEntries(l.Table)
	default:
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
	for i, e := range l.entries {
		if l.Reverse {
			l.entries[i].key, l.entries[i].value = e.value, e.key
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
	switch text, err := datafile.ReadText(local, maxTableBytes); {
	case err != nil:
		return nil, err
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
			entries = append(entries, entry{positionCell(len(entries)), cell{json: value}, len(entries) + 1})
		}
	case table.Kind() == '{':
		for key, value := range members(table) {
			entries = append(entries, entry{cell{text: key}, cell{json: value}, len(entries) + 1})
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
			return nil, fmt.Errorf("line %d is blank, which would shift the numbers of those after it: remove it or fill it", len(entries)+1)
		}
		entries = append(entries, entry{positionCell(len(entries)), cell{text: line}, len(entries) + 1})
	}
	return entries, nil
}
