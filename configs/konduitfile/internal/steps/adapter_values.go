package steps

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// feedByName reads each input from the key of its name. An optional input may be missing.
func feedByName(_ context.Context, in record.Record, inputs []dag.Port) (_ []tensor.Tensor, err error) {
	values := make([]tensor.Tensor, len(inputs))
	for i, port := range inputs {
		if port.Optional && in.Value(port.Name) == nil {
			continue
		}
		values[i], err = arrayAt(in, port.Name, port.Type)
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

// arrayAt returns the array under a key, which must have the wanted type.
func arrayAt(in record.Record, key string, want tensor.Type) (tensor.Tensor, error) {
	value, err := asArray(in, key, want)
	if err != nil {
		return value, err
	}
	if !want.Holds(value) {
		return value, invalidf("key %q: expected an array of %s, but got %s", key, want, value)
	}
	return value, nil
}

// asArray takes a list for an array too. A nested list of numbers gets the wanted type's elements, or fp32 if the
// type is not known. A list of strings is an array of text.
func asArray(in record.Record, key string, want tensor.Type) (tensor.Tensor, error) {
	list, _ := in.Value(key).(record.List)
	wantsText := want.DType.IsText()
	if numbers := list.Numbers(); !numbers.Absent() && want.Known() && !wantsText {
		value, err := fromNumbers(numbers, want.DType)
		return value, inKey(key, err)
	}
	if list.Of() == record.StringType && wantsText {
		texts, _, err := record.GetList[string](in, key)
		return tensor.Vector(texts), err
	}
	value, _, err := record.Get[tensor.Tensor](in, key)
	return value, err
}

// fromNumbers casts numbers to another element type. Only a cast to a float may round them.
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

// collectByName returns a record with each output that is present under its name, and no other keys.
func collectByName(values []tensor.Tensor, outputs []dag.Port) (record.Record, error) {
	var fields []record.Field
	for i, value := range values {
		if !value.Absent() {
			fields = append(fields, record.Field{Key: outputs[i].Name, Value: outputValue(value)})
		}
	}
	return record.New(fields...), nil
}

func outputValue(value tensor.Tensor) any {
	switch {
	case value.DType() == tensor.JSON && value.Rank() == 1: // a ZipMap's maps, which Konduit gives as one text
		return string(tensorjson.Append(nil, value))
	case value.DType() == tensor.JSON && value.Len() == 1:
		return tensor.Values[string](value)[0]
	}
	return value
}
