package kserve

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/tensor"
)

// wireType returns the type that a batch of some rows has on the wire. The protocol cannot describe a row with no axes,
// or with any number of them, so such a row is given one axis.
func wireType(rows int, row tensor.Type) tensor.Type {
	switch {
	case row.AnyRank:
		return tensor.TypeOf(row.DType, rows, tensor.Variable)
	case row.Rank() == 0:
		return tensor.TypeOf(row.DType, rows, 1)
	}
	return tensor.TypeOf(row.DType, append([]int{rows}, row.Shape...)...)
}

// isBatchOf reports whether a shape is that of some rows of a type. A batch of scalars may be [rows] or [rows,1].
func isBatchOf(row tensor.Type, shape []int) bool {
	if row.Rank() == 0 && len(shape) == 1 {
		return true
	}
	return wireType(tensor.Variable, row).Covers(tensor.TypeOf(row.DType, shape...))
}

// errBatchShape returns the error for an input that is no batch of rows of a type.
func errBatchShape(name string, row tensor.Type, value tensor.Tensor) error {
	return invalidf("input %q has the shape %s, but the model takes %s, where the first axis is the batch%s",
		name, formatShape(value.Shape()), formatBatchShape(row), shapeHint(row, value.Shape(), value.Len()))
}

// shapeHint suggests the shapes in which the model would take the same elements, or returns "".
func shapeHint(row tensor.Type, shape []int, elements int) string {
	withLastAxis := append(slices.Clone(shape), 1)
	withBatchAxis := append([]int{1}, shape...)
	candidates := [][]int{withLastAxis, withBatchAxis}
	oneRow := wireType(1, row).Shape
	if perRow, err := tensor.Count(oneRow); err == nil && perRow > 0 && elements%perRow == 0 {
		candidates = append(candidates, append([]int{elements / perRow}, oneRow[1:]...))
	}

	var hints []string
	for _, candidate := range candidates {
		rows := candidate[0]
		if len(candidate) != len(oneRow) || !isBatchOf(row, candidate) || rows <= 0 {
			continue
		}
		hint := fmt.Sprintf("%s for %d rows", formatShape(candidate), rows)
		if rows == 1 {
			hint = formatShape(candidate) + " for one row"
		}
		if !slices.Contains(hints, hint) {
			hints = append(hints, hint)
		}
	}
	if len(hints) == 0 {
		return ""
	}
	return ": send " + strings.Join(hints, ", or ")
}

// formatBatchShape spells the shape of a batch of some type, as in [rows,3].
func formatBatchShape(row tensor.Type) string {
	rowAxes := formatShape(wireType(0, row).Shape[1:])
	return "[rows," + strings.TrimPrefix(rowAxes, "[")
}

// formatShape spells a shape as JSON does, as in [2,3].
func formatShape(shape []int) string { return strings.ReplaceAll(fmt.Sprint(shape), " ", ",") }
