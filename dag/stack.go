package dag

import (
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/tensor"
)

// This file converts between rows and whole tensors, whose first axis is the batch. Each protocol has its own words
// for a tensor that does not convert, so the functions only say what was wrong.

// SplitInto gives each row its element of a whole tensor's first axis, as the value of a port. The rows share the
// tensor's memory, and an absent tensor leaves them as they are.
// SplitInto reports false, and changes nothing, if the first axis is missing or is not as long as rows.
func SplitInto(rows []Row, port int, whole tensor.Tensor) bool {
	if whole.Absent() {
		return true
	}
	if whole.Rank() == 0 || whole.Dim(0) != len(rows) {
		return false
	}
	for i := range rows {
		rows[i].Values[port] = whole.Index(i)
	}
	return true
}

// Column returns each row's value of a port.
func Column(rows []Row, port int) []tensor.Tensor {
	column := make([]tensor.Tensor, len(rows))
	for i := range rows {
		column[i] = rows[i].Values[port]
	}
	return column
}

// Stack puts a port's Column along a new first axis. It undoes SplitInto.
//
//   - No rows give an empty tensor of the port's type, and rows that are all absent give an absent one.
//   - Text of several types becomes Bytes, also in the column.
//   - Rows of different lengths are padded to the longest if the port has a Padding.
//   - Any other rows that differ are an *UnevenError.
func Stack(column []tensor.Tensor, port Port) (tensor.Tensor, error) {
	if len(column) == 0 {
		return emptyBatch(port.Type), nil
	}
	odd := FirstUneven(column)
	if odd >= 0 && relabelMixedText(column) {
		odd = FirstUneven(column)
	}
	switch {
	case odd < 0 && column[0].Absent():
		return tensor.Tensor{}, nil
	case odd < 0:
		return tensor.Stack(column...)
	case port.Padding == nil || slices.ContainsFunc(column, tensor.Tensor.Absent):
		return tensor.Tensor{}, &UnevenError{Row: odd, First: column[0], Other: column[odd]}
	}
	filler, err := tensor.Scalar(port.Padding.Value).Cast(column[0].DType())
	if err != nil {
		return tensor.Tensor{}, err
	}
	return tensor.StackPadded(filler, column...)
}

// StackCost returns about the bytes that Stack takes. Many rows may share one tensor, and one long row pads all others.
func StackCost(column []tensor.Tensor, port Port) int {
	var total, largest int
	for _, value := range column {
		size := value.Footprint()
		total += size
		largest = max(largest, size)
	}
	if port.Padding != nil { // each row is padded before it is copied
		return 2 * largest * len(column)
	}
	return total
}

// UnevenError says that a row differs from the first in type or shape, or in being absent.
type UnevenError struct {
	Row          int
	First, Other tensor.Tensor
}

func (e *UnevenError) Error() string {
	return fmt.Sprintf("%s and %s cannot be stacked", e.First, e.Other)
}

// FirstUneven returns the first row of a column that differs from row 0 in type or shape, or -1 if none does.
func FirstUneven(column []tensor.Tensor) int {
	return slices.IndexFunc(column, func(value tensor.Tensor) bool { return !value.SameShape(column[0]) })
}

// CountStackable returns how many rows at the start of a list have the same shapes in every port, up to a limit.
// The first row always counts.
func CountStackable(rows []Row, limit int) int {
	count := min(1, len(rows))
	for count < min(len(rows), limit) && slices.EqualFunc(rows[0].Values, rows[count].Values, tensor.Tensor.SameShape) {
		count++
	}
	return count
}

// emptyBatch returns a whole tensor with no rows of the given type.
func emptyBatch(row tensor.Type) tensor.Tensor {
	shape := []int{0}
	for _, size := range row.Shape {
		shape = append(shape, max(0, size))
	}
	return tensor.Zeros(row.DType, shape...)
}

// relabelMixedText makes all text Bytes if one row has a string where another has JSON, say. It reports whether it did.
func relabelMixedText(column []tensor.Tensor) bool {
	mixed := false
	for _, value := range column {
		if !value.DType().IsText() {
			return false
		}
		mixed = mixed || value.DType() != column[0].DType()
	}
	if mixed {
		for i, value := range column {
			column[i] = value.As(tensor.Bytes)
		}
	}
	return mixed
}
