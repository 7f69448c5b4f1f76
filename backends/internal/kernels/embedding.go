package kernels

import "cmp"

// A Table has a vector for each of some ids.
type Table struct {
	// Values has the vectors end to end, and Width is the size of each.
	Values []float32
	Width  int
}

// AddRows adds some of the table's vectors to sum in order, each times its weight. It runs on any processor.
func (t Table) AddRows(sum []float32, rows []int32, weights []float32) {
	cmp.Or(Fastest(), portable).addTableRows(t, sum, rows, weights)
}

func (set *InstructionSet) addTableRows(t Table, sum []float32, rows []int32, weights []float32) {
	if len(rows) == 0 {
		return
	}
	// Assembly checks no bounds, so this does.
	var highest uint32
	for _, row := range rows {
		highest = max(highest, uint32(row))
	}
	values := strided(t.Values, int(highest)+1, t.Width, t.Width)
	sum = sum[:t.Width:len(sum)]
	weights = weights[:len(rows):len(weights)]

	whole := t.Width - t.Width%addedLanes
	set.addRows(sum, values, weights, rows, len(rows), whole, t.Width)
	addRows(sum[whole:], values[whole:], weights, rows, len(rows), t.Width-whole, t.Width)
}
