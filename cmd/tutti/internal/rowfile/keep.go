package rowfile

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
)

var errNoFields = errors.New("--keep needs rows with fields: JSON objects, CSV or TSV")

// checkKeep refuses a name that a line of the output could have twice.
func checkKeep(names []string, e *endpoint.Endpoint) error {
	outputs := e.Plan.Outputs()
	for i, name := range names {
		switch {
		case e.Refusals.KeptFields != nil:
			return fmt.Errorf("--keep: %w", e.Refusals.KeptFields)
		case slices.Contains(names[:i], name):
			return fmt.Errorf("--keep: %q is named twice", name)
		case name == "error" || name == "_rows" || slices.ContainsFunc(outputs, func(out dag.Port) bool { return out.Name == name }):
			return fmt.Errorf("--keep: the output has a field %q of its own", name)
		}
	}
	return nil
}

// appendField adds a member of an object, with a comma after it.
func appendField(fields []byte, name string, value []byte) []byte {
	fields = tensorjson.AppendString(fields, name)
	fields = append(fields, ':')
	fields = append(fields, value...)
	return append(fields, ',')
}

// keepFields takes the kept fields of a line of JSON, as they are spelled, so that a long number keeps its digits.
func (r *reader) keepFields(line []byte) error {
	if len(r.Keep) == 0 {
		return nil
	}
	if jsontext.Value(line).Kind() == '"' {
		return errNoFields
	}
	var fields map[string]jsontext.Value
	if err := json.Unmarshal(line, &fields); err != nil {
		return err
	}
	for _, name := range r.Keep {
		value := fields[name]
		if value == nil {
			return fmt.Errorf("there is no field %q to keep", name)
		}
		if err := value.Compact(); err != nil { // an indented value would break the output's line
			return err
		}
		r.kept = appendField(r.kept, name, value)
	}
	return nil
}

// keepCells takes the kept cells of a table's record, as strings.
func (r *reader) keepCells(t *table, cells []string) error {
	for i, column := range t.kept {
		if column >= len(cells) {
			return fmt.Errorf("there is no cell %q to keep", r.Keep[i])
		}
		if err := rowjson.CheckText("the text", []byte(cells[column])); err != nil {
			return fmt.Errorf("column %q: %w", r.Keep[i], err)
		}
		r.kept = appendField(r.kept, r.Keep[i], tensorjson.AppendString(nil, cells[column]))
	}
	return nil
}

// findKeptColumns finds the column of each kept name.
func (r *reader) findKeptColumns(t *table) error {
	for _, name := range r.Keep {
		column, err := t.column(name)
		if err != nil {
			return err
		}
		if column < 0 {
			return fmt.Errorf("the header has no column %q to keep", name)
		}
		t.kept = append(t.kept, column)
	}
	return nil
}
