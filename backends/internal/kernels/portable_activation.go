package kernels

import "math"

func constant(constants []float32, place int) float32 { return constants[place*constantCopies] }

func polynomial(constants []float32, x float32, terms, degree int) float32 {
	result := constant(constants, terms)
	for term := 1; term <= degree; term++ {
		result = fma(result, x, constant(constants, terms+term))
	}
	return result
}

// exp2 returns 2 to the power of x, which is from leastExponent to 0.
func exp2(constants []float32, x float32) float32 {
	shifted := x + constant(constants, rounder)
	fraction := x - (shifted - constant(constants, rounder))
	return float32(polynomial(constants, fraction, exp2Terms, exp2Degree) * math.Float32frombits(math.Float32bits(shifted)<<23))
}

// gelu applies, to rows that are a panel wide, the form of GELU whose polynomial is among the constants.
func gelu(x, constants []float32, rows, stride int) {
	for row := range rows {
		values := x[row*stride:][:panelWidth]
		for i, value := range values {
			size := min(float32(math.Abs(float64(value))), constant(constants, geluLimit))
			values[i] = passShare(constants, value, exp2(constants, polynomial(constants, size, geluTerms, geluDegree)))
		}
	}
}

// silu multiplies each number of rows that are a panel wide by its sigmoid.
func silu(x, constants []float32, rows, stride int) {
	for row := range rows {
		values := x[row*stride:][:panelWidth]
		for i, value := range values {
			exponent := float32(-float32(math.Abs(float64(value))) * constant(constants, log2E))
			power := exp2(constants, maxOr(constant(constants, leastExponent), exponent))
			values[i] = passShare(constants, value, power/(power+constant(constants, one)))
		}
	}
}

// passShare returns x times tail if x is negative, and otherwise x times the rest of 1.
func passShare(constants []float32, x, tail float32) float32 {
	aboveHalf := constant(constants, half) - tail
	if math.Float32bits(x)&math.Float32bits(constant(constants, signBit)) != 0 {
		aboveHalf = -aboveHalf
	}
	return x * (aboveHalf + constant(constants, half))
}

// gate multiplies rows that are a panel wide by those of a panel.
func gate(x, factors []float32, rows, stride int) {
	for row := range rows {
		for i, factor := range factors[row*panelWidth:][:panelWidth] {
			x[row*stride+i] *= factor
		}
	}
}

// relu clears the negative numbers of rows that are a panel wide.
func relu(x []float32, rows, stride int) {
	for row := range rows {
		values := x[row*stride:][:panelWidth]
		for i, value := range values {
			values[i] = maxOr(0, value)
		}
	}
}
