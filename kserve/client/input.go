package client

import (
	"slices"

	"github.com/tutti-gateway/tutti/tensor"
)

// An Input is one input of a Batch.
type Input struct {
	rowSpec
	batch    *Batch
	optional bool

	shape     []int           // of every row that is not in rowShapes
	rowShapes map[int][]int   // by row
	values    []tensor.Tensor // by row, and nil until Set
}

// Type returns the type of one row as the model declares it, with tensor.Variable for the axes that must be set.
func (in *Input) Type() tensor.Type {
	return tensor.TypeOf(in.row.DType, slices.Clone(in.row.Shape)...)
}

// Shape returns the shape that a row has now.
func (in *Input) Shape(row int) []int {
	if shape, ok := in.rowShapes[row]; ok {
		return slices.Clone(shape)
	}
	return slices.Clone(in.shape)
}

// SetDim sets the size of a variable axis for every row. A fixed axis may only be given the size that it has.
func (in *Input) SetDim(axis, size int) error {
	if err := in.checkDim(axis, size); err != nil {
		return err
	}
	in.shape[axis] = size
	for _, shape := range in.rowShapes {
		shape[axis] = size
	}
	return nil
}

// SetRowDim is as SetDim for one row. It makes the batch ragged until Reset, as SetRaggedRows does.
func (in *Input) SetRowDim(row, axis, size int) error {
	if row < 0 || row >= in.batch.rows {
		return invalidf("input %q has no row %d: the batch has %d", in.name, row, in.batch.rows)
	}
	if err := in.checkDim(axis, size); err != nil {
		return err
	}
	if in.rowShapes == nil {
		in.rowShapes = map[int][]int{}
	}
	in.rowShapes[row] = in.Shape(row)
	in.rowShapes[row][axis] = size
	in.batch.ragged = true
	return nil
}

func (in *Input) checkDim(axis, size int) error {
	switch {
	case in.values != nil:
		return in.alreadySet()
	case axis < 0 || axis >= in.row.Rank():
		return invalidf("input %q is %s for each row, which has no axis %d", in.name, in.row, axis)
	}
	declared := in.row.Shape[axis]
	allowed := declared == tensor.Variable || declared == size
	if size < 0 || !allowed {
		return invalidf("input %q is %s for each row, so axis %d cannot be %d", in.name, in.row, axis, size)
	}
	return nil
}

func (in *Input) alreadySet() error {
	return invalidf("input %q has its rows already: call Reset first", in.name)
}

// count returns the elements of a row.
func (in *Input) count(row int) (int, error) {
	shape := in.Shape(row)
	if axis := slices.Index(shape, tensor.Variable); axis >= 0 {
		return 0, invalidf("input %q: axis %d of row %d is variable, and has no size yet: call SetDim or SetRowDim", in.name, axis, row)
	}
	count, err := tensor.Count(shape)
	if err != nil {
		return 0, invalidf("input %q: %v", in.name, err)
	}
	return count, nil
}

// Allocate returns an empty slice for each row, to append to and Set. Each has room for its shape, if that is known.
func Allocate[T tensor.Element](in *Input) [][]T {
	rows := make([][]T, in.batch.rows)
	for i := range rows {
		count, _ := in.count(i)
		rows[i] = make([]T, 0, count)
	}
	return rows
}

// Set gives an input its rows, once between resets. Each is flat and holds exactly its shape, and T is the input's own
// type, which is string for BYTES. The rows must not change until Infer has succeeded.
func Set[T tensor.Element](in *Input, rows [][]T) error {
	if err := checkElement[T]("input", in.rowSpec); err != nil {
		return err
	}
	if in.values != nil {
		return in.alreadySet()
	}
	if len(rows) != in.batch.rows {
		return invalidf("input %q got %d rows, but the batch has %d: see SetRows", in.name, len(rows), in.batch.rows)
	}
	values := make([]tensor.Tensor, len(rows))
	for i, row := range rows {
		count, err := in.count(i)
		if err != nil {
			return err
		}
		if count != len(row) {
			return invalidf("input %q: row %d has %d elements, but its shape %v takes %d", in.name, i, len(row), in.Shape(i), count)
		}
		values[i] = tensor.New(row, in.Shape(i)...)
	}
	in.values = values
	return nil
}
