package rowjson

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// maxFormFields bounds the fields of a form whose inputs are lists, which the limit on rows does not bound.
const maxFormFields = 1 << 16

// Form builds a query from the fields of a form. A field that comes several times has a value for each row or, if its
// input is a list of files, for each item of that list.
type Form struct {
	query       Query
	maxRows     int
	columns     [][]tensor.Tensor // the values so far, by input
	seenOptions []string
}

// NewForm returns a form with no fields.
func NewForm(plan *dag.Plan, maxRows int) *Form {
	return &Form{query: Query{plan: plan}, maxRows: maxRows, columns: make([][]tensor.Tensor, len(plan.Inputs()))}
}

// takesFiles reports whether an input is one file or a list of them.
func takesFiles(t tensor.Type) bool { return t.DType == tensor.Bytes && t.Rank() <= 1 }

func isFileList(t tensor.Type) bool { return t.DType == tensor.Bytes && t.Rank() == 1 }

// Binary reports whether a field's value is bytes, and not text.
func (f *Form) Binary(name string) bool {
	inputs := f.query.plan.Inputs()
	port := portNamed(inputs, name)
	return port >= 0 && takesFiles(inputs[port].Type)
}

// Add takes the next field, and keeps no part of value. The value is JSON, unless its input is a string or files.
func (f *Form) Add(name string, value []byte) error {
	inputs := f.query.plan.Inputs()
	port := portNamed(inputs, name)
	if port < 0 {
		return f.addOption(name, value)
	}

	want := inputs[port].Type
	count := len(f.columns[port])
	if count == f.maxRows && !isFileList(want) {
		return dag.Errorf(dag.TooLarge, "input %q has more than the limit of %d rows", name, f.maxRows)
	}
	if count == maxFormFields {
		return dag.Errorf(dag.TooLarge, "input %q has more than the limit of %d fields", name, maxFormFields)
	}

	parsed, err := parseField(value, want)
	if err != nil {
		return invalidf("input %q: %w", name, err)
	}
	f.columns[port] = append(f.columns[port], parsed)
	return nil
}

func (f *Form) addOption(name string, value jsontext.Value) error {
	if slices.Contains(f.seenOptions, name) {
		return invalidf("the field %s is given twice", name)
	}
	f.seenOptions = append(f.seenOptions, name)
	// What is no JSON becomes a value that no option takes. An object is checked as it is decoded.
	if len(value) <= maxOptionSize && value.Kind() != '{' && !value.IsValid() {
		value = jsontext.Value(`""`)
	}
	return f.query.readOption(name, value)
}

func parseField(value jsontext.Value, want tensor.Type) (tensor.Tensor, error) {
	if takesFiles(want) {
		return tensor.Scalar(string(value)).As(tensor.Bytes), nil
	}
	if err := CheckText("the text", value); err != nil {
		return tensor.Tensor{}, err
	}
	switch {
	case want.DType == tensor.String && want.Rank() == 0:
		return tensor.Scalar(string(value)), nil
	case !value.IsValid() || tensorjson.Depth(value) > maxDepth:
		return tensor.Tensor{}, invalidf("expected %s, written as JSON", want)
	default:
		return tensorjson.Parse(value, want)
	}
}

// Query returns the query that the fields make. An input with one value has it repeated for each row.
func (f *Form) Query() (*Query, error) {
	inputs := f.query.plan.Inputs()
	rowCount := 1
	countedInput := ""
	for port, column := range f.columns {
		switch in := inputs[port]; {
		case len(column) == 0 && !in.Optional:
			return nil, invalidf("field %q is missing: expected %s", in.Name, in.Type)
		case len(column) > 0 && isFileList(in.Type):
			list, _ := tensor.Stack(column...) // scalars always stack
			f.columns[port] = []tensor.Tensor{list}
		case len(column) > 1 && rowCount > 1 && len(column) != rowCount:
			return nil, invalidf("input %q has %d rows, and %q has %d", in.Name, len(column), countedInput, rowCount)
		case len(column) > 1:
			rowCount = len(column)
			countedInput = in.Name
		}
	}

	f.query.Many = rowCount > 1
	f.query.Rows = dag.NewRows(rowCount, len(inputs))
	for i, row := range f.query.Rows {
		for port, column := range f.columns {
			if len(column) > 0 {
				row.Values[port] = column[i%len(column)]
			}
		}
	}
	return &f.query, nil
}
