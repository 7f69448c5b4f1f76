package repository

import (
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/tensor"
)

func convertible(from, to tensor.DType) bool {
	return from == to || from.IsText() && to.IsText() || to.IsFloat() && !from.IsText() || to.IsInteger() && !from.IsText() && !from.IsFloat()
}

// asDeclared converts a Python model's output, which may have any type, for a reader that needs the declared one.
func asDeclared(value tensor.Tensor, declared tensor.DType) (tensor.Tensor, error) {
	if value.Absent() || value.DType().IsText() && declared.IsText() {
		return value, nil
	}
	return worker.Retype(value, declared)
}

// conformable reports whether conform can succeed.
func conformable(given, want tensor.Type) bool {
	if given.Known() && !convertible(given.DType, want.DType) {
		return false
	}
	given.DType = want.DType
	if given.Rank() == want.Rank() || given.AnyRank {
		return want.Admits(given)
	}
	_, ok := withOnes(given.Shape, want)
	return ok
}

// withOnes adds or drops axes of size 1, at the front or else at the back, to give a shape the rank of a type that it fits.
func withOnes(shape []int, want tensor.Type) ([]int, bool) {
	extra := len(shape) - want.Rank()
	ones := slices.Repeat([]int{1}, max(extra, -extra))
	candidates := [][]int{slices.Concat(ones, shape), slices.Concat(shape, ones)}
	if extra > 0 {
		candidates = nil
		single := tensor.TypeOf(want.DType, ones...)
		if single.Admits(tensor.TypeOf(want.DType, shape[:extra]...)) {
			candidates = append(candidates, shape[extra:])
		}
		if single.Admits(tensor.TypeOf(want.DType, shape[want.Rank():]...)) {
			candidates = append(candidates, shape[:want.Rank()])
		}
	}
	for _, candidate := range candidates {
		if want.Admits(tensor.TypeOf(want.DType, candidate...)) {
			return candidate, true
		}
	}
	return nil, false
}

// conform gives a value a type. It converts numbers, adds or drops axes of size 1, and pads what may be padded.
func conform(value tensor.Tensor, want tensor.Type, padding *dag.Padding) (_ tensor.Tensor, err error) {
	if value.Absent() || want.Holds(value) {
		return value, nil
	}
	given := value
	if want.DType == tensor.String {
		value, err = v2codec.Text(value)
	} else if !want.DType.IsText() {
		value, err = value.Cast(want.DType)
	}
	switch {
	case err != nil:
	case value.Rank() != want.Rank():
		if shape, ok := withOnes(value.Shape(), want); ok {
			value, err = value.Reshape(shape...)
		}
	case padding != nil && value.Rank() > 0 && value.Dim(0) < want.Shape[0]:
		var filler tensor.Tensor
		filler, err = tensor.Scalar(padding.Value).Cast(want.DType)
		if err == nil {
			value, err = value.Pad(want.Shape[0], filler)
		}
	}
	if err == nil && !want.Holds(value) {
		err = fmt.Errorf("expected %s, but got %s", want, given)
	}
	return value, err
}
