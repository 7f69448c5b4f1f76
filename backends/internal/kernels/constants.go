package kernels

import (
	"math"
	"slices"
)

// The places of the constants that the kernels read. The generator has the same list.
const (
	signBit = iota
	half
	one
	log2E
	// leastExponent is the power of 2 that exp2 takes to 0.
	leastExponent
	// rounder is so large that adding it rounds to an integer, and leaves a float's exponent in the lowest bits.
	rounder
	// geluLimit is the size beyond which GELU is x or 0.
	geluLimit
	exp2Terms
	geluTerms = exp2Terms + exp2Degree + 1

	exp2Degree = 5
	geluDegree = 7

	// constantCopies of each constant fill the widest vector.
	constantCopies = 16
)

// The polynomials are minimax fits, with the highest term first. That of exp2 is within 1e-7 of 2^x from -0.5 to 0.5.
// The others give log2 of the share of x that GELU lets through at -x, such that GELU is within 1e-7 and 7e-7.
var (
	sharedConstants = []float32{
		float32(math.Copysign(0, -1)), 0.5, 1, math.Log2E, -127, 3<<22 + 127, 6,
		0.00132647424, 0.00967151765, 0.0555073358, 0.240222424, 0.693147004, 1,
	}
	erfConstants = newConstants(
		6.46730541e-06, -3.61835409e-05, -0.0004794673, 0.00747754984, -0.0527529381, -0.459136248, -1.15111172, -1)
	tanhConstants = newConstants(
		0.000121357873, -0.000912981399, 7.36404108e-05, 0.00860558823, -0.0526090451, -0.458766907, -1.15115762, -1)
)

func newConstants(geluPolynomial ...float32) []float32 {
	values := slices.Concat(sharedConstants, geluPolynomial)
	table := new(buffer).floats(constantCopies * len(values))
	for i := range table {
		table[i] = values[i/constantCopies]
	}
	return table
}
