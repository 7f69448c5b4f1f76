// Package rowjson is the JSON form of requests and replies that /predict and tutti run share.
package rowjson

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	// maxDepth leaves room for the rows around a tensor of the highest rank.
	maxDepth = 2 * tensor.MaxRank
	// maxOptionsSize bounds _parameters and _outputs, which take many times their size once decoded.
	maxOptionsSize = 64 << 10
)

// Query is a decoded request.
type Query struct {
	dag.Request
	// Many says that the rows came as a list, so the reply has lists too.
	Many bool
	// Reply, if not nil, takes the place of AppendReply, for a plan whose JSON has a form of its own.
	Reply func(dst []byte, rows []dag.Row) []byte
	// byRecord says that the rows came as a list of records, so the reply is one too.
	byRecord bool
	// reply holds the outputs to write, in order. It is nil for all that are not hidden.
	reply []int
	plan  *dag.Plan
}

func (q *Query) want(names []string) (err error) {
	q.Outputs, err = q.plan.Want(names)
	if err != nil {
		return err
	}
	for _, name := range names {
		q.reply = append(q.reply, slices.IndexFunc(q.plan.Outputs(), func(port dag.Port) bool { return port.Name == name }))
	}
	return nil
}

func invalidf(format string, args ...any) error { return dag.Errorf(dag.Invalid, format, args...) }

type decoder struct {
	jsontext.Decoder
	source bytes.Buffer
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// Decode reads a JSON request for a plan: an object, a list of records or a list of texts. The result shares no memory with body.
func Decode(body []byte, plan *dag.Plan, maxRows int) (*Query, error) {
	switch err := CheckText("the JSON", body); {
	case err != nil:
		return nil, err
	case jsontext.Value(body).Kind() == '[':
		return decodeList(body, plan, maxRows)
	default:
		return decodeObject(body, plan, maxRows, nil)
	}
}

// DecodeRecord reads one value of a data file: a text, or an object that may have other fields and spell its inputs in other ways.
func DecodeRecord(body jsontext.Value, plan *dag.Plan, maxRows int, ignore Ignore) (*Query, error) {
	switch err := CheckText("the JSON", body); {
	case err != nil:
		return nil, err
	case body.Kind() == '"' && body.IsValid():
		return decodeTexts(body, plan, maxRows)
	default:
		return decodeObject(body, plan, maxRows, ignore)
	}
}

// decodeObject refuses every field that is no input or option if ignore is nil.
func decodeObject(body []byte, plan *dag.Plan, maxRows int, ignore Ignore) (*Query, error) {
	d, _ := decoders.Get().(*decoder)
	d.source = *bytes.NewBuffer(body) // from a Buffer, the decoder returns parts of body and copies nothing
	d.Reset(&d.source)
	defer func() {
		d.source = bytes.Buffer{}
		d.Reset(&d.source)
		decoders.Put(d)
	}()
	q := &Query{plan: plan}
	fields, err := q.readFields(&d.Decoder, body, ignore)
	if err != nil {
		return nil, err
	}
	return q, q.readRows(fields, maxRows)
}

// readFields returns the JSON value of each input.
func (q *Query) readFields(d *jsontext.Decoder, body []byte, ignore Ignore) ([]jsontext.Value, error) {
	inputs := q.plan.Inputs()
	if token, err := d.ReadToken(); err != nil {
		return nil, syntaxError(err)
	} else if token.Kind() != '{' {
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
		value, err := d.ReadValue()
		if err != nil {
			return nil, syntaxError(err)
		}
		end := int(d.InputOffset())
		value = body[end-len(value) : end]
		if port := slices.IndexFunc(inputs, func(in dag.Port) bool { return in.Name == name }); port >= 0 {
			fields[port] = value
		} else if ignore != nil && !slices.Contains(options, name) {
			others.names = append(others.names, name)
			others.values = append(others.values, value)
		} else if err := q.readOption(name, value); err != nil {
			return nil, err
		}
	}
	if _, err := d.ReadToken(); err != nil {
		return nil, syntaxError(err)
	}
	if len(bytes.Trim(body[d.InputOffset():], " \t\r\n")) > 0 {
		return nil, invalidf("the JSON is not valid: there is more after its end, at byte %d", d.InputOffset())
	}
	if others.names == nil {
		return fields, nil
	}
	return fields, others.resolve(inputs, fields, ignore)
}

func syntaxError(err error) error {
	if fault, ok := errors.AsType[*jsontext.SyntacticError](err); ok && strings.Count(string(fault.JSONPointer), "/") > maxDepth {
		return invalidf("the JSON nests deeper than the limit of %d", maxDepth)
	}
	return invalidf("%w", tensorjson.SyntaxError(err))
}

func (q *Query) readOption(name string, value jsontext.Value) error {
	switch {
	case !slices.Contains(options, name):
		return invalidf("%s", suggest.Unknown("field", name, append(InputNames(q.plan), options...)))
	case len(value) > maxOptionsSize:
		return dag.Errorf(dag.TooLarge, "%s has %d bytes, and the limit is %d", name, len(value), maxOptionsSize)
	case value.Kind() == 'n':
		return nil
	case name == "_parameters":
		return q.readParameters(value)
	}
	var names []string
	if json.Unmarshal(value, &names) != nil || len(names) == 0 {
		return invalidf("_outputs: expected a list of one or more names")
	}
	return q.want(names)
}

func (q *Query) readParameters(value jsontext.Value) error {
	if value.Kind() != '{' {
		return invalidf("_parameters: expected an object, but got %s", tensorjson.Describe(value))
	}
	given, err := tensorjson.ParseParameter(value)
	if err != nil {
		return invalidf("_parameters: %w", err)
	}
	q.Parameters, _ = given.(map[string]any)
	return nil
}

// readRows fills the rows. A field that nests one level deeper than its type has a value for each row, and any
// other has one value for all.
func (q *Query) readRows(fields []jsontext.Value, maxRows int) error {
	inputs := q.plan.Inputs()
	count := 1
	counted := ""
	lists := make([]bool, len(fields))
	for port, field := range fields {
		in := &inputs[port]
		depth := tensorjson.Depth(field)
		switch {
		case field == nil && !in.Optional:
			return invalidf("field %q is missing: expected %s", in.Name, in.Type)
		case depth > maxDepth:
			return invalidf("input %q nests deeper than the limit of %d", in.Name, maxDepth)
		case depth > in.Type.Rank()+1:
			return invalidf("input %q: expected %s or a list of those, but got lists that nest %d deep", in.Name, in.Type, depth)
		case depth <= in.Type.Rank() && !emptyRows(field, in.Type):
			continue
		}
		rows := 0
		for range tensorjson.Items(field) {
			rows++
		}
		switch {
		case rows == 0:
			return invalidf("input %q is an empty list, so there are no rows", in.Name)
		case rows > maxRows:
			return dag.Errorf(dag.TooLarge, "input %q has %d rows, and the limit is %d", in.Name, rows, maxRows)
		case q.Many && rows != count:
			return invalidf("input %q has %d rows, and %q has %d", in.Name, rows, counted, count)
		}
		q.Many = true
		lists[port] = true
		count = rows
		counted = in.Name
	}
	q.Rows = dag.NewRows(count, len(inputs))
	for port, field := range fields {
		if err := q.readColumn(port, field, lists[port]); err != nil {
			return err
		}
	}
	return nil
}

// emptyRows reports whether a field is a list of rows that are all empty or null, and so do not show their depth.
func emptyRows(field jsontext.Value, want tensor.Type) bool {
	if field.Kind() != '[' || len(bytes.Trim(field, "[],nul \t\r\n")) > 0 || string(field) == "[]" {
		return false
	}
	_, err := tensorjson.Parse(field, want)
	return err != nil
}

func (q *Query) readColumn(port int, field jsontext.Value, isList bool) (err error) {
	in := &q.plan.Inputs()[port]
	if isList {
		row := 0
		for item := range tensorjson.Items(field) {
			q.Rows[row].Values[port], err = tensorjson.Parse(item, in.Type)
			if err != nil {
				return invalidf("row %d: input %q: %w", row, in.Name, err)
			}
			row++
		}
	} else if field != nil {
		value, err := tensorjson.Parse(field, in.Type)
		if err != nil {
			return invalidf("input %q: %w", in.Name, err)
		}
		for _, row := range q.Rows {
			row.Values[port] = value
		}
	}
	return nil
}
