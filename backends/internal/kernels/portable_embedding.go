package kernels

// addedLanes divides the width that addRows takes in assembly.
const addedLanes = 16

// addRows adds to sum the first width numbers of some rows of a table, in order, each times its weight.
func addRows(sum, table, weights []float32, rows []int32, count, width, stride int) {
	if width == 0 {
		return
	}
	for at, row := range rows[:count] {
		for i, value := range table[int(row)*stride:][:width] {
			sum[i] = fma(weights[at], value, sum[i])
		}
	}
}
