package tfexample

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/protosize"
	"github.com/tutti-gateway/tutti/preprocess/tfexample/internal/examplepb"
	"github.com/tutti-gateway/tutti/tensor"
)

// DecodeKind is the step kind tf_example_decode.
var DecodeKind = dag.Kind{
	Name: "tf_example_decode",
	Doc: "Reads a serialized `tf.train.Example` or `SequenceExample`. It takes `examples` (bytes), and gives one " +
		"output for each declared feature, under the feature's name. Other features are ignored. " +
		"A feature list may have 1,048,576 steps, and an example 65,536 features.",
	New: func() dag.Config { return &decodeConfig{} },
}

// maxFeatures bounds the features of an example, wanted or not, since parsing allocates for each.
const maxFeatures = 1 << 16

var (
	errMalformed       = errors.New("the bytes are not a serialized Example: they are cut short or are something else")
	errTooManyFeatures = fmt.Errorf("the example has more features than the limit of %d", maxFeatures)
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
		signature.Outputs = append(signature.Outputs, dag.Port{Name: f.name, Type: f.portType()})
	}
	return signature, err
}

type decoder struct {
	features []feature
	ports    map[string]int // by the feature's name
}

func (d *decoder) run(_ *dag.Request, in dag.Row, out *dag.Row) error {
	entries, err := d.findEntries([]byte(tensor.Values[string](in.Values[0])[0]))
	if err != nil {
		return dag.Errorf(dag.Invalid, "%w", err)
	}
	for port, f := range d.features {
		value, err := f.decode(entries[port])
		if err != nil {
			return dag.Errorf(dag.Invalid, "feature %q: %w", f.name, err)
		}
		if value.Absent() {
			if !f.optional {
				return dag.Errorf(dag.Invalid, "feature %q is missing: declare it optional, or give it a default", f.name)
			}
			value = f.fallback
		}
		out.Values[port] = value
	}
	return nil
}

// findEntries returns the entry for each port, or nil. Of two with the same key the last counts, as in TensorFlow.
func (d *decoder) findEntries(data []byte) ([]*examplepb.Entry, error) {
	entries := make([]*examplepb.Entry, len(d.features))
	pick := func(table *examplepb.Table, sequence bool) {
		for _, entry := range table.GetEntries() {
			if port, ok := d.ports[entry.GetKey()]; ok && d.features[port].sequence == sequence {
				entries[port] = entry
			}
		}
	}

	limit := limitRepeats(2*maxFeatures, errTooManyFeatures) // a feature has an entry and a value
	if !hasLists(d.features) {
		var example examplepb.Example
		err := unmarshal(data, &example, limit)
		pick(example.GetFeatures(), false)
		return entries, err
	}
	var example examplepb.SequenceExample
	err := unmarshal(data, &example, limit)
	pick(example.GetFeatures(), false)
	pick(example.GetFeatureLists(), true)
	return entries, err
}

// decode returns the tensor in an entry. The tensor is absent if there is no entry, or a Feature with no list at all.
func (f *feature) decode(entry *examplepb.Entry) (tensor.Tensor, error) {
	if entry == nil {
		return tensor.Tensor{}, nil
	}
	var data []byte
	if parts := entry.GetValue(); len(parts) == 1 {
		data = parts[0]
	} else {
		data = slices.Concat(parts...)
	}
	if f.sequence {
		return f.decodeSequence(data)
	}

	var items elements
	hasList, err := f.decodeStep(data, &items)
	if err != nil || !hasList {
		return tensor.Tensor{}, err
	}
	return f.toTensor(items, nil, items.count())
}

func (f *feature) decodeSequence(data []byte) (tensor.Tensor, error) {
	var sequence examplepb.Steps
	if err := unmarshal(data, &sequence, limitRepeats(maxSteps, errTooManySteps)); err != nil {
		return tensor.Tensor{}, err
	}
	steps := sequence.GetFeatures()
	if len(steps) == 0 {
		shape := f.portType().Shape
		for axis, size := range shape {
			shape[axis] = max(size, 0)
		}
		return tensor.Zeros(f.stepType.DType, shape...), nil
	}

	var items elements
	width := 0
	for i, step := range steps {
		if _, err := f.decodeStep(step, &items); err != nil {
			return tensor.Tensor{}, err
		}
		added := items.count() - i*width
		if i == 0 {
			width = added
		}
		if added != width {
			return tensor.Tensor{}, fmt.Errorf("step %d has %d values, and step 0 has %d", i, added, width)
		}
	}
	return f.toTensor(items, []int{len(steps)}, width)
}

// elements collects the items of one feature, in the slice of their type.
type elements struct {
	texts    []string
	floats   []float32
	integers []int64
}

func (e *elements) count() int { return len(e.texts) + len(e.floats) + len(e.integers) }

// decodeStep adds the items of an encoded Feature, and reports whether it has a list.
func (f *feature) decodeStep(data []byte, items *elements) (hasList bool, err error) {
	var message examplepb.Feature
	if err := unmarshal(data, &message, f.checkListKind); err != nil {
		return false, err
	}
	items.texts = extend(items.texts, message.GetTexts().GetItems())
	items.floats = extend(items.floats, message.GetFloats().GetItems())
	items.integers = extend(items.integers, message.GetIntegers().GetItems())
	return message.GetTexts() != nil || message.GetFloats() != nil || message.GetIntegers() != nil, nil
}

// extend is append, but takes over more if there is nothing before it.
func extend[T any](items, more []T) []T {
	if len(items) == 0 {
		return more
	}
	return append(items, more...)
}

// toTensor gives items the outer axes and then the shape of one step. Each step had width items.
func (f *feature) toTensor(items elements, outer []int, width int) (tensor.Tensor, error) {
	var flat tensor.Tensor
	switch f.list {
	case floatList:
		flat = tensor.Vector(items.floats)
	case int64List:
		flat = tensor.Vector(items.integers)
	case bytesList:
		isInvalid := func(text string) bool { return !utf8.ValidString(text) }
		if f.stepType.DType == tensor.String && slices.ContainsFunc(items.texts, isInvalid) {
			return tensor.Tensor{}, errors.New("it is not UTF-8: declare it as bytes")
		}
		flat = tensor.Vector(items.texts).As(f.stepType.DType)
	}

	shaped, err := flat.Reshape(append(outer, f.stepType.Shape...)...)
	if err != nil {
		return shaped, fmt.Errorf("expected %s, but got %d values", f.stepType, width)
	}
	return shaped, nil
}

// unmarshal parses a message once check has passed each of its fields.
func unmarshal(data []byte, message proto.Message, check func(protosize.Field) error) error {
	err := protosize.Walk(data, message.ProtoReflect().Descriptor(), check)
	if errors.Is(err, protosize.ErrMalformed) {
		return errMalformed
	}
	if err != nil {
		return err
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, message); err != nil {
		return errMalformed
	}
	return nil
}

// checkListKind refuses a Feature that holds another list than the declared one.
func (f *feature) checkListKind(field protosize.Field) error {
	if held := listKind(field.Descriptor.Number()); field.Depth == 0 && held != f.list {
		return fmt.Errorf("expected %s, but it holds %s", listNames[f.list], listNames[held])
	}
	return nil
}

// limitRepeats returns a check that fails with tooMany once repeated fields have had more items than the limit.
func limitRepeats(limit int, tooMany error) func(protosize.Field) error {
	count := 0
	return func(field protosize.Field) error {
		if field.Descriptor.IsList() {
			count++
		}
		if count > limit {
			return tooMany
		}
		return nil
	}
}
