package rowjson

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// maxFormFields bounds the fields of a form whose inputs are lists, which the limit on rows does not.
const maxFormFields = 1 << 16

// Form makes a query of a form's fields. A field that comes several times has a value for each row, or for each item if
// its input is a list of bytes.
type Form struct {
	query   Query
	maxRows int
	columns [][]tensor.Tensor // by input
	options []string
}

// NewForm returns one with no fields.
func NewForm(plan *dag.Plan, maxRows int) *Form {
	return &Form{query: Query{plan: plan}, maxRows: maxRows, columns: make([][]tensor.Tensor, len(plan.Inputs()))}
}

func takesFiles(t tensor.Type) bool { return t.DType == tensor.Bytes && t.Rank() <= 1 }

func (f *Form) port(name string) int {
	return slices.IndexFunc(f.query.plan.Inputs(), func(in dag.Port) bool { return in.Name == name })
}

// Binary reports whether a field's value is bytes, and not text.
func (f *Form) Binary(name string) bool {
	port := f.port(name)
	return port >= 0 && takesFiles(f.query.plan.Inputs()[port].Type)
}

// Add takes the next field, and keeps no part of value. That is JSON unless the input is a string or bytes.
func (f *Form) Add(name string, value []byte) error {
	port := f.port(name)
	if port < 0 {
		return f.addOption(name, value)
	}
	want := f.query.plan.Inputs()[port].Type
	count := len(f.columns[port])
	if isList := takesFiles(want) && want.Rank() == 1; !isList && count == f.maxRows {
		return dag.Errorf(dag.TooLarge, "input %q has more than the limit of %d rows", name, f.maxRows)
	} else if count == maxFormFields {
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
	if slices.Contains(f.options, name) {
		return invalidf("the field %s is given twice", name)
	}
	f.options = append(f.options, name)
	if len(value) <= maxOptionsSize && value.Kind() != '{' && !value.IsValid() {
		value = jsontext.Value(`""`) // which no option takes; an object is checked as it is decoded
	}
	return f.query.readOption(name, value)
}

func parseField(value jsontext.Value, want tensor.Type) (tensor.Tensor, error) {
	if takesFiles(want) {
		return tensor.Scalar(string(value)).As(tensor.Bytes), nil
	}
	switch err := CheckText("the text", value); {
	case err != nil:
		return tensor.Tensor{}, err
	case want.DType == tensor.String && want.Rank() == 0:
		return tensor.Scalar(string(value)), nil
	case !value.IsValid() || tensorjson.Depth(value) > maxDepth:
		return tensor.Tensor{}, invalidf("expected %s, written as JSON", want)
	default:
		return tensorjson.Parse(value, want)
	}
}

// Query returns what the fields ask. One value beside many is repeated.
func (f *Form) Query() (*Query, error) {
	inputs := f.query.plan.Inputs()
	count := 1
	counted := ""
	for port, column := range f.columns {
		switch in := inputs[port]; {
		case len(column) == 0 && !in.Optional:
			return nil, invalidf("field %q is missing: expected %s", in.Name, in.Type)
		case len(column) > 0 && takesFiles(in.Type) && in.Type.Rank() == 1:
			list, _ := tensor.Stack(column...) // all are scalars
			f.columns[port] = []tensor.Tensor{list}
		case len(column) > 1 && count > 1 && len(column) != count:
			return nil, invalidf("input %q has %d rows, and %q has %d", in.Name, len(column), counted, count)
		case len(column) > 1:
			count = len(column)
			counted = in.Name
		}
	}
	f.query.Many = count > 1
	f.query.Rows = dag.NewRows(count, len(inputs))
	for i, row := range f.query.Rows {
		for port, column := range f.columns {
			if len(column) > 0 {
				row.Values[port] = column[i%len(column)]
			}
		}
	}
	return &f.query, nil
}
