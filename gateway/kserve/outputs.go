package kserve

import (
	"encoding/json"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// What a rectangle cannot say goes in parameters, since NVIDIA's Java client fails on a field that it does not know.
// A parameter is a scalar, so each of these is a string that holds a JSON list.
const (
	lengthsParameter = "lengths" // of an output that was padded: each row's own length
	absentParameter  = "absent"  // of a response: the outputs that no row has
	notesParameter   = "notes"   // of a response: what /predict gives under _rows
)

const otherWays = "send one row in each request, leave this output out, or use /predict"

// respond returns the response that holds some rows, and the outputs that none of them has.
func (x *inference) respond(rows []dag.Row) (_ *wire.Response, absent []string, _ error) {
	var outputs []wire.Tensor
	wanted := x.request.Outputs
	maxBytes := replyFactor * x.lease.Limits().BodyBytes
	left := maxBytes
	for i, port := range x.plan.Outputs() {
		asked := slices.IndexFunc(wanted, func(o wire.Output) bool { return o.Name == port.Name })
		if asked < 0 && (len(wanted) > 0 || port.Hidden) {
			continue
		}
		values := make([]tensor.Tensor, len(rows))
		for row := range rows {
			values[row] = rows[row].Values[i]
		}
		if !slices.ContainsFunc(values, func(t tensor.Tensor) bool { return !t.Absent() }) {
			absent = append(absent, port.Name)
			continue
		}
		left -= stackedSize(values, port.Padding != nil)
		if left < 0 {
			return nil, nil, dag.Errorf(dag.TooLarge, "the outputs pass the limit of %d bytes: send fewer rows, or ask for fewer outputs", maxBytes)
		}
		if x.takesWhole() {
			outputs = append(outputs, wire.Tensor{Name: port.Name, Value: values[0]})
			continue
		}
		out, err := stack(port, values)
		if err != nil {
			return nil, nil, err
		}
		if asked >= 0 && wanted[asked].Classes > 0 && out.Parameters != nil {
			return nil, nil, invalidf("output %q has rows of different lengths, so classification would rank their padding: %s", port.Name, otherWays)
		}
		outputs = append(outputs, out)
	}
	answerable := *x.request
	answerable.Version = x.version
	answerable.Outputs = slices.DeleteFunc(slices.Clone(wanted), func(o wire.Output) bool { return slices.Contains(absent, o.Name) })
	var labels map[string][]string
	if x.stored != nil {
		labels = x.stored.Labels
	}
	response, err := v2codec.Answer(&answerable, outputs, x.batches(), labels)
	return response, absent, err
}

// stackedSize is known before stacking, where one long row could make many short ones huge.
func stackedSize(values []tensor.Tensor, padded bool) int {
	total := 0
	largest := 0
	for _, value := range values {
		size := value.Size()
		total = total + size
		largest = max(largest, size)
	}
	if padded {
		return largest * len(values)
	}
	return total
}

// stack makes one tensor of an output's rows. It pads only with the port's own value, and makes up no absent row.
func stack(port dag.Port, values []tensor.Tensor) (out wire.Tensor, err error) {
	if row := slices.IndexFunc(values, tensor.Tensor.Absent); row >= 0 {
		return out, invalidf("output %q is absent in row %d but not in every row, which one tensor cannot show: %s", port.Name, row, otherWays)
	}
	for i, value := range values {
		if value.DType().IsText() { // one row may have a string where another has JSON
			values[i] = value.As(tensor.Bytes)
		}
	}
	out.Name = port.Name
	odd := slices.IndexFunc(values, func(t tensor.Tensor) bool { return !t.SameShape(values[0]) })
	switch {
	case odd >= 0 && port.Padding == nil:
		return out, invalidf("output %q has the shape %s in row 0 and %s in row %d, and no value to pad them with: %s",
			port.Name, spell(values[0].Shape()), spell(values[odd].Shape()), odd, otherWays)
	case odd >= 0:
		filler, err := tensor.Scalar(port.Padding.Value).Cast(values[0].DType())
		if err == nil {
			out.Value, err = tensor.StackPadded(filler, values...)
		}
		if err != nil {
			return out, dag.Errorf(dag.Internal, "output %q: %w", port.Name, err)
		}
		lengths := make([]int, len(values))
		for i, value := range values {
			lengths[i] = value.Dim(0)
		}
		putList(&out.Parameters, lengthsParameter, lengths)
		return out, nil
	}
	out.Value, err = tensor.Stack(values...)
	if err == nil && values[0].Rank() == 0 {
		out.Value, err = out.Value.Reshape(len(values), 1)
	}
	return out, err
}

type note struct {
	Row     int          `json:"row"`
	Step    string       `json:"step"`
	Kind    dag.NoteKind `json:"note"`
	Message string       `json:"message"`
}

func notesOf(rows []dag.Row) (notes []note) {
	for i, row := range rows {
		for _, n := range row.Notes {
			notes = append(notes, note{i, n.Step, n.Kind, n.Message})
		}
	}
	return notes
}

// putList sets a parameter, unless the list is empty.
func putList[T int | string | note](p *wire.Parameters, key string, list []T) {
	if len(list) > 0 {
		text, _ := json.Marshal(list) // these types cannot fail
		put(p, key, string(text))
	}
}

func put(p *wire.Parameters, key string, value any) {
	if *p == nil {
		*p = wire.Parameters{}
	}
	(*p)[key] = value
}
