// Package pick builds a tensor out of chosen parts, within a limit: a few indexes can ask for a great many copies.
package pick

import (
	"slices"
	"unsafe"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// MaxBytes is the most that one result may hold. It bounds the time of a call, which cannot be interrupted.
const MaxBytes = 64 << 20

// Join returns the elements of count parts, one after another, under a shape that holds exactly those.
// The result is charged to the request.
func Join(req *dag.Request, dtype tensor.DType, shape []int, count int, part func(i int) tensor.Tensor) (tensor.Tensor, error) {
	size := 0
	for i := range count {
		next := part(i)
		size += max(next.Size(), next.Len(), 1) // empty parts count too, since each takes time
		if size > MaxBytes {
			return tensor.Tensor{}, dag.Errorf(dag.TooLarge, "the result would pass the limit of %d MiB", MaxBytes>>20)
		}
	}
	elements, err := tensor.Count(shape)
	if err != nil {
		return tensor.Tensor{}, err
	}
	if dtype.IsText() {
		size = elements * int(unsafe.Sizeof("")) // the strings themselves are shared
	}
	if err := req.Charge(size); err != nil {
		return tensor.Tensor{}, err
	}

	if dtype.IsText() {
		texts := make([]string, 0, elements)
		for i := range count {
			texts = append(texts, tensor.Values[string](part(i))...)
		}
		return tensor.Vector(texts).As(dtype).Reshape(shape...)
	}
	raw := make([]byte, 0, size)
	for i := range count {
		raw = append(raw, part(i).Raw()...)
	}
	return tensor.Adopt(dtype, raw, shape...)
}

// Along returns what t has at the given positions of an axis, which must be in range.
func Along(req *dag.Request, t tensor.Tensor, axis int, positions []int) (tensor.Tensor, error) {
	shape := t.Shape()
	size := shape[axis]
	shape[axis] = len(positions)
	if slices.Contains(shape, 0) {
		return tensor.Zeros(t.DType(), shape...), nil
	}
	outer, _ := tensor.Count(shape[:axis]) // a prefix of a valid shape cannot overflow
	parts, err := t.Reshape(outer*size, tensor.Variable)
	if err != nil {
		return tensor.Tensor{}, err
	}
	return Join(req, t.DType(), shape, outer*len(positions), func(i int) tensor.Tensor {
		return parts.Index(i/len(positions)*size + positions[i%len(positions)])
	})
}
