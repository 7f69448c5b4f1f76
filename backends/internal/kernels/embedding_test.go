package kernels

import (
	"fmt"
	"slices"
	"testing"
)

func TestAddRowsOnOddSizesAtTheEdgesOfMemory(t *testing.T) {
	random := newRandom()
	rows := []int32{6, 0, 3, 3, 6}
	for _, width := range []int{1, 15, 16, 17, 48, 100, 256, 511} {
		values := normal(random, 7*width)
		weights := normal(random, len(rows))
		start := normal(random, width)
		exact := make([]float64, width)
		for i := range exact {
			exact[i] = float64(start[i])
			for at, row := range rows {
				exact[i] += float64(weights[at]) * float64(values[int(row)*width+i])
			}
		}
		want := slices.Clone(start)
		portable.addTableRows(Table{Values: values, Width: width}, want, rows, weights)
		if d := distance(want, exact); !(d < 1e-6) {
			t.Errorf("width %d: the twin is %g from the exact result", width, d)
		}
		for _, set := range supported {
			for _, atEnd := range []bool{false, true} {
				sum := fenced(t, start, atEnd)
				set.addTableRows(Table{Values: fenced(t, values, atEnd), Width: width}, sum, rows, fenced(t, weights, atEnd))
				sameBits(t, fmt.Sprint(set.Name, ", width ", width), sum, want)
			}
		}
	}
}
