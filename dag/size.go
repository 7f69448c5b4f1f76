package dag

import (
	"unsafe"

	"github.com/tutti-gateway/tutti/tensor"
)

// What a row and a tensor take beside their elements.
const (
	rowOverhead    = int(unsafe.Sizeof(Row{}))
	tensorOverhead = int(unsafe.Sizeof(tensor.Tensor{}))
)

// minShared is the size from which it is worth finding out whether a tensor shares its memory.
const minShared = 1 << 10

// SizeOf returns about the bytes that some rows take. What a row shares with the one before counts once.
func SizeOf(rows []Row) int { return sizeBeyond(rows, nil) }

// RowsCost returns the bytes that NewRows takes.
func RowsCost(rows, ports int) int { return rows * (rowOverhead + ports*tensorOverhead) }

// sizeBeyond is SizeOf for answers. It also leaves out what each shares with its row of given, which may be nil.
func sizeBeyond(answers, given []Row) (size int) {
	for i := range answers {
		size += rowSize(answers, given, i)
	}
	return size
}

func rowSize(answers, given []Row, row int) int {
	var inputs, previous []tensor.Tensor
	if given != nil {
		inputs = given[row].Values
	}
	if row > 0 {
		previous = answers[row-1].Values
	}
	size := rowOverhead + valuesSize(answers[row].Values, inputs, previous)
	for _, piece := range answers[row].Pieces {
		size += rowOverhead + valuesSize(piece, inputs, previous)
		previous = piece
	}
	return size
}

func valuesSize(values, inputs, previous []tensor.Tensor) int {
	total := len(values) * tensorOverhead
	for port := range values {
		value := &values[port]
		if value.Absent() {
			continue
		}
		size := value.Footprint()
		if size >= minShared {
			size = value.Footprint(inputs...)
			if port < len(previous) {
				size = min(size, value.Footprint(previous[port]))
			}
		}
		total += size
	}
	return total
}

// cloneValues replaces the tensors of some rows with copies, so that they keep no larger ones in memory.
// What a row shares with the one before, or with its row of given, stays shared, as sizeBeyond has counted it.
func cloneValues(rows, given []Row) {
	var previous []tensor.Tensor // as they were
	for i := range rows {
		values := rows[i].Values
		rows[i].Values = make([]tensor.Tensor, len(values))
		for port, value := range values {
			size := value.Footprint()
			isShared := size >= minShared && (given != nil && value.Footprint(given[i].Values...) < size/2 ||
				port < len(previous) && value.Footprint(previous[port]) < size/2)
			if !isShared {
				value = value.Clone()
			}
			rows[i].Values[port] = value
		}
		previous = values
	}
}
