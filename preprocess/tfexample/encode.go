package tfexample

import (
	"context"
	"encoding/json"
	"errors"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/preprocess/internal/declared"
	"github.com/tutti-gateway/tutti/tensor"
)

// Kind is the step kind tf_example.
var Kind = dag.Kind{
	Name: "tf_example",
	Doc: "Writes a row as a serialized `tf.train.Example`, or as a `SequenceExample` if it has `feature_lists`. " +
		"It takes one input for each feature, under the feature's name, and gives `examples` (bytes). " +
		"Keys are sorted, so equal rows give equal bytes.",
	New: func() dag.Config { return &encodeConfig{} },
}

type encodeConfig struct {
	Features dag.Map[json.RawMessage] `key:"features" doc:"Each feature's name and type: bytes, int64 or float. A bare type takes a tensor of any shape and flattens it, and one such as float[3] takes only that shape. {type: int64, optional: true} leaves the feature out of a row that has no value, and {type: int64, default: 0} fills it in."`
	Lists    dag.Map[json.RawMessage] `key:"feature_lists" doc:"The feature lists, declared as features are. The type is that of one time step, and the input has an axis of steps before it. features is then the context."`
}

func (c *encodeConfig) Check(context.Context, *dag.Site) (dag.Signature, error) {
	features, err := parseFeatures(c.Features, c.Lists)
	if err != nil {
		return dag.Signature{}, err
	}
	outputs := []dag.Port{{Name: "examples", Type: tensor.TypeOf(tensor.Bytes)}}
	signature := dag.Signature{Outputs: outputs, Open: dag.PerRow(encoder(features).run).Open}
	for _, f := range features {
		takes := tensor.TypeOf(f.accepts, f.whole().Shape...)
		if f.each.Rank() == 0 {
			takes = tensor.AnyShape(f.accepts)
		}
		signature.Inputs = append(signature.Inputs, dag.Port{Name: f.name, Type: takes, Optional: f.optional})
	}
	signature.Bind = func(inputs []dag.Port) ([]dag.Port, error) {
		var faults []error
		for i, f := range features {
			if given := inputs[i].Type; f.sequence && !given.AnyRank && given.Rank() == 0 {
				faults = append(faults, dag.KeyErrorf(f.key(), "%s: expected a list with an item for each step, but it is %s", f.name, given))
			}
			faults = append(faults, declared.Wired(f.key(), inputs[i:i+1]))
		}
		return outputs, errors.Join(faults...)
	}
	return signature, nil
}

type encoder []feature

func (e encoder) run(_ *dag.Request, in dag.Row, out *dag.Row) error {
	var features, lists, message []byte
	for i, f := range e {
		value := in.Values[i]
		if value.Absent() {
			value = f.fallback
			if value.Absent() {
				continue
			}
		}
		entry, err := f.entry(value)
		if err != nil {
			return dag.Errorf(dag.Invalid, "feature %q: %w", f.name, err)
		}
		if f.sequence {
			lists = appendField(lists, itemField, entry)
		} else {
			features = appendField(features, itemField, entry)
		}
	}
	if !e[0].sequence {
		message = appendField(message, featuresField, features)
	}
	if e[len(e)-1].sequence {
		message = appendField(message, featureListsField, lists)
	}
	out.Values[0] = tensor.Scalar(string(message)).As(tensor.Bytes)
	return nil
}

// entry returns the feature's entry in its map.
func (f *feature) entry(value tensor.Tensor) (_ []byte, err error) {
	if f.list != bytesList {
		value, err = value.Cast(f.each.DType)
		if err != nil {
			return nil, err
		}
	}
	var body []byte
	switch {
	case !f.sequence:
		body = f.message(value)
	case value.Rank() == 0:
		return nil, errors.New("expected a list with an item for each step, but got a single value")
	case value.Dim(0) > maxSteps:
		return nil, errTooManySteps
	default:
		for step := range value.Dim(0) {
			body = appendField(body, itemField, f.message(value.Index(step)))
		}
	}
	return appendField(appendField(nil, keyField, []byte(f.name)), valueField, body), nil
}

// message returns a Feature. Numbers are packed, as TensorFlow's fast parser likes them.
func (f *feature) message(value tensor.Tensor) []byte {
	var list, packed []byte
	switch f.list {
	case bytesList:
		for _, text := range tensor.Values[string](value) {
			list = protowire.AppendString(protowire.AppendTag(list, itemField, protowire.BytesType), text)
		}
	case floatList:
		for _, number := range value.Float32s() {
			packed = protowire.AppendFixed32(packed, math.Float32bits(number))
		}
	default:
		for _, number := range value.Int64s() {
			packed = protowire.AppendVarint(packed, uint64(number))
		}
	}
	if len(packed) > 0 {
		list = appendField(nil, itemField, packed)
	}
	return appendField(nil, f.list, list)
}

func appendField(dst []byte, number protowire.Number, body []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), body)
}
