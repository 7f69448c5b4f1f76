package kernels

import "math"

// In the portable files, a product is converted to float32 wherever the compiler could otherwise fuse it with a sum.

// fma returns x×y + z with one rounding.
func fma(x, y, z float32) float32 { return float32(math.FMA(float64(x), float64(y), float64(z))) }

// maxOr returns the larger number, and the second if either is NaN, as x86 does.
func maxOr(first, second float32) float32 {
	if first > second {
		return first
	}
	return second
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

// quantizeInt16 scales and rounds groups of x times balance, and writes them as one row of a tile.
// A block is scaled so that its norm, or floor if that is larger, becomes limit. Its scale is that norm times unit.
//
// It returns the bits of the largest norm. Those of NaN are above those of infinity.
func quantizeInt16(integers, scales []byte, x, balance []float32, groups int, _ uint32, floor, limit, unit float32) uint32 {
	return quantize[int16](layouts[Int16], norm, integers, scales, x[:groups*groupSize], balance, floor, limit, unit)
}

// quantizeInt8 is quantizeInt16 with the largest magnitude in place of the norm.
func quantizeInt8(integers, scales []byte, x, balance []float32, groups int, _ uint32, floor, limit, unit float32) uint32 {
	return quantize[int8](layouts[Int8], magnitude, integers, scales, x[:groups*groupSize], balance, floor, limit, unit)
}

func quantize[T int16 | int8](
	l layout, measure func([]float32) float32, integers, scales []byte, x, balance []float32, floor, limit, unit float32,
) (largest uint32) {
	values := make([]float32, l.blockSize)
	for block := range len(x) / l.blockSize {
		for i := range values {
			values[i] = x[block*l.blockSize+i] * balance[block*l.blockSize+i]
		}
		size := measure(values)
		largest = max(largest, math.Float32bits(size))
		size = maxOr(size, floor)

		at := block * l.tileBlockBytes()
		view[float32](scales[at:])[0] = size * unit
		rounded := view[T](integers[at:])
		for i, value := range values {
			rounded[i] = T(math.RoundToEven(float64(value * (limit / size))))
		}
	}
	return largest
}

// norm returns the Euclidean norm of a block, summed as vectors do.
func norm(values []float32) float32 {
	var sums [8]float32
	for i, value := range values[:16] {
		sums[i%8] += fma(values[16+i], values[16+i], float32(value*value))
	}
	return sqrt(((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7])))
}

// magnitude returns the largest absolute value, or NaN if there is one.
func magnitude(values []float32) float32 {
	var bits uint32
	for _, value := range values {
		bits = max(bits, math.Float32bits(value)&math.MaxInt32)
	}
	return math.Float32frombits(bits)
}

// multiplyIntegers returns the kernel that sets rows of out, a panel wide, to x × panel + bias + residual.
// x is quantized tiles. ahead is what the next call reads, which a kernel may start to fetch.
func multiplyIntegers[T int16 | int8](format Format) multiplier {
	l := layouts[format]
	return func(out, residual []float32, x, panel, _ []byte, rows, blocks, outStride, residualStride, tileStride int) {
		header := view[float32](panel)
		for row := range rows {
			tile := x[row/tileRows*tileStride:]
			for column := range panelWidth {
				total := dotProduct[T](l, tile, row%tileRows, panel, column, blocks)
				out[row*outStride+column] = fma(total, header[column], header[panelWidth+column]) + residual[row*residualStride+column]
			}
		}
	}
}

// dotProduct multiplies one row of a tile by one column of a panel, short of that column's scale.
func dotProduct[T int16 | int8](l layout, tile []byte, row int, panel []byte, column, blocks int) (total float32) {
	for block := range blocks {
		start := tile[block*l.tileBlockBytes():]
		var sum int64
		for i, value := range view[T](start[row*l.rowBytes():])[:l.blockSize] {
			sum += int64(value) * int64(view[T](panel[l.weightAt(block*l.blockSize+i, column):])[0])
		}
		total = fma(float32(sum), view[float32](start[tileRows*l.rowBytes():])[row], total)
	}
	return total
}

// multiplyFloats sets rows of out, a panel wide, to initial + x × panel. The rows of initial begin at initialAt, and
// initial may be out. x has a stride between its rows, and another between the steps of a row.
func multiplyFloats(out, initial, x, panel []float32, rows, steps, outStride, initialAt, initialStride, rowStride, stepStride int) {
	for row := range rows {
		for column := range panelWidth {
			sum := initial[initialAt+row*initialStride+column]
			for step := range steps {
				sum = fma(x[row*rowStride+step*stepStride], panel[step*panelWidth+column], sum)
			}
			out[row*outStride+column] = sum
		}
	}
}
