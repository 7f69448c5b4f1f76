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
			tail := exp2(constants, polynomial(constants, size, geluTerms, geluDegree))
			aboveHalf := constant(constants, half) - tail
			if math.Float32bits(value)&math.Float32bits(constant(constants, signBit)) != 0 {
				aboveHalf = -aboveHalf
			}
			values[i] = value * (aboveHalf + constant(constants, half))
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
