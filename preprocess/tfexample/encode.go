package tfexample

import (
	"context"
	"encoding/json"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/preprocess/internal/declared"
	"github.com/tutti-gateway/tutti/preprocess/tfexample/internal/examplepb"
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
		takes := tensor.TypeOf(f.accepts, f.portType().Shape...)
		if f.stepType.Rank() == 0 {
			takes = tensor.AnyShape(f.accepts)
		}
		signature.Inputs = append(signature.Inputs, dag.Port{Name: f.name, Type: takes, Optional: f.optional})
	}

	signature.Bind = func(inputs []dag.Port) ([]dag.Port, error) {
		var faults []error
		for i, f := range features {
			if given := inputs[i].Type; f.sequence && !given.AnyRank && given.Rank() == 0 {
				fault := dag.KeyErrorf(f.configKey(), "%s: expected a list with an item for each step, but it is %s", f.name, given)
				faults = append(faults, fault)
			}
			faults = append(faults, declared.Wired(f.configKey(), inputs[i:i+1]))
		}
		return outputs, errors.Join(faults...)
	}
	return signature, nil
}

// encoder is the features, in the order of the step's inputs.
type encoder []feature

func (e encoder) run(_ *dag.Request, in dag.Row, out *dag.Row) error {
	// An Example is the same on the wire as a SequenceExample with no lists.
	var example examplepb.SequenceExample
	if !e[0].sequence {
		example.Features = &examplepb.Table{Entries: make([]*examplepb.Entry, 0, len(e))}
	}
	if hasLists(e) {
		example.FeatureLists = new(examplepb.Table)
	}

	for i := range e {
		f := &e[i]
		value := in.Values[i]
		if value.Absent() {
			value = f.fallback
		}
		if value.Absent() {
			continue
		}
		encoded, err := f.encode(value)
		if err != nil {
			return dag.Errorf(dag.Invalid, "feature %q: %w", f.name, err)
		}
		table := example.GetFeatures()
		if f.sequence {
			table = example.GetFeatureLists()
		}
		table.Entries = append(table.Entries, &examplepb.Entry{Key: &f.name, Value: [][]byte{encoded}})
	}

	encoded, err := proto.Marshal(&example)
	out.Values[0] = tensor.Scalar(string(encoded)).As(tensor.Bytes)
	return err
}

// encode returns the value of the feature's entry.
func (f *feature) encode(value tensor.Tensor) (_ []byte, err error) {
	if f.list != bytesList {
		value, err = value.Cast(f.stepType.DType)
		if err != nil {
			return nil, err
		}
	}
	if !f.sequence {
		var message examplepb.Feature
		f.setItems(&message, value)
		return proto.Marshal(&message)
	}

	if value.Rank() == 0 {
		return nil, errors.New("expected a list with an item for each step, but got a single value")
	}
	if value.Dim(0) > maxSteps {
		return nil, errTooManySteps
	}

	// Encoded messages that are joined are one message, so each step is written by itself, from the same struct.
	var encoded []byte
	step := &examplepb.Steps{Features: []*examplepb.Feature{{}}}
	for i := range value.Dim(0) {
		f.setItems(step.GetFeatures()[0], value.Index(i))
		encoded, err = proto.MarshalOptions{}.MarshalAppend(encoded, step)
		if err != nil {
			return nil, err
		}
	}
	return encoded, nil
}

// setItems gives a Feature message the value's elements.
func (f *feature) setItems(message *examplepb.Feature, value tensor.Tensor) {
	switch f.list {
	case bytesList:
		message.Texts = &examplepb.Texts{Items: tensor.Values[string](value)}
	case floatList:
		message.Floats = &examplepb.Floats{Items: value.Float32s()}
	case int64List:
		message.Integers = &examplepb.Integers{Items: value.Int64s()}
	}
}
