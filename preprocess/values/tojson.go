package values

import (
	"context"
	"errors"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// ToJSONKind is the step kind to_json.
var ToJSONKind = dag.Kind{
	Name: "to_json",
	Doc: "Puts the tensors that are wired under `inputs` in one JSON object, under those names and in that order, and " +
		"gives it as `output`. A reply shows it as JSON, not as a quoted string. An absent tensor is null, and if all are " +
		"absent, so is the output.",
	New: func() dag.Config { return &toJSON{} },
}

type toJSON struct {
	Records bool `key:"records" doc:"Takes lists of one length, and gives a list with an object for each position."`

	names []string
}

func (j *toJSON) Check(_ context.Context, site *dag.Site) (dag.Signature, error) {
	j.names = site.Wired
	if len(j.names) == 0 {
		return dag.Signature{}, dag.KeyErrorf("inputs", "name the object's members, as in {label: intent.label}")
	}
	outputs := []dag.Port{{Name: "output", Type: tensor.TypeOf(tensor.JSON)}}
	signature := dag.Signature{Outputs: outputs, Open: dag.PerRow(j.run).Open}
	for _, name := range j.names {
		signature.Inputs = append(signature.Inputs, dag.Port{Name: name, Type: tensor.AnyShape(tensor.Any), Optional: true})
	}
	signature.Bind = func(inputs []dag.Port) ([]dag.Port, error) {
		var faults []error
		for _, in := range inputs {
			if j.Records && !in.Type.AnyRank && in.Type.Rank() == 0 {
				faults = append(faults, dag.KeyErrorf("records", "expected lists, but %s is %s", in.Name, in.Type))
			}
		}
		return outputs, errors.Join(faults...)
	}
	return signature, nil
}

func (j *toJSON) run(_ *dag.Request, in dag.Row, out *dag.Row) (err error) {
	first := slices.IndexFunc(in.Values, func(t tensor.Tensor) bool { return !t.Absent() })
	var text []byte
	switch {
	case first < 0:
		return nil
	case j.Records:
		text, err = j.records(in.Values, first)
	default:
		text = j.appendObject(nil, in.Values)
	}
	out.Values[0] = tensor.Scalar(string(text)).As(tensor.JSON)
	return err
}

// records returns a JSON list with an object for each position of the lists. first is the first list that is not absent.
func (j *toJSON) records(lists []tensor.Tensor, first int) ([]byte, error) {
	for port, list := range lists {
		if list.Absent() {
			continue
		}
		if list.Rank() == 0 || list.Dim(0) != lists[first].Dim(0) {
			return nil, dag.Errorf(dag.Invalid, "expected lists of one length, but %s is %s and %s is %s",
				j.names[first], lists[first], j.names[port], list)
		}
	}
	text := []byte{'['}
	items := make([]tensor.Tensor, len(lists))
	for i := range lists[first].Dim(0) {
		for port, list := range lists {
			if !list.Absent() {
				items[port] = list.Index(i)
			}
		}
		if i > 0 {
			text = append(text, ',')
		}
		text = j.appendObject(text, items)
	}
	return append(text, ']'), nil
}

func (j *toJSON) appendObject(text []byte, values []tensor.Tensor) []byte {
	separator := byte('{')
	for port, value := range values {
		text = append(tensorjson.AppendString(append(text, separator), j.names[port]), ':')
		text = tensorjson.Append(text, value)
		separator = ','
	}
	return append(text, '}')
}
