package steps

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
	"github.com/tutti-gateway/tutti/tensor"
)

// configure returns the config of one of tutti's own kinds, as if a file had these keys. A value is a scalar or a
// []string. One that is nil or an empty string is left out.
func configure(kinds []dag.Kind, name string, keys map[string]any) (_ dag.Config, err error) {
	kind, err := dag.KindNamed(kinds, name)
	if err != nil {
		return nil, fmt.Errorf("it runs on the kind %s, which this program leaves out", name)
	}
	mapping := &document.Node{Kind: document.Mapping}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if value := keys[key]; value != nil && value != "" {
			mapping.Items = append(mapping.Items, document.Literal(key, value))
		}
	}
	reader := document.Reader{Report: func(_ int, message string) { err = errors.Join(err, errors.New(message)) }}
	config := kind.New()
	reader.Decode(mapping, "", config)
	return config, err
}

// adapter runs one of tutti's own kinds on a record's keys. The kind is checked at the step's own site and runs
// under its label, so spans, batches, watched files and reloading are as in a tutti file.
type adapter struct {
	config dag.Config
	// inputs are what the kind is wired to, with the types of whole arrays. Left out, they are the kind's own.
	inputs []dag.Port
	// outputs names those that are wanted, in order. Left out, all are.
	outputs []string
	// byRows cuts the arrays along their first axis, so that the rows of several records can share a call.
	byRows bool
	// feed gives a tensor for each of the kind's inputs. Left out, it is feedByName.
	feed func(ctx context.Context, in record.Record, inputs []dag.Port) ([]tensor.Tensor, error)
	// give makes the result from a tensor for each wanted output. Left out, it is giveByName.
	give func(values []tensor.Tensor, outputs []dag.Port) (record.Record, error)
}

// check returns the signature of the step.
func (a adapter) check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	site.Wired = portNames(a.inputs)
	signature, err := a.config.Check(ctx, site)
	if err != nil {
		return dag.Signature{}, atStepKey(err)
	}
	fitted, err := a.fit(signature)
	if err != nil {
		return dag.Signature{}, err
	}
	return dag.Signature{
		Inputs: ports(), Outputs: ports(), Traits: dag.Traits{Impure: signature.Traits.Impure, SplitsTraffic: signature.Traits.SplitsTraffic}, Caching: dag.Caching{Salt: signature.Caching.Salt, Recheck: signature.Caching.Recheck},

		Open: func(ctx context.Context) (_ dag.Step, err error) {
			step := fitted
			step.inner, err = signature.Open(ctx)
			return &step, err
		},
	}, nil
}

// fit binds the kind to the types that it will be given, and finds the wanted outputs.
func (a adapter) fit(signature dag.Signature) (_ adapted, err error) {
	s := adapted{adapter: a, takes: slices.Clone(signature.Inputs), wanted: make([]bool, len(signature.Outputs))}
	given := slices.Clone(signature.Inputs)
	for i, port := range given {
		if at := slices.Index(portNames(a.inputs), port.Name); at >= 0 {
			s.takes[i] = a.inputs[at]
			given[i] = a.inputs[at]
		} else if a.inputs != nil {
			given[i].Type = tensor.AnyShape(tensor.Any)
		}
		if a.byRows && given[i].Type.Known() {
			given[i].Type.Shape = given[i].Type.Shape[1:]
		}
	}
	outputs := signature.Outputs
	if signature.Bind != nil {
		outputs, err = signature.Bind(given)
		if err != nil {
			return s, err
		}
	}
	names := portNames(outputs)
	if len(a.outputs) == 0 {
		a.outputs = names
	}
	for _, name := range a.outputs {
		if at := slices.Index(names, name); at < 0 {
			err = errors.Join(err, dag.KeyErrorf("outputNames", "%s", suggest.Unknown("output", name, names)))
		} else {
			s.picks = append(s.picks, at)
			s.gives = append(s.gives, outputs[at])
			s.wanted[at] = true
		}
	}
	if s.feed == nil {
		s.feed = feedByName
	}
	if s.give == nil {
		s.give = giveByName
	}
	return s, err
}

func portNames(ports []dag.Port) (names []string) {
	for _, port := range ports {
		names = append(names, port.Name)
	}
	return names
}

// stepKeys has what a step calls some keys of the kinds.
var stepKeys = map[string]string{"model": "modelUri", "output_names": "outputNames"}

// atStepKey reports a fault of a kind's key at the step's own.
func atStepKey(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var errs []error
		for _, err := range joined.Unwrap() {
			errs = append(errs, atStepKey(err))
		}
		return errors.Join(errs...)
	}
	if key, message, _ := strings.Cut(err.Error(), ": "); stepKeys[key] != "" {
		return dag.KeyErrorf(stepKeys[key], "%w", dag.Errorf(dag.CodeOf(err), "%s", message))
	}
	return err
}

// feedByName reads each input from the key of its name. One that is optional may be missing.
func feedByName(_ context.Context, in record.Record, inputs []dag.Port) (_ []tensor.Tensor, err error) {
	values := make([]tensor.Tensor, len(inputs))
	for i, port := range inputs {
		if port.Optional && in.Value(port.Name) == nil {
			continue
		}
		values[i], err = array(in, port.Name, port.Type)
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

// array returns a key's array, which must be of a type. A nested list of numbers takes that type's elements, or
// else fp32, and a list of strings is an array of them.
func array(in record.Record, key string, want tensor.Type) (value tensor.Tensor, err error) {
	switch list, _ := in.Value(key).(record.List); {
	case !list.Numbers().Absent() && want.Known() && !want.DType.IsText():
		value, err = fromNumbers(list.Numbers(), want.DType)
		err = under(key, err)
	case list.Of() == record.StringType && want.DType.IsText():
		var texts []string
		texts, _, err = record.GetList[string](in, key)
		value = tensor.Vector(texts)
	default:
		value, _, err = record.Get[tensor.Tensor](in, key)
	}
	if err == nil && !want.Holds(value) {
		err = invalidf("key %q: expected an array of %s, but got %s", key, want, value)
	}
	return value, err
}

func fromNumbers(numbers tensor.Tensor, dtype tensor.DType) (tensor.Tensor, error) {
	value, err := numbers.Cast(dtype)
	if err != nil {
		return value, invalidf("%w", err)
	}
	if !dtype.IsFloat() && !slices.Equal(value.Float64s(), numbers.Float64s()) {
		return value, invalidf("expected values of %s, but got others", dtype)
	}
	return value, nil
}

// giveByName returns a record of the outputs alone.
func giveByName(values []tensor.Tensor, outputs []dag.Port) (record.Record, error) {
	var fields []record.Field
	for i, value := range values {
		switch {
		case value.Absent():
		case value.DType() == tensor.JSON && value.Rank() == 1: // a ZipMap's maps, which Konduit gives as one text
			fields = append(fields, record.Field{Key: outputs[i].Name, Value: string(tensorjson.Append(nil, value))})
		case value.DType() == tensor.JSON && value.Len() == 1:
			fields = append(fields, record.Field{Key: outputs[i].Name, Value: tensor.Values[string](value)[0]})
		default:
			fields = append(fields, record.Field{Key: outputs[i].Name, Value: value})
		}
	}
	return record.New(fields...), nil
}
