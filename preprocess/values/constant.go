// Package values has the kinds of step that bring values in from the config, from tables and from JSON.
//
// Each kind has a file. lookup.go answers rows from the entries that table.go and columns.go read.
package values

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/preprocess/internal/declared"
	"github.com/tutti-gateway/tutti/tensor"
)

// ConstantKind is the step kind constant.
var ConstantKind = dag.Kind{
	Name: "constant",
	Doc:  "Gives the same `output` for every row. It has no inputs.",
	New:  func() dag.Config { return &constant{} },
}

type constant struct {
	Value json.RawMessage `key:"value,required" doc:"A string, number or boolean, or a list of them."`
	Type  string          `key:"type" doc:"Its type, such as int32[3] or json. Left out, whole numbers are int64 and others fp32."`
}

func (c *constant) Check(context.Context, *dag.Site) (dag.Signature, error) {
	value, err := c.parse()
	if err != nil {
		return dag.Signature{}, err
	}
	return dag.Signature{
		Outputs: []dag.Port{{Name: "output", Type: value.Type()}},
		Open: dag.PerRow(func(_ *dag.Request, _ dag.Row, out *dag.Row) error {
			out.Values[0] = value
			return nil
		}).Open,
	}, nil
}

// parse returns the value, with the declared type or else with the type that the value shows.
func (c *constant) parse() (tensor.Tensor, error) {
	if c.Type != "" {
		want, err := declared.Type(c.Type)
		if err != nil {
			return tensor.Tensor{}, dag.KeyErrorf("type", "%w", err)
		}
		value, err := parseValue(tensorjson.ParseLiteral, c.Value, want)
		if err != nil {
			return tensor.Tensor{}, dag.KeyErrorf("value", "%w", err)
		}
		return value, nil
	}
	var value tensor.Tensor
	want, err := tensorjson.Guess([]byte(c.Value))
	if err == nil {
		value, err = parseValue(tensorjson.ParseLiteral, c.Value, want)
	}
	if err != nil {
		return tensor.Tensor{}, dag.KeyErrorf("value", "%w (the key type can say what it is)", err)
	}
	return value, nil
}

// parseValue reads a value that must not be null.
func parseValue(parse func(jsontext.Value, tensor.Type) (tensor.Tensor, error), raw []byte, want tensor.Type) (tensor.Tensor, error) {
	value, err := parse(raw, want)
	if err == nil && value.Absent() {
		err = fmt.Errorf("expected %s, but got null", want)
	}
	return value, err
}
