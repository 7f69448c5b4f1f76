package rowjson

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// maxDepth bounds how deep JSON may nest. It leaves room for the rows around a tensor of the highest rank.
const maxDepth = 2 * tensor.MaxRank

// Decode reads a JSON request for a plan: an object, a list of records or a list of texts.
// The query shares no memory with body.
func Decode(body []byte, plan *dag.Plan, maxRows int) (*Query, error) {
	if err := CheckText("the JSON", body); err != nil {
		return nil, err
	}
	if jsontext.Value(body).Kind() == '[' {
		return decodeList(body, plan, maxRows)
	}
	return decodeObject(body, plan, maxRows, nil)
}

// DecodeRecord reads one value of a data file: a text, or an object. Unlike a request, the object may spell its inputs
// in other ways, and may have other fields. The function ignore is asked about each of those.
func DecodeRecord(body jsontext.Value, plan *dag.Plan, maxRows int, ignore Ignore) (*Query, error) {
	if err := CheckText("the JSON", body); err != nil {
		return nil, err
	}
	if body.Kind() == '"' && body.IsValid() {
		return decodeTexts(body, plan, maxRows)
	}
	return decodeObject(body, plan, maxRows, ignore)
}

// pooledDecoder is a JSON decoder with its source, so that a request allocates neither.
type pooledDecoder struct {
	jsontext.Decoder
	source bytes.Buffer // from a Buffer, a decoder returns parts of the body and copies nothing
}

var decoders = sync.Pool{New: func() any { return new(pooledDecoder) }}

func getDecoder(body []byte) *pooledDecoder {
	d, _ := decoders.Get().(*pooledDecoder)
	d.source = *bytes.NewBuffer(body)
	d.Reset(&d.source)
	return d
}

func putDecoder(d *pooledDecoder) {
	d.source = bytes.Buffer{} // so that the pool does not keep the body alive
	d.Reset(&d.source)
	decoders.Put(d)
}

// decodeObject reads an object with a field for each input. If ignore is nil, a field that is neither an input nor an
// option is refused.
func decodeObject(body []byte, plan *dag.Plan, maxRows int, ignore Ignore) (*Query, error) {
	d := getDecoder(body)
	defer putDecoder(d)

	q := &Query{plan: plan}
	fields, err := q.readFields(&d.Decoder, body, ignore)
	if err != nil {
		return nil, err
	}
	return q, q.readRows(fields, maxRows)
}

// readFields reads the options of an object, and returns the JSON of each input, or nil for one that is left out.
func (q *Query) readFields(d *jsontext.Decoder, body []byte, ignore Ignore) ([]jsontext.Value, error) {
	inputs := q.plan.Inputs()
	opening, err := d.ReadToken()
	if err != nil {
		return nil, syntaxError(err)
	}
	if opening.Kind() != '{' {
		return nil, invalidf("expected a JSON object such as {%q: ...}, but got %s", inputs[0].Name, tensorjson.Describe(body))
	}

	fields := make([]jsontext.Value, len(inputs))
	var others otherFields
	for d.PeekKind() != '}' {
		token, err := d.ReadToken()
		if err != nil {
			return nil, syntaxError(err)
		}
		name := token.String()
		value, err := readValueIn(d, body)
		if err != nil {
			return nil, err
		}

		if port := portNamed(inputs, name); port >= 0 {
			fields[port] = value
		} else if ignore != nil && !slices.Contains(optionNames, name) {
			others.add(name, value)
		} else if err := q.readOption(name, value); err != nil {
			return nil, err
		}
	}
	if err := readEnd(d, body); err != nil {
		return nil, err
	}

	if others.names == nil {
		return fields, nil
	}
	return fields, others.resolve(inputs, fields, ignore)
}

// readValueIn returns the next value as a part of body. The decoder's own slice is valid only until its next read.
func readValueIn(d *jsontext.Decoder, body []byte) (jsontext.Value, error) {
	value, err := d.ReadValue()
	if err != nil {
		return nil, syntaxError(err)
	}
	end := int(d.InputOffset())
	return body[end-len(value) : end], nil
}

// readEnd reads an object's closing brace, and refuses anything but spaces after it.
func readEnd(d *jsontext.Decoder, body []byte) error {
	if _, err := d.ReadToken(); err != nil {
		return syntaxError(err)
	}
	if len(bytes.Trim(body[d.InputOffset():], " \t\r\n")) > 0 {
		return invalidf("the JSON is not valid: there is more after its end, at byte %d", d.InputOffset())
	}
	return nil
}

func syntaxError(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if ok && strings.Count(string(syntax.JSONPointer), "/") > maxDepth {
		return invalidf("the JSON nests deeper than the limit of %d", maxDepth)
	}
	return invalidf("%w", tensorjson.SyntaxError(err))
}

// readRows fills the query's rows from the JSON of each input. A field is either a list with a value for each row, or
// one value for all rows.
func (q *Query) readRows(fields []jsontext.Value, maxRows int) error {
	inputs := q.plan.Inputs()
	rowCount := 1
	countedInput := ""
	isList := make([]bool, len(fields))
	for port, field := range fields {
		in := &inputs[port]
		listed, err := countListedRows(field, in, maxRows)
		if err != nil {
			return err
		}
		if listed == 0 {
			continue
		}
		if q.Many && listed != rowCount {
			return invalidf("input %q has %d rows, and %q has %d", in.Name, listed, countedInput, rowCount)
		}
		q.Many = true
		isList[port] = true
		rowCount = listed
		countedInput = in.Name
	}

	q.Rows = dag.NewRows(rowCount, len(inputs))
	for port, field := range fields {
		var err error
		if isList[port] {
			err = q.readEachRow(port, field)
		} else if field != nil {
			err = q.readForAllRows(port, field)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// countListedRows returns the length of a field that is a list of rows, which nests one level deeper than its input's
// type. It returns 0 for a field that is one value, or is left out.
func countListedRows(field jsontext.Value, in *dag.Port, maxRows int) (int, error) {
	depth := tensorjson.Depth(field)
	switch {
	case field == nil && !in.Optional:
		return 0, invalidf("field %q is missing: expected %s", in.Name, in.Type)
	case depth > maxDepth:
		return 0, invalidf("input %q nests deeper than the limit of %d", in.Name, maxDepth)
	case depth > in.Type.Rank()+1:
		return 0, invalidf("input %q: expected %s or a list of those, but got lists that nest %d deep", in.Name, in.Type, depth)
	case depth <= in.Type.Rank() && !isListOfEmptyRows(field, in.Type):
		return 0, nil
	}

	count := 0
	for range tensorjson.Items(field) {
		count++
	}
	if count == 0 {
		return 0, invalidf("input %q is an empty list, so there are no rows", in.Name)
	}
	if count > maxRows {
		return 0, dag.Errorf(dag.TooLarge, "input %q has %d rows, and the limit is %d", in.Name, count, maxRows)
	}
	return count, nil
}

// isListOfEmptyRows reports whether a field is a list of rows that are all empty or null, and so do not show their depth.
func isListOfEmptyRows(field jsontext.Value, want tensor.Type) bool {
	if field.Kind() != '[' || string(field) == "[]" {
		return false
	}
	if hasElements := len(bytes.Trim(field, "[],nul \t\r\n")) > 0; hasElements {
		return false
	}
	_, notOneValue := tensorjson.Parse(field, want)
	return notOneValue != nil
}

// readEachRow gives each row its item of a list.
func (q *Query) readEachRow(port int, list jsontext.Value) error {
	in := &q.plan.Inputs()[port]
	row := 0
	for item := range tensorjson.Items(list) {
		value, err := tensorjson.Parse(item, in.Type)
		if err != nil {
			return invalidf("row %d: input %q: %w", row, in.Name, err)
		}
		q.Rows[row].Values[port] = value
		row++
	}
	return nil
}

// readForAllRows gives every row the same value.
func (q *Query) readForAllRows(port int, field jsontext.Value) error {
	in := &q.plan.Inputs()[port]
	value, err := tensorjson.Parse(field, in.Type)
	if err != nil {
		return invalidf("input %q: %w", in.Name, err)
	}
	for _, row := range q.Rows {
		row.Values[port] = value
	}
	return nil
}
