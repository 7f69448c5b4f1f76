package compat

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

// prediction is a request in TensorFlow Serving's format.
type prediction struct {
	plan   *dag.Plan
	layout endpoint.Layout
	// whole is the layout again if columns go to the plan uncut, and otherwise nil.
	whole endpoint.WholeLayout
	rows  []dag.Row
	// instances counts those of a request in the row format. It is 0 for one in columns.
	instances int
}

func readPrediction(body []byte, e *endpoint.Endpoint, maxRows int) (*prediction, error) {
	var header struct {
		Signature string `json:"signature_name"`
	}
	if err := decode(replaceWords(body, maskWord), &header); err != nil {
		return nil, err
	}
	if header.Signature != "" && header.Signature != signatureName {
		return nil, invalidf("%s", suggest.Unknown("signature", header.Signature, []string{signatureName}))
	}
	var instances, inputs jsontext.Value
	for name, value := range members(body) {
		switch name {
		case "instances":
			instances = value
		case "inputs":
			inputs = value
		}
	}
	p := &prediction{plan: e.Plan, layout: e.Layout}
	p.whole, _ = e.Layout.(endpoint.WholeLayout)
	switch {
	case (instances == nil) == (inputs == nil):
		return nil, invalidf(`expected either "instances", a list of rows, or "inputs", a tensor for each input`)
	case instances != nil:
		return p, p.readInstances(instances, maxRows)
	default:
		return p, p.readColumns(inputs, maxRows)
	}
}

// fields returns the value of each input. Anything but an object of names stands for the only input.
func (p *prediction) fields(value jsontext.Value) ([]jsontext.Value, error) {
	ports := p.plan.Inputs()
	fields := make([]jsontext.Value, len(ports))
	inputs := make([]string, len(ports))
	required := []int(nil)
	for i, port := range ports {
		inputs[i] = port.Name
		if !port.Optional || len(ports) == 1 {
			required = append(required, i)
		}
	}
	if value.Kind() != '{' || isBase64(value) && !slices.Contains(inputs, "b64") {
		if len(required) != 1 {
			return nil, invalidf("expected an object that names the inputs %q, but got %s", inputs, tensorjson.Describe(value))
		}
		fields[required[0]] = value
		return fields, nil
	}
	for name, field := range members(value) {
		port := slices.Index(inputs, name)
		if port < 0 {
			return nil, invalidf("%s", suggest.Unknown("input", name, inputs))
		}
		fields[port] = field
	}
	return fields, nil
}

func (p *prediction) readInstances(list jsontext.Value, maxRows int) error {
	instances, err := items("instances", list, maxRows)
	if err != nil {
		return err
	}
	ports := p.plan.Inputs()
	p.instances, p.rows = len(instances), dag.NewRows(len(instances), len(ports))
	for row, instance := range instances {
		fields, err := p.fields(instance)
		if err != nil {
			return invalidf("row %d: %w", row, err)
		}
		for port, field := range fields {
			p.rows[row].Values[port], err = parse(field, p.layout.ItemType(ports[port].Type))
			if err != nil {
				return invalidf("row %d: input %q: %w", row, ports[port].Name, err)
			}
		}
	}
	p.rows, err = p.layout.Pack(p.rows)
	return err
}

func (p *prediction) readColumns(value jsontext.Value, maxRows int) error {
	fields, err := p.fields(value)
	if err != nil {
		return err
	}
	ports := p.plan.Inputs()
	columns := make([][]jsontext.Value, len(ports))
	count := 1
	counted := ""
	for port, field := range fields {
		if field.Kind() != '[' || p.whole != nil {
			continue
		}
		columns[port], err = items("input "+ports[port].Name, field, maxRows)
		if err != nil {
			return err
		}
		if counted != "" && len(columns[port]) != count {
			return invalidf("input %q has %d rows, and %q has %d", ports[port].Name, len(columns[port]), counted, count)
		}
		count = len(columns[port])
		counted = ports[port].Name
	}
	p.rows = dag.NewRows(count, len(ports))
	for port, in := range ports {
		var value tensor.Tensor
		for i, row := range p.rows {
			switch {
			case columns[port] != nil:
				value, err = parse(columns[port][i], in.Type)
			case i == 0: // one value beside many is repeated
				value, err = parse(fields[port], in.Type)
			}
			row.Values[port] = value
			if err != nil {
				return invalidf("row %d: input %q: %w", i, in.Name, err)
			}
		}
	}
	return nil
}

// appendReply writes the outputs in the format of the request. A lone one goes without its name.
func (p *prediction) appendReply(dst []byte, rows []dag.Row) (_ []byte, err error) {
	outputs := slices.DeleteFunc(slices.Clone(p.plan.Outputs()), func(port dag.Port) bool { return port.Hidden }) // those come last
	object := func(each func(port int)) {
		if len(outputs) == 1 {
			each(0)
			return
		}
		dst = append(dst, '{')
		for port, output := range outputs {
			dst = append(tensorjson.AppendString(comma(dst, port), output.Name), ':')
			each(port)
		}
		dst = append(dst, '}')
	}
	list := func(each func(row dag.Row)) {
		dst = append(dst, '[')
		for i, row := range rows {
			dst = comma(dst, i)
			each(row)
		}
		dst = append(dst, ']')
	}
	cell := func(row dag.Row, port int) { dst = appendTensor(dst, row.Values[port], outputs[port].Name) }

	if p.instances == 0 && p.whole != nil {
		dst = append(dst, `{"outputs":`...)
		object(func(port int) { cell(rows[0], port) })
		return append(dst, '}'), nil
	}
	rows, err = p.layout.Unpack(rows, cmp.Or(p.instances, len(rows)))
	if err != nil {
		return nil, invalidf(`%w: send "inputs" instead`, err)
	}
	if p.instances == 0 {
		dst = append(dst, `{"outputs":`...)
		object(func(port int) { list(func(row dag.Row) { cell(row, port) }) })
	} else {
		dst = append(dst, `{"predictions":`...)
		list(func(row dag.Row) { object(func(port int) { cell(row, port) }) })
	}
	return append(dst, '}'), nil
}
