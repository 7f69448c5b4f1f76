package rowjson

import (
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// CheckText refuses bytes that are not UTF-8. what names them in the error, as in "the JSON".
func CheckText(what string, text []byte) error {
	if utf8.Valid(text) {
		return nil
	}
	at := 0
	for {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size == 1 {
			return invalidf("%s is not valid UTF-8 (at byte %d): use the encoding UTF-8", what, at)
		}
		at += size
	}
}

// TextInput returns the input that a plain text fills: the only required one, or the only one.
func TextInput(plan *dag.Plan) (int, error) {
	port := 0
	var names []string
	for i, in := range plan.Inputs() {
		if isRequired(plan, i) {
			port = i
			names = append(names, in.Name)
		}
	}
	if len(names) != 1 {
		return 0, invalidf("plain text needs an ensemble with one required input, and %q has %d %q: use JSON",
			plan.Name(), len(names), names)
	}
	if in := plan.Inputs()[port]; !in.Type.DType.IsText() || in.Type.Rank() > 0 {
		return 0, invalidf("input %q is %s, and plain text is a string: use JSON", in.Name, in.Type)
	}
	return port, nil
}

// TextRow returns the row that a plain text stands for.
func TextRow(plan *dag.Plan, text []byte) (dag.Row, error) {
	port, err := TextInput(plan)
	if err != nil {
		return dag.Row{}, err
	}
	dtype := plan.Inputs()[port].Type.DType
	if dtype != tensor.Bytes {
		if err := CheckText("the text", text); err != nil {
			return dag.Row{}, err
		}
	}
	row := dag.Row{Values: make([]tensor.Tensor, len(plan.Inputs()))}
	row.Values[port] = tensor.Scalar(string(text)).As(dtype)
	return row, nil
}
