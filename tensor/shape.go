package tensor

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"
)

// Reshape returns the same elements under another shape. One size may be Variable, and is then inferred.
func (t Tensor) Reshape(shape ...int) (Tensor, error) {
	sizes := shape
	if variableAxis := slices.Index(shape, Variable); variableAxis >= 0 {
		sizes = slices.Clone(shape)
		sizes[variableAxis] = 1
		if rest, err := Count(sizes); err == nil && rest > 0 {
			sizes[variableAxis] = t.count / rest
		}
	}
	if count, err := Count(sizes); err != nil || count != t.count {
		return Tensor{}, fmt.Errorf("%s cannot take the shape %v", t, slices.Clone(shape))
	}
	return t.withShape(sizes), nil
}

// Index returns element i of the first axis, without that axis. It shares t's memory.
func (t Tensor) Index(i int) Tensor {
	if i < 0 || i >= t.Dim(0) {
		panic(fmt.Sprintf("tensor: index %d of %s", i, t))
	}
	stride := t.count / t.Dim(0)
	part := t.view(i*stride, stride)
	part.rank = t.rank - 1
	if part.rank > 1 {
		part.shape = t.shape[1:]
	}
	return part
}

// Split returns each element of the first axis. It undoes Stack.
func (t Tensor) Split() []Tensor {
	parts := make([]Tensor, t.Dim(0))
	for i := range parts {
		parts[i] = t.Index(i)
	}
	return parts
}

// Slice returns the half-open range [from, to) of an axis. It panics if the range is out of bounds.
func (t Tensor) Slice(axis, from, to int) Tensor {
	size := t.Dim(axis)
	if from < 0 || from > to || to > size {
		panic(fmt.Sprintf("tensor: slice %d:%d on axis %d of %s", from, to, axis, t))
	}
	if to-from == size {
		return t
	}
	shape := t.Shape()
	shape[axis] = to - from
	outer, inner := t.sizesAround(axis)
	if outer == 1 {
		return t.view(from*inner, (to-from)*inner).withShape(shape)
	}
	out := Zeros(t.dtype, shape...)
	for i := range outer {
		fill(&out, i*(to-from)*inner, t.view((i*size+from)*inner, (to-from)*inner))
	}
	return out
}

// Concat joins tensors along an axis. They must agree in element type and in every other axis.
func Concat(axis int, parts ...Tensor) (Tensor, error) {
	if len(parts) == 0 || axis < 0 || axis >= parts[0].Rank() {
		return Tensor{}, fmt.Errorf("there is no axis %d to join along", axis)
	}
	shape := parts[0].Shape()
	shape[axis] = Variable
	partType := TypeOf(parts[0].dtype, shape...)
	total := 0
	for _, part := range parts {
		if part.dtype != partType.DType || !partType.Holds(part) {
			return Tensor{}, fmt.Errorf("%s and %s cannot be joined along axis %d", parts[0], part, axis)
		}
		total += part.Dim(axis)
	}
	shape[axis] = total
	out := Zeros(partType.DType, shape...)
	at := 0
	outer, inner := out.sizesAround(axis)
	for i := range outer {
		for _, part := range parts {
			run := part.Dim(axis) * inner
			fill(&out, at, part.view(i*run, run))
			at += run
		}
	}
	return out, nil
}

// Stack puts rows of one shape along a new first axis.
func Stack(rows ...Tensor) (Tensor, error) {
	if len(rows) == 0 || rows[0].Absent() {
		return Tensor{}, errors.New("there are no rows to stack")
	}
	shape := append([]int{len(rows)}, rows[0].Shape()...)
	if len(rows) == 1 {
		return rows[0].Reshape(shape...)
	}
	if _, err := Count(shape); err != nil {
		return Tensor{}, err
	}
	// Shapes are checked before allocating, or one long row before many short ones would claim room for all at its length.
	for _, row := range rows {
		if !row.SameShape(rows[0]) {
			return Tensor{}, fmt.Errorf("%s and %s cannot be stacked", rows[0], row)
		}
	}
	out := Zeros(rows[0].dtype, shape...)
	for i, row := range rows {
		fill(&out, i*row.count, row)
	}
	return out, nil
}

// Pad lengthens the first axis to size, with copies of the scalar filler at its end.
func (t Tensor) Pad(size int, filler Tensor) (Tensor, error) {
	if t.rank == 0 || size < t.Dim(0) || filler.dtype != t.dtype || filler.count != 1 {
		return Tensor{}, fmt.Errorf("%s cannot be padded to %d with %s", t, size, filler)
	}
	if size == t.Dim(0) {
		return t, nil
	}
	shape := t.Shape()
	shape[0] = size
	out := Zeros(t.dtype, shape...)
	fill(&out, 0, t)
	for at := t.count; at < out.count; at++ {
		fill(&out, at, filler)
	}
	return out, nil
}

// maxPadding bounds the bytes that StackPadded adds, since one long row can make many short ones huge.
const maxPadding = 256 << 20

// StackPadded pads each row to the longest, and stacks them. It refuses to add more than 256 MiB.
func StackPadded(filler Tensor, rows ...Tensor) (Tensor, error) {
	longest := 0
	largestBytes := 0
	totalBytes := 0
	for _, row := range rows {
		if !sameInnerAxes(row, rows[0]) {
			return Tensor{}, fmt.Errorf("%s and %s cannot be stacked", rows[0], row)
		}
		if row.rank > 0 {
			longest = max(longest, row.Dim(0))
			largestBytes = max(largestBytes, row.Size())
			totalBytes += row.Size()
		}
	}
	if largestBytes*len(rows)-totalBytes > maxPadding {
		return Tensor{}, fmt.Errorf("padding %d rows to the length %d would add more than %d MiB", len(rows), longest, maxPadding>>20)
	}
	padded := make([]Tensor, len(rows))
	for i, row := range rows {
		var err error
		padded[i], err = row.Pad(longest, filler)
		if err != nil {
			return Tensor{}, err
		}
	}
	return Stack(padded...)
}

// sameInnerAxes reports whether a and b have the same shape, but for the length of the first axis.
func sameInnerAxes(a, b Tensor) bool {
	if a.rank != b.rank {
		return false
	}
	return a.rank <= 1 || slices.Equal(a.shape[1:], b.shape[1:])
}

// sizesAround returns the products of the sizes before and after an axis.
func (t Tensor) sizesAround(axis int) (outer, inner int) {
	outer = 1
	inner = 1
	for i, size := range t.shape {
		if i < axis {
			outer *= size
		} else if i > axis {
			inner *= size
		}
	}
	return outer, inner
}

// view returns count elements, starting at the flat index at, as a vector that shares t's memory.
func (t Tensor) view(at, count int) Tensor {
	part := Tensor{count: count, rank: 1, dtype: t.dtype}
	if count > 0 { // an empty run at the end would point past the allocation
		size := t.dtype.Size()
		if t.dtype.IsText() {
			size = int(unsafe.Sizeof(""))
		}
		part.data = unsafe.Add(t.data, at*size)
		if t.Marked() {
			part.marks = &t.allMarks()[at]
		}
	}
	return part
}

// fill copies src into t, starting at the flat index at. Tensors are immutable, so t must still be under construction.
func fill(t *Tensor, at int, src Tensor) {
	if !t.dtype.IsText() {
		copy(t.Raw()[at*t.dtype.Size():], src.Raw())
		return
	}
	copy(Values[string](*t)[at:], Values[string](src))
	if src.Marked() {
		if !t.Marked() {
			*t = t.WithMarks(make([]*Marks, t.count)...)
		}
		copy(t.allMarks()[at:], src.allMarks())
	}
}
