package tfexample

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tutti-gateway/tutti/internal/codec/protosize"
	"github.com/tutti-gateway/tutti/preprocess/tfexample/internal/examplepb"
	"github.com/tutti-gateway/tutti/tensor"
)

// Examples are read by walking their generated schemas, and not with proto.Unmarshal. Unmarshal allocates for each
// feature, wanted or not, and for each time step, which makes it several times slower on a sequence. See BenchmarkDecode.
var (
	exampleSchema         = new(examplepb.Example).ProtoReflect().Descriptor()
	sequenceExampleSchema = new(examplepb.SequenceExample).ProtoReflect().Descriptor()
	featureSchema         = new(examplepb.Feature).ProtoReflect().Descriptor()
	stepsSchema           = new(examplepb.Steps).ProtoReflect().Descriptor()

	featureListsField = sequenceExampleSchema.Fields().ByName("feature_lists")
	keyField          = new(examplepb.Entry).ProtoReflect().Descriptor().Fields().ByName("key")
)

var errMalformed = errors.New("the bytes are not a serialized Example: they are cut short or are something else")

// walk is protosize.Walk, with this package's error for bytes that are not the message.
func walk(data []byte, schema protoreflect.MessageDescriptor, visit func(protosize.Field) error) error {
	err := protosize.Walk(data, schema, visit)
	if errors.Is(err, protosize.ErrMalformed) {
		return errMalformed
	}
	return err
}

// entry is one feature or feature list of an example, still encoded.
type entry struct {
	present    bool
	sequence   bool // whether it is among the feature lists
	key, value []byte
}

// findEntries returns an example's entry for each port. Of two with the same key the last counts, as in TensorFlow.
func (d *decoder) findEntries(data []byte) ([]entry, error) {
	schema := exampleSchema
	if hasLists(d.features) {
		schema = sequenceExampleSchema
	}

	entries := make([]entry, len(d.features))
	var current entry
	keepIfWanted := func() {
		if port, ok := d.ports[string(current.key)]; ok && current.present && d.features[port].sequence == current.sequence {
			entries[port] = current
		}
	}
	err := walk(data, schema, func(field protosize.Field) error {
		switch {
		case field.Depth == 0: // a Table
			keepIfWanted()
			current = entry{sequence: field.Descriptor == featureListsField}
		case field.Depth == 1: // an Entry
			keepIfWanted()
			current = entry{present: true, sequence: current.sequence}
		case field.Descriptor == keyField:
			current.key = field.Content
		case current.value == nil:
			current.value = slices.Clip(field.Content) // so that a further part is appended to a copy
		default:
			current.value = append(current.value, field.Content...)
		}
		return nil
	})
	keepIfWanted()
	return entries, err
}

// decode returns the tensor in an entry. The tensor is absent if the entry is, or is a Feature with no list at all.
func (f *feature) decode(e entry) (tensor.Tensor, error) {
	if !e.present {
		return tensor.Tensor{}, nil
	}
	if f.sequence {
		return f.decodeSequence(e.value)
	}

	items := elements{kind: f.list}
	if err := walk(e.value, featureSchema, items.add); err != nil || !items.hasList {
		return tensor.Tensor{}, err
	}
	return f.toTensor(items, nil, items.count())
}

func (f *feature) decodeSequence(data []byte) (tensor.Tensor, error) {
	items := elements{kind: f.list}
	steps := 0
	width := 0 // the items of step 0
	checkLastStep := func() error {
		if steps == 1 {
			width = items.count()
		}
		if excess := items.count() - steps*width; excess != 0 {
			return fmt.Errorf("step %d has %d values, and step 0 has %d", steps-1, width+excess, width)
		}
		return nil
	}
	err := walk(data, stepsSchema, func(field protosize.Field) error {
		if field.Depth > 0 {
			field.Depth--
			return items.add(field)
		}
		if steps == maxSteps {
			return errTooManySteps
		}
		err := checkLastStep()
		steps++
		return err
	})
	if err != nil {
		return tensor.Tensor{}, err
	}
	if err := checkLastStep(); err != nil {
		return tensor.Tensor{}, err
	}

	if steps == 0 {
		shape := f.portType().Shape
		for axis, size := range shape {
			shape[axis] = max(size, 0)
		}
		return tensor.Zeros(f.stepType.DType, shape...), nil
	}
	return f.toTensor(items, []int{steps}, width)
}

// elements collects the items of one feature, in the slice of their kind.
type elements struct {
	kind     listKind // the declared one
	hasList  bool
	texts    []string
	floats   []float32
	integers []int64
}

func (e *elements) count() int { return len(e.texts) + len(e.floats) + len(e.integers) }

// add takes a field of a Feature: its list, or a text or a run of numbers in that list.
func (e *elements) add(field protosize.Field) error {
	if field.Depth == 0 {
		if found := listKind(field.Descriptor.Number()); found != e.kind {
			return fmt.Errorf("expected %s, but it holds %s", listNames[e.kind], listNames[found])
		}
		e.hasList = true
		return nil
	}

	data := field.Content
	switch e.kind {
	case bytesList:
		e.texts = append(e.texts, string(data))
	case floatList:
		if len(data)%4 != 0 {
			return errMalformed
		}
		e.floats = slices.Grow(e.floats, len(data)/4)
		for ; len(data) > 0; data = data[4:] {
			e.floats = append(e.floats, math.Float32frombits(binary.LittleEndian.Uint32(data)))
		}
	case int64List:
		for len(data) > 0 {
			number, size := protowire.ConsumeVarint(data)
			if size < 0 {
				return errMalformed
			}
			e.integers = append(e.integers, int64(number))
			data = data[size:]
		}
	}
	return nil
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
