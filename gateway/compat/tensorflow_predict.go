package compat

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

// predictRequest is a decoded request of TensorFlow Serving, which has two formats. The row format is a list under
// "instances", and is answered under "predictions". The column format has a tensor for each input under "inputs", and
// is answered under "outputs".
//
// Columns are split and joined as JSON, and not as tensors, since their rows may differ in length.
type predictRequest struct {
	plan   *dag.Plan
	layout endpoint.Layout
	// whole is the layout again if columns go to the plan unsplit, and otherwise nil.
	whole endpoint.WholeLayout
	rows  []dag.Row
	// instanceCount is the length of "instances", or 0 in the column format.
	instanceCount int
}

func decodePredictRequest(body []byte, e *endpoint.Endpoint, maxRows int) (*predictRequest, error) {
	// This also checks that the whole body is valid, which all that follows relies on.
	var header struct {
		Signature string `json:"signature_name"`
	}
	if err := decodeObject(replaceBareWords(body, appendMask), &header); err != nil {
		return nil, err
	}
	if header.Signature != "" && header.Signature != signatureName {
		return nil, invalidf("%s", suggest.Unknown("signature", header.Signature, []string{signatureName}))
	}

	var instances, inputs jsontext.Value
	for name, value := range objectMembers(body) {
		switch name {
		case "instances":
			instances = value
		case "inputs":
			inputs = value
		}
	}
	if (instances == nil) == (inputs == nil) {
		return nil, invalidf(`expected either "instances", a list of rows, or "inputs", a tensor for each input`)
	}

	r := &predictRequest{plan: e.Plan, layout: e.Layout}
	r.whole, _ = e.Layout.(endpoint.WholeLayout)
	if instances != nil {
		return r, r.decodeInstances(instances, maxRows)
	}
	return r, r.decodeColumns(inputs, maxRows)
}

// fieldsByPort returns the JSON of each input, or nil for one that is left out. A value that is no object of names
// stands for the only required input.
func (r *predictRequest) fieldsByPort(value jsontext.Value) ([]jsontext.Value, error) {
	ports := r.plan.Inputs()
	names := rowjson.InputNames(r.plan)
	fields := make([]jsontext.Value, len(ports))

	isBytes := value.Kind() == '{' && isBase64Object(value) && !slices.Contains(names, "b64")
	if value.Kind() != '{' || isBytes {
		required := rowjson.RequiredInputs(r.plan)
		if len(required) != 1 {
			return nil, invalidf("expected an object that names the inputs %q, but got %s", names, tensorjson.Describe(value))
		}
		fields[required[0]] = value
		return fields, nil
	}

	for name, field := range objectMembers(value) {
		port := slices.Index(names, name)
		if port < 0 {
			return nil, invalidf("%s", suggest.Unknown("input", name, names))
		}
		fields[port] = field
	}
	return fields, nil
}

func (r *predictRequest) decodeInstances(list jsontext.Value, maxRows int) error {
	instances, err := splitRows("instances", list, maxRows)
	if err != nil {
		return err
	}

	ports := r.plan.Inputs()
	items := dag.NewRows(len(instances), len(ports))
	for i, instance := range instances {
		fields, err := r.fieldsByPort(instance)
		if err != nil {
			return invalidf("row %d: %w", i, err)
		}
		for port, field := range fields {
			items[i].Values[port], err = parseValue(field, r.layout.ItemType(ports[port].Type))
			if err != nil {
				return invalidf("row %d: input %q: %w", i, ports[port].Name, err)
			}
		}
	}
	r.instanceCount = len(instances)
	r.rows, err = r.layout.Pack(items)
	return err
}

func (r *predictRequest) decodeColumns(value jsontext.Value, maxRows int) error {
	fields, err := r.fieldsByPort(value)
	if err != nil {
		return err
	}
	columns, rowCount, err := r.splitColumns(fields, maxRows)
	if err != nil {
		return err
	}

	ports := r.plan.Inputs()
	r.rows = dag.NewRows(rowCount, len(ports))
	for port, in := range ports {
		var parsed tensor.Tensor
		for i, row := range r.rows {
			if columns[port] != nil {
				parsed, err = parseValue(columns[port][i], in.Type)
			} else if i == 0 { // a lone value is parsed once, and repeated for each row
				parsed, err = parseValue(fields[port], in.Type)
			}
			if err != nil {
				return invalidf("row %d: input %q: %w", i, in.Name, err)
			}
			row.Values[port] = parsed
		}
	}
	return nil
}

// splitColumns returns the JSON of each row of each field. A field that is not to be split has a nil column.
func (r *predictRequest) splitColumns(fields []jsontext.Value, maxRows int) (columns [][]jsontext.Value, rowCount int, err error) {
	columns = make([][]jsontext.Value, len(fields))
	rowCount = 1
	countedInput := ""
	for port, field := range fields {
		if field.Kind() != '[' || r.whole != nil {
			continue
		}
		name := r.plan.Inputs()[port].Name
		columns[port], err = splitRows("input "+name, field, maxRows)
		if err != nil {
			return nil, 0, err
		}
		if countedInput != "" && len(columns[port]) != rowCount {
			return nil, 0, invalidf("input %q has %d rows, and %q has %d", name, len(columns[port]), countedInput, rowCount)
		}
		rowCount = len(columns[port])
		countedInput = name
	}
	return columns, rowCount, nil
}

// appendReply writes the plan's answer in the format of the request.
func (r *predictRequest) appendReply(dst []byte, rows []dag.Row) ([]byte, error) {
	// Hidden outputs come last, so the others keep their indexes.
	outputs := slices.DeleteFunc(slices.Clone(r.plan.Outputs()), func(port dag.Port) bool { return port.Hidden })
	appendRow := func(dst []byte, row dag.Row) []byte {
		return appendByOutput(dst, outputs, func(dst []byte, port int) []byte {
			return appendValue(dst, row.Values[port], outputs[port].Name)
		})
	}

	inColumns := r.instanceCount == 0
	if inColumns && r.whole != nil { // the one row has whole columns
		dst = appendRow(append(dst, `{"outputs":`...), rows[0])
		return append(dst, '}'), nil
	}

	items, err := r.layout.Unpack(rows, cmp.Or(r.instanceCount, len(rows)))
	if err != nil {
		return nil, invalidf(`%w: send "inputs" instead`, err)
	}
	appendColumn := func(dst []byte, port int) []byte {
		return appendByRow(dst, items, func(dst []byte, row dag.Row) []byte {
			return appendValue(dst, row.Values[port], outputs[port].Name)
		})
	}
	if inColumns {
		dst = appendByOutput(append(dst, `{"outputs":`...), outputs, appendColumn)
	} else {
		dst = appendByRow(append(dst, `{"predictions":`...), items, appendRow)
	}
	return append(dst, '}'), nil
}

// appendByOutput writes an object with a field for each output. A lone output goes bare, without its name.
func appendByOutput(dst []byte, outputs []dag.Port, appendField func(dst []byte, port int) []byte) []byte {
	if len(outputs) == 1 {
		return appendField(dst, 0)
	}
	dst = append(dst, '{')
	for port, output := range outputs {
		dst = tensorjson.AppendString(appendSeparator(dst, port), output.Name)
		dst = appendField(append(dst, ':'), port)
	}
	return append(dst, '}')
}

// appendByRow writes a list with an item for each row.
func appendByRow(dst []byte, rows []dag.Row, appendItem func(dst []byte, row dag.Row) []byte) []byte {
	dst = append(dst, '[')
	for i, row := range rows {
		dst = appendItem(appendSeparator(dst, i), row)
	}
	return append(dst, ']')
}
