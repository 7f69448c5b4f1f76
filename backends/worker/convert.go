package worker

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/tensor"
)

// splitOutput gives each row its part of a model's output.
//
// Triton does not check a Python model's outputs against its config, so many are slightly off. Later steps rely on
// the types of ports, so what can be mended without loss is mended here and the rest is refused.
func splitOutput(value tensor.Tensor, batched bool, rows []dag.Row, port int, out dag.Port) error {
	given := value
	want := out.Type
	if out.Loose && castMayChange(value, want.DType) {
		want.DType = value.DType()
	}
	value, err := Retype(value, want.DType)
	if err != nil {
		return err
	}

	omitsBatchAxis := len(rows) == 1 && (value.Rank() == 0 || value.Dim(0) != 1)
	if !batched || omitsBatchAxis {
		var ok bool
		rows[0].Values[port], ok = fitShape(value, want)
		if !ok {
			return fmt.Errorf("expected %s, but got %s", want, given)
		}
		return nil
	}

	if !dag.SplitInto(rows, port, value) {
		return fmt.Errorf("expected a first axis of %d, for the rows of the request, but got %s", len(rows), given)
	}
	for i := range rows {
		var ok bool
		rows[i].Values[port], ok = fitShape(rows[i].Values[port], want)
		if !ok {
			return fmt.Errorf("expected %s for each of %d rows, but got %s", want, len(rows), given)
		}
	}
	return nil
}

// castMayChange reports whether a cast to the declared type might change some numbers. A wider float counts whatever it
// holds, so that all rows have one type.
func castMayChange(value tensor.Tensor, declared tensor.DType) bool {
	given := value.DType()
	switch {
	case given == declared || given.IsText():
		return false
	case given.IsFloat() && declared.IsFloat():
		return given.Size() >= declared.Size()
	}
	_, err := dag.CastExact(value, declared)
	return err != nil
}

// Retype converts a tensor to another type that holds the same values.
func Retype(value tensor.Tensor, want tensor.DType) (tensor.Tensor, error) {
	switch given := value.DType(); {
	case given == want || want == tensor.Any:
		return value, nil
	case given.IsText() && want.IsText():
		return retypeText(value, want)
	case want.Accepts(given):
		return value, nil
	case !given.IsText() && want.Size() > 0:
		return dag.CastExact(value, want)
	case value.Len() == 0 && want.Size() > 0, value.Len() == 0 && want.IsText(): // np.array([]) is float64
		return tensor.Zeros(want, value.Shape()...), nil
	}
	return value, fmt.Errorf("expected %s, but got %s", want, value)
}

// retypeText converts between bytes, strings and JSON, if the elements are valid as the new type.
func retypeText(value tensor.Tensor, want tensor.DType) (tensor.Tensor, error) {
	value, err := v2codec.Text(value)
	if err != nil {
		return value, fmt.Errorf("%w: if it is not meant to be text, its type is bytes", err)
	}
	if want == tensor.JSON {
		if i := slices.IndexFunc(tensor.Values[string](value), func(s string) bool { return !json.Valid([]byte(s)) }); i >= 0 {
			return value, fmt.Errorf("element %d is not JSON", i)
		}
	}
	return value.As(want), nil
}

// fitShape adds or drops axes of size 1, at the front or else at the back, to make a value fit a type.
func fitShape(value tensor.Tensor, want tensor.Type) (tensor.Tensor, bool) {
	if want.Holds(value) {
		return value, true
	}
	shape := value.Shape()
	extra := value.Rank() - want.Rank()
	var candidates [2][]int
	if extra < 0 {
		ones := slices.Repeat([]int{1}, -extra)
		candidates = [2][]int{slices.Concat(ones, shape), slices.Concat(shape, ones)}
	} else {
		candidates = [2][]int{shape[extra:], shape[:want.Rank()]}
	}
	for _, candidate := range candidates {
		if reshaped, err := value.Reshape(candidate...); err == nil && want.Holds(reshaped) {
			return reshaped, true
		}
	}
	return tensor.Tensor{}, false
}
