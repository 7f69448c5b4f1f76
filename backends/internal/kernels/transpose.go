package kernels

// transposeMatrix sets out to the transposition of x, times scale.
func (set *InstructionSet) transposeMatrix(out, x []float32, rows, columns, outStride, stride int, scale float32) {
	out = strided(out, columns, rows, outStride)
	x = strided(x, rows, columns, stride)
	if rows < square || columns < square {
		transposeAny(out, x, rows, columns, outStride, stride, scale)
		return
	}

	// A square at an edge overlaps the one before it.
	for next := 0; next < rows; next += square {
		row := min(next, rows-square)
		set.transpose(out[row:], x[row*stride:], columns/square, outStride, stride, scale)
		if column := columns - square; column%square != 0 {
			set.transpose(out[column*outStride+row:], x[row*stride+column:], 1, outStride, stride, scale)
		}
	}
}
