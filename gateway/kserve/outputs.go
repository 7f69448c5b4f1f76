package kserve

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// What a tensor cannot say goes in parameters, since NVIDIA's Java client fails on a field that it does not know.
// A parameter is a scalar, so each of these is a string that holds a JSON list.
const (
	lengthsParameter = "lengths" // of an output that was padded: each row's own length
	absentParameter  = "absent"  // of a response: the outputs that no row has
	notesParameter   = "notes"   // of a response: what /predict gives under _rows
)

// unstackableHint ends the error for an output whose rows make no single tensor.
const unstackableHint = "send one row in each request, leave this output out, or use /predict"

// buildResponse returns the response that holds some rows, and the names of the outputs that none of the rows has.
func (inf *inference) buildResponse(rows []dag.Row) (_ *wire.Response, absent []string, _ error) {
	outputs, absent, err := inf.outputTensors(rows)
	if err != nil {
		return nil, nil, err
	}

	// Answer refuses a request for an output that is not there, so it gets a copy that asks for no absent one.
	request := *inf.request
	request.Version = inf.version
	request.Outputs = slices.DeleteFunc(slices.Clone(request.Outputs), func(o wire.Output) bool {
		return slices.Contains(absent, o.Name)
	})
	response, err := v2codec.Answer(&request, outputs, inf.traits.batches, inf.traits.labels)
	return response, absent, err
}

// outputTensors returns a tensor for each output that the request wants, or else lists the output as absent.
func (inf *inference) outputTensors(rows []dag.Row) (outputs []wire.Tensor, absent []string, _ error) {
	for i, port := range inf.plan.Outputs() {
		asked, wanted := inf.wantedOutput(port)
		if !wanted {
			continue
		}
		column := dag.Column(rows, i)
		if !slices.ContainsFunc(column, func(t tensor.Tensor) bool { return !t.Absent() }) {
			absent = append(absent, port.Name)
			continue
		}

		out, err := inf.outputTensor(port, column, asked)
		if err != nil {
			return nil, nil, err
		}
		outputs = append(outputs, out)
	}
	return outputs, absent, nil
}

// responseSize returns the bytes that it takes to make one tensor of each wanted output.
func (inf *inference) responseSize(rows []dag.Row) (bytes int) {
	for i, port := range inf.plan.Outputs() {
		if _, wanted := inf.wantedOutput(port); !wanted {
			continue
		}
		size := dag.StackCost(dag.Column(rows, i), port)
		if port.Type.DType.IsText() { // the texts are then laid end to end
			size *= 2
		}
		bytes += size
	}
	return bytes
}

// wantedOutput reports whether the request wants an output, and returns what it asks of that output. A request that
// names no outputs wants all that are not hidden.
func (inf *inference) wantedOutput(port dag.Port) (asked wire.Output, wanted bool) {
	for _, out := range inf.request.Outputs {
		if out.Name == port.Name {
			return out, true
		}
	}
	return wire.Output{}, len(inf.request.Outputs) == 0 && !port.Hidden
}

// outputTensor makes one tensor of an output's rows, as the endpoint's layout has them.
func (inf *inference) outputTensor(port dag.Port, column []tensor.Tensor, asked wire.Output) (wire.Tensor, error) {
	if _, whole := inf.endpoint.Layout.(endpoint.WholeLayout); whole {
		return wire.Tensor{Name: port.Name, Value: column[0]}, nil
	}
	out, padded, err := stackOutput(port, column)
	if err != nil {
		return out, err
	}
	if padded && asked.Classes > 0 {
		return out, invalidf("output %q has rows of different lengths, so classification would rank their padding: %s",
			port.Name, unstackableHint)
	}
	return out, nil
}

// stackOutput is dag.Stack with the protocol's types and errors. It pads only with the port's own value, and makes up no
// absent row.
func stackOutput(port dag.Port, column []tensor.Tensor) (out wire.Tensor, padded bool, err error) {
	if row := slices.IndexFunc(column, tensor.Tensor.Absent); row >= 0 {
		return out, false, invalidf("output %q is absent in row %d but not in every row, which one tensor cannot show: %s",
			port.Name, row, unstackableHint)
	}
	for i, value := range column {
		if value.DType().IsText() { // BYTES is the protocol's only type of text
			column[i] = value.As(tensor.Bytes)
		}
	}

	out.Name = port.Name
	out.Value, err = dag.Stack(column, port)
	if err != nil {
		return out, false, stackError(port.Name, err)
	}
	padded = dag.FirstUneven(column) >= 0
	if padded {
		setListParameter(&out.Parameters, lengthsParameter, rowLengths(column))
	} else if column[0].Rank() == 0 {
		out.Value, err = out.Value.Reshape(len(column), 1) // as wireType describes scalars
	}
	return out, padded, err
}

// stackError explains an error of dag.Stack to the caller.
func stackError(output string, err error) error {
	uneven, ok := errors.AsType[*dag.UnevenError](err)
	if !ok {
		return dag.Errorf(dag.Internal, "output %q: %w", output, err)
	}
	return invalidf("output %q has the shape %s in row 0 and %s in row %d, and no value to pad them with: %s",
		output, formatShape(uneven.First.Shape()), formatShape(uneven.Other.Shape()), uneven.Row, unstackableHint)
}

func rowLengths(column []tensor.Tensor) []int {
	lengths := make([]int, len(column))
	for i, value := range column {
		lengths[i] = value.Dim(0)
	}
	return lengths
}

// note is an item of notesParameter.
type note struct {
	Row     int          `json:"row"`
	Step    string       `json:"step"`
	Kind    dag.NoteKind `json:"note"`
	Message string       `json:"message"`
}

func notesOf(rows []dag.Row) (notes []note) {
	for i, row := range rows {
		for _, n := range row.Notes {
			notes = append(notes, note{Row: i, Step: n.Step, Kind: n.Kind, Message: n.Message})
		}
	}
	return notes
}

// setListParameter sets a parameter to a list in JSON, unless the list is empty.
func setListParameter[T int | string | note](p *wire.Parameters, key string, list []T) {
	if len(list) > 0 {
		text, _ := json.Marshal(list) // these types cannot fail
		setParameter(p, key, string(text))
	}
}

// setParameter sets a parameter, and makes the map if it is nil.
func setParameter(p *wire.Parameters, key string, value any) {
	if *p == nil {
		*p = wire.Parameters{}
	}
	(*p)[key] = value
}
