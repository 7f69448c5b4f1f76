package repository

import (
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/tensor"
)

// convertible reports whether conform converts between two element types: text to text, any number to a float, and
// any number but a float to an integer.
func convertible(from, to tensor.DType) bool {
	switch {
	case from == to:
		return true
	case from.IsText():
		return to.IsText()
	case to.IsInteger():
		return !from.IsFloat()
	}
	return to.IsFloat()
}

// asDeclared converts a Python model's output, which may have any type, for a reader that needs the declared one.
func asDeclared(value tensor.Tensor, declared tensor.DType) (tensor.Tensor, error) {
	bothText := value.DType().IsText() && declared.IsText()
	if value.Absent() || bothText {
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

// conform gives a value a type. It converts numbers, adds or drops axes of size 1, and pads if padding is not nil.
func conform(given tensor.Tensor, want tensor.Type, padding *dag.Padding) (tensor.Tensor, error) {
	if given.Absent() || want.Holds(given) {
		return given, nil
	}
	value, err := conformElements(given, want.DType)
	if err != nil {
		return value, err
	}
	value, err = conformShape(value, want, padding)
	if err == nil && !want.Holds(value) {
		err = fmt.Errorf("expected %s, but got %s", want, given)
	}
	return value, err
}

func conformElements(value tensor.Tensor, want tensor.DType) (tensor.Tensor, error) {
	switch {
	case want == tensor.String:
		return v2codec.Text(value)
	case want.IsText():
		return value, nil
	}
	return value.Cast(want)
}

// conformShape returns the value as it is if it cannot be given the wanted shape.
func conformShape(value tensor.Tensor, want tensor.Type, padding *dag.Padding) (tensor.Tensor, error) {
	if value.Rank() != want.Rank() {
		if shape, ok := withOnes(value.Shape(), want); ok {
			return value.Reshape(shape...)
		}
		return value, nil
	}
	if padding == nil || value.Rank() == 0 || value.Dim(0) >= want.Shape[0] {
		return value, nil
	}
	filler, err := tensor.Scalar(padding.Value).Cast(want.DType)
	if err != nil {
		return value, err
	}
	return value.Pad(want.Shape[0], filler)
}
