package tfexample

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// DecodeKind is the step kind tf_example_decode.
var DecodeKind = dag.Kind{
	Name: "tf_example_decode",
	Doc: "Reads a serialized `tf.train.Example` or `SequenceExample`. It takes `examples` (bytes), and gives one " +
		"output for each declared feature, under the feature's name. Other features are ignored. " +
		"A feature list may have 1,048,576 steps.",
	New: func() dag.Config { return &decodeConfig{} },
}

const maxSteps = 1 << 20

var (
	errMalformed    = errors.New("the bytes are not a serialized Example: they are cut short or are something else")
	errTooManySteps = fmt.Errorf("it has more steps than the limit of %d", maxSteps)
)

type decodeConfig struct {
	Features dag.Map[json.RawMessage] `key:"features" doc:"Each feature's name and type: bytes, string (bytes that must be UTF-8), int64 or float. A bare type is exactly one value, int64[-1] is any number, and float[2,3] is six. A missing feature fails the row, unless it is declared as {type: int64, optional: true} or {type: int64, default: 0}."`
	Lists    dag.Map[json.RawMessage] `key:"feature_lists" doc:"The feature lists, declared as features are. The type is that of one time step, and the output has an axis of steps before it."`
}

func (c *decodeConfig) Check(context.Context, *dag.Site) (dag.Signature, error) {
	features, err := parseFeatures(c.Features, c.Lists)
	d := &decoder{features: features, ports: map[string]int{}}
	signature := dag.Signature{
		Inputs: []dag.Port{{Name: "examples", Type: tensor.TypeOf(tensor.Bytes)}},
		Open:   dag.PerRow(d.run).Open,
	}
	for port, f := range features {
		d.ports[f.name] = port
		signature.Outputs = append(signature.Outputs, dag.Port{Name: f.name, Type: f.whole()})
	}
	return signature, err
}

type decoder struct {
	features []feature
	ports    map[string]int
}

func (d *decoder) run(_ *dag.Request, in dag.Row, out *dag.Row) error {
	entries, err := d.entries([]byte(tensor.Values[string](in.Values[0])[0]))
	if err != nil {
		return dag.Errorf(dag.Invalid, "%w", err)
	}
	for port, f := range d.features {
		value, err := f.read(entries[port])
		if err != nil {
			return dag.Errorf(dag.Invalid, "feature %q: %w", f.name, err)
		}
		if value.Absent() {
			value = f.fallback
			if !f.optional {
				return dag.Errorf(dag.Invalid, "feature %q is missing: declare it optional, or give it a default", f.name)
			}
		}
		out.Values[port] = value
	}
	return nil
}

// entries finds each feature's entry, or nil. Of two with the same key the last counts, as in TensorFlow.
func (d *decoder) entries(example []byte) ([][]byte, error) {
	entries := make([][]byte, len(d.features))
	for _, field := range []protowire.Number{featuresField, featureListsField} {
		if field == featureListsField && !d.features[len(d.features)-1].sequence {
			break
		}
		err := each(example, field, func(features []byte) error {
			return each(features, itemField, func(entry []byte) error {
				var key []byte
				err := each(entry, keyField, func(last []byte) error { key = last; return nil })
				if port, ok := d.ports[string(key)]; ok && d.features[port].sequence == (field == featureListsField) {
					entries[port] = entry
				}
				return err
			})
		})
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// read returns the tensor in an entry. It is absent if there is no entry, or a Feature with no list at all.
func (f *feature) read(entry []byte) (tensor.Tensor, error) {
	var body []byte // the parts of a message that is given several times are one message when joined
	if err := each(entry, valueField, func(part []byte) error { body = append(body, part...); return nil }); err != nil || entry == nil {
		return tensor.Tensor{}, err
	}
	var v values
	if !f.sequence {
		if found, err := v.addFeature(body, f.list); err != nil || !found {
			return tensor.Tensor{}, err
		}
		return v.tensor(f.each, nil, v.count())
	}
	steps := 0
	width := 0
	err := each(body, itemField, func(step []byte) error {
		_, err := v.addFeature(step, f.list)
		steps++
		switch {
		case err != nil:
			return err
		case steps > maxSteps:
			return errTooManySteps
		case steps == 1:
			width = v.count()
		case v.count() != steps*width:
			return fmt.Errorf("step %d has %d values, and step 0 has %d", steps-1, v.count()-(steps-1)*width, width)
		}
		return nil
	})
	if err != nil {
		return tensor.Tensor{}, err
	}
	if steps == 0 {
		shape := f.whole().Shape
		for axis, size := range shape {
			shape[axis] = max(size, 0)
		}
		return tensor.Zeros(f.each.DType, shape...), nil
	}
	return v.tensor(f.each, []int{steps}, width)
}

// values collects the elements of one feature, in the slice of its type.
type values struct {
	texts  []string
	floats []float32
	ints   []int64
}

func (v *values) count() int { return len(v.texts) + len(v.floats) + len(v.ints) }

// tensor shapes the values, of which each Feature had width.
func (v *values) tensor(each tensor.Type, outer []int, width int) (tensor.Tensor, error) {
	flat := tensor.Vector(v.floats)
	switch {
	case each.DType == tensor.String && slices.ContainsFunc(v.texts, func(text string) bool { return !utf8.ValidString(text) }):
		return tensor.Tensor{}, errors.New("it is not UTF-8: declare it as bytes")
	case each.DType.IsText():
		flat = tensor.Vector(v.texts).As(each.DType)
	case each.DType == tensor.Int64:
		flat = tensor.Vector(v.ints)
	}
	shaped, err := flat.Reshape(append(outer, each.Shape...)...)
	if err != nil {
		return shaped, fmt.Errorf("expected %s, but got %d values", each, width)
	}
	return shaped, nil
}

// addFeature adds the elements of a Feature, and reports whether it has a list.
func (v *values) addFeature(message []byte, want protowire.Number) (found bool, err error) {
	err = fields(message, func(number protowire.Number, wire protowire.Type, list []byte) error {
		switch name, isList := listNames[number]; {
		case !isList:
			return nil
		case wire != protowire.BytesType:
			return errMalformed
		case number != want:
			return fmt.Errorf("expected %s, but it holds %s", listNames[want], name)
		}
		found = true
		return fields(list, func(number protowire.Number, wire protowire.Type, data []byte) error {
			if number != itemField {
				return nil
			}
			return v.add(want, wire, data)
		})
	})
	return found, err
}

// add takes one record of a list. A number by itself is spelt as a packed run of one is.
func (v *values) add(list protowire.Number, wire protowire.Type, data []byte) error {
	switch packed := wire == protowire.BytesType; {
	case list == bytesList && packed:
		v.texts = append(v.texts, string(data))
	case list == floatList && (packed || wire == protowire.Fixed32Type) && len(data)%4 == 0:
		for word := range slices.Chunk(data, 4) {
			bits, _ := protowire.ConsumeFixed32(word)
			v.floats = append(v.floats, math.Float32frombits(bits))
		}
	case list == int64List && (packed || wire == protowire.VarintType):
		for len(data) > 0 {
			number, size := protowire.ConsumeVarint(data)
			if size < 0 {
				return errMalformed
			}
			v.ints = append(v.ints, int64(number))
			data = data[size:]
		}
	default:
		return errMalformed
	}
	return nil
}

// each visits the content of every field with the given number, which must be a message or a string.
func each(message []byte, want protowire.Number, visit func([]byte) error) error {
	return fields(message, func(number protowire.Number, wire protowire.Type, data []byte) error {
		switch {
		case number != want:
			return nil
		case wire != protowire.BytesType:
			return errMalformed
		default:
			return visit(data)
		}
	})
}

// fields visits each field of a message with its bytes, less any length before them.
func fields(message []byte, visit func(protowire.Number, protowire.Type, []byte) error) error {
	for len(message) > 0 {
		number, wire, size := protowire.ConsumeTag(message)
		if size < 0 || wire == protowire.StartGroupType { // no message here has groups, which could nest without end
			return errMalformed
		}
		message = message[size:]
		size = protowire.ConsumeFieldValue(number, wire, message)
		if size < 0 {
			return errMalformed
		}
		data := message[:size]
		if wire == protowire.BytesType {
			data, _ = protowire.ConsumeBytes(data)
		}
		if err := visit(number, wire, data); err != nil {
			return err
		}
		message = message[size:]
	}
	return nil
}
