package values

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/tensorjson"
	"github.com/tutti-gateway/tutti/internal/textfile"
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
	json jsontext.Value
	text string
}

func positionCell(position int) cell { return cell{json: strconv.AppendInt(nil, int64(position), 10)} }

func (c cell) String() string {
	if c.json != nil {
		return fmt.Sprintf("%.40s", string(c.json))
	}
	return fmt.Sprintf("%.40q", c.text)
}

func (c cell) tensor(want tensor.Type) (tensor.Tensor, error) {
	switch {
	case c.json != nil:
		return parseValue(tensorjson.Parse, c.json, want)
	case want.Rank() == 0 && (want.DType == tensor.String || want.DType == tensor.Bytes):
		return tensor.Scalar(c.text).As(want.DType), nil
	case want.DType == tensor.Bool:
		c.text = strings.ToLower(c.text) // spreadsheets write TRUE
	}
	if !jsontext.Value(c.text).IsValid() {
		return tensor.Tensor{}, fmt.Errorf("expected %s, written as in JSON, but got %s", want, c)
	}
	return parseValue(tensorjson.Parse, []byte(c.text), want)
}

func (c cell) integer() (int64, error) {
	value, err := c.tensor(tensor.TypeOf(tensor.Int64))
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

func (l *lookup) place(e entry) string {
	if l.format() == ".json" {
		return strings.TrimSpace(fmt.Sprintf("%s entry %d", l.File, e.number))
	}
	return fmt.Sprintf("%s line %d", l.File, e.number)
}

// load fills in the entries.
func (l *lookup) load(ctx context.Context, site *dag.Site) (err error) {
	switch columns := l.format() == ".csv" || l.format() == ".tsv"; {
	case (l.Table == nil) == (l.File == ""):
		return dag.KeyErrorf("table", "give either table or file")
	case !columns && (l.Key != "" || l.Value != nil || !l.Header || l.Delimiter != ""):
		return dag.KeyErrorf("file", "key, value, header and delimiter are only for a .csv or .tsv file")
	case columns && len(l.Value) == 0:
		return dag.KeyErrorf("value", "name the column of the values, and with key that of the keys")
	case l.Reverse && len(l.Value) > 1:
		return dag.KeyErrorf("reverse", "several columns cannot be a key")
	case utf8.RuneCountInString(l.Delimiter) > 1:
		return dag.KeyErrorf("delimiter", "expected one character, but got %q", l.Delimiter)
	case l.Table != nil:
		l.source = "table"
		l.entries, err = jsonEntries(l.Table)
	default:
		l.source = "file"
		if l.entries, err = l.read(ctx, site); err != nil {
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
	parse := map[string]func(string) ([]entry, error){
		".json": func(text string) ([]entry, error) { return jsonEntries([]byte(text)) },
		".csv":  l.columnEntries, ".tsv": l.columnEntries, ".txt": lineEntries,
	}[l.format()]
	if parse == nil {
		return nil, errors.New("expected a name that ends in .json, .csv, .tsv or .txt")
	}
	local, err := site.Path(ctx, l.File)
	if err != nil {
		return nil, err
	}
	data, err := textfile.Read(local, maxTableBytes)
	if err != nil {
		return nil, err
	}
	if !utf8.Valid(data) || slices.Contains(data, 0) {
		return nil, errors.New("this is not UTF-8 text: save the file with the encoding UTF-8")
	}
	return parse(string(data))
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
	for line := range strings.Lines(strings.TrimRight(text, " \t\n")) {
		if line = strings.Trim(line, " \t\n"); line == "" {
			return nil, fmt.Errorf("line %d is blank, which would shift the numbers of those after it: remove it or fill it", len(entries)+1)
		}
		entries = append(entries, entry{positionCell(len(entries)), cell{text: line}, len(entries) + 1})
	}
	return entries, nil
}

// separate returns the separator of a table, and its text without a line that states that.
func (l *lookup) separate(text string) (separator rune, _ string) {
	first, _, _ := strings.Cut(strings.TrimLeft(text, "\n"), "\n")
	stated, ok := textfile.StatedSeparator(first)
	switch {
	case ok:
		text = strings.Replace(text, first, "", 1)
	case l.format() == ".tsv":
		stated = "\t"
	case l.Header:
		separator, _ = textfile.SplitHeader(first, textfile.Separators)
		stated = string(separator)
	default:
		stated = ","
	}
	separator, _ = utf8.DecodeRuneInString(cmp.Or(l.Delimiter, stated))
	return separator, text
}

func (l *lookup) columnEntries(text string) (entries []entry, err error) {
	separator, text := l.separate(text)
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = separator
	reader.FieldsPerRecord, reader.TrimLeadingSpace = -1, reader.Comma != '\t' && reader.Comma != ' '
	var columns []int // those of the value, and then that of the key
	for width := 0; ; {
		record, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return nil, err
		}
		for i := range record {
			record[i] = strings.TrimSpace(record[i])
		}
		switch line, _ := reader.FieldPos(0); {
		case strings.Join(record, "") == "":
		case columns == nil:
			if columns, err = l.columns(record); err != nil {
				return nil, fmt.Errorf("line %d: %w", line, err)
			}
			if width = len(record); !l.Header {
				entries = append(entries, l.entryOf(record, columns, 0, line))
			}
		case len(record) != width:
			return nil, fmt.Errorf("line %d has %d cells, and the first row has %d", line, len(record), width)
		default:
			entries = append(entries, l.entryOf(record, columns, len(entries), line))
		}
	}
}

// columns finds the columns that the config names, given the first row.
func (l *lookup) columns(first []string) (columns []int, err error) {
	names := slices.Clone(first)
	for i := range names {
		if !l.Header {
			names[i] = strconv.Itoa(i + 1)
		}
	}
	wanted := slices.Clone(l.Value)
	if l.Key != "" {
		wanted = append(wanted, l.Key)
	}
	for _, name := range wanted {
		column := textfile.IndexName(names, name)
		switch {
		case column < 0 && len(names) == 1:
			return nil, fmt.Errorf("there is no column %q in this row of one cell, %.60q: remove any title above the table, or set delimiter", name, first[0])
		case column < 0:
			return nil, errors.New(suggest.Unknown("column", name, names))
		case slices.Contains(names[column+1:], names[column]):
			return nil, fmt.Errorf("two columns are named %q", name)
		}
		columns = append(columns, column)
	}
	return columns, nil
}

func (l *lookup) entryOf(record []string, columns []int, position, line int) entry {
	e := entry{positionCell(position), cell{text: record[columns[0]]}, line}
	if l.Key != "" {
		e.key = cell{text: record[columns[len(l.Value)]]}
	}
	if len(l.Value) > 1 {
		list := []byte{'['}
		for _, column := range columns[:len(l.Value)] {
			if text := record[column]; strings.HasPrefix(l.Type, "string") || !jsontext.Value(text).IsValid() {
				list = append(tensorjson.AppendString(list, text), ',')
			} else {
				list = append(append(list, text...), ',')
			}
		}
		e.value = cell{json: append(list[:len(list)-1], ']')}
	}
	return e
}
