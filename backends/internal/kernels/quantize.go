package kernels

import "math"

const (
	// leastBlockSize is the size below which a block is scaled as if it had this one, since its squares could underflow.
	leastBlockSize = 1e-15
	// A row whose largest block is outside these sizes is first brought near 1.
	leastRowSize   = 1e-9
	largestRowSize = 1e18
)

// quantizeRows fills t.tiles from t.x.
func (t *linearTask) quantizeRows() {
	l := layouts[t.Format]
	tileBytes := l.tileBytes(t.In)
	t.tiles = t.tileMemory.bytes(ceilDiv(t.rows, tileRows) * tileBytes)
	padded := t.rowMemory.floats(roundUp(t.In, groupSize))
	clear(padded[t.In:])

	for row := range t.rows {
		tile := t.tiles[row/tileRows*tileBytes:][:tileBytes]
		x := t.x[row*t.In : (row+1)*t.In]
		if len(padded) > t.In {
			copy(padded, x)
			x = padded
		}
		if size := t.quantizeRow(tile, row, x, 1); !(size > leastRowSize && size < largestRowSize) {
			copy(padded, x)
			t.quantizeExtremeRow(tile, row, padded)
		}
	}
}

// quantizeRow writes a row of whole groups into its tile, with its scales times a factor.
// It returns the size of the largest block.
func (t *linearTask) quantizeRow(tile []byte, row int, x []float32, factor float64) float32 {
	l := layouts[t.Format]
	integers := tile[row%tileRows*l.rowBytes():]
	scales := tile[tileRows*l.rowBytes()+row%tileRows*4:]
	balance := view[float32](t.Packed)[:len(x)]
	unit := float32(factor / scaleShift / float64(l.inputLimit))
	bits := t.set.quantize[t.Format](integers, scales, x, balance, len(x)/groupSize, t.set.int8Flip, leastBlockSize, l.inputLimit, unit)
	return math.Float32frombits(bits)
}

// quantizeExtremeRow quantizes a row that is huge, tiny or not finite. It changes x.
func (t *linearTask) quantizeExtremeRow(tile []byte, row int, x []float32) {
	largest := float64(magnitude(x))
	switch {
	case math.IsNaN(largest):
		clear(x)
		t.quantizeRow(tile, row, x, math.NaN())
	case math.IsInf(largest, 0):
		t.infinite = append(t.infinite, findInfinities(row, x))
		clear(x)
		t.quantizeRow(tile, row, x, 0)
	default:
		_, exponent := math.Frexp(largest)
		factor := math.Ldexp(1, exponent)
		for i, value := range x {
			x[i] = float32(float64(value) / factor)
		}
		t.quantizeRow(tile, row, x, factor)
	}
}

// An infiniteRow is a row with infinities. They alone decide its outputs, by the signs of their weights.
type infiniteRow struct {
	index  int
	inputs []int
	values []float32
}

func findInfinities(index int, x []float32) infiniteRow {
	row := infiniteRow{index: index}
	for i, value := range x {
		if math.IsInf(float64(value), 0) {
			row.inputs = append(row.inputs, i)
			row.values = append(row.values, value)
		}
	}
	return row
}

// addTo adds the products of the infinities with a panel's weights to the row's outputs.
func (r infiniteRow) addTo(out []float32, format Format, panel []byte) {
	for column := range out {
		for i, input := range r.inputs {
			at := panel[layouts[format].weightAt(input, column):]
			weight := float32(int8(at[0]))
			if format == Int16 {
				weight = float32(view[int16](at)[0])
			}
			out[column] += r.values[i] * weight
			if math.IsNaN(float64(out[column])) {
				break
			}
		}
	}
}
