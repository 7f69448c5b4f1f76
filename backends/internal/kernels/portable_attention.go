package kernels

// softmax takes the scores of a chunk of keys, with a column for each query, to weights that are not yet divided by
// their sum. state has three rows: the highest score so far, the sum of the weights so far, and the factor by which
// this chunk has changed the earlier weights.
func softmax(scores, state, constants []float32, keys int) {
	for query := range panelWidth {
		peak := state[query]
		for key := range keys {
			peak = maxOr(peak, scores[key*panelWidth+query])
		}
		weigh := func(score float32) float32 {
			return exp2(constants, maxOr(constant(constants, leastExponent), float32((score-peak)*constant(constants, log2E))))
		}

		factor := weigh(state[query])
		sum := float32(state[panelWidth+query] * factor)
		for key := range keys {
			score := &scores[key*panelWidth+query]
			*score = weigh(*score)
			sum += *score
		}
		state[query] = peak
		state[panelWidth+query] = sum
		state[2*panelWidth+query] = factor
	}
}

// scaleColumns multiplies each column of a panel by its factor.
func scaleColumns(x, factors []float32, rows int) {
	for i := range rows * panelWidth {
		x[i] *= factors[i%panelWidth]
	}
}

// rotate turns each number in the first half of x with its partner in the second half. out may be x.
func rotate(out, x, cosines, sines []float32, pairs int) {
	for i := range pairs {
		first := x[i]
		second := x[pairs+i]
		out[i] = fma(-second, sines[i], float32(first*cosines[i]))
		out[pairs+i] = fma(first, sines[i], float32(second*cosines[i]))
	}
}

// square is the side of the squares in which a matrix is transposed.
const square = 8

// transpose sets out to the transposition of one square's rows of x, times scale.
func transpose(out, x []float32, squares, outStride, stride int, scale float32) {
	transposeAny(out, x, square, squares*square, outStride, stride, scale)
}

func transposeAny(out, x []float32, rows, columns, outStride, stride int, scale float32) {
	for row := range rows {
		for column, value := range x[row*stride:][:columns] {
			out[column*outStride+row] = value * scale
		}
	}
}
