package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The places of the numbers in the package's constants, each of which fills 64 bytes.
const (
	signBit = iota
	half
	log2E
	leastExponent
	rounder
	geluLimit
	exp2Terms
	geluTerms = exp2Terms + exp2Degree + 1

	exp2Degree = 5
	geluDegree = 7
)

// constants is the address of that table.
type constants struct{ reg.Register }

func (c constants) get(place int) operand.Mem { return at(c.Register, 64*place) }

// polynomial sets result from x, with the terms that begin at a place, the highest first.
func (c constants) polynomial(result, x reg.VecPhysical, terms, degree int) {
	asm.VMOVUPS(c.get(terms), result)
	for term := 1; term <= degree; term++ {
		asm.VFMADD213PS(c.get(terms+term), x, result)
	}
}

// exp2 sets result to 2 to the power of x, which is from leastExponent to 0. It writes over x and whole.
func (c constants) exp2(result, x, whole reg.VecPhysical) {
	asm.VADDPS(c.get(rounder), x, whole)
	asm.VSUBPS(c.get(rounder), whole, result)
	asm.VSUBPS(result, x, x)
	c.polynomial(result, x, exp2Terms, exp2Degree)
	asm.VPSLLD(operand.U8(23), whole, whole)
	asm.VMULPS(whole, result, result)
}

// eachVector runs visit on the vectors of rows that are a panel wide.
func (t target) eachVector(x reg.Register, rows, stride operand.Op, visit func(index int, address operand.Mem)) {
	repeat(rows, func() {
		for i := range t.vectorsInStep() {
			visit(i, at(x, i*t.bytes))
		}
		asm.ADDQ(stride, x)
	})
}

func (t target) gelu() {
	function("gelu"+t.name, "func(x, constants []float32, rows, stride int)", func() {
		c := constants{pointer("constants")}
		x := t.vector(0)
		sign := t.vector(1)
		size := t.vector(2)
		exponent := t.vector(3)
		share := t.vector(4)
		halves := t.vector(5)
		asm.VMOVUPS(c.get(half), halves)

		t.eachVector(pointer("x"), parameter("rows"), floatStride("stride"), func(_ int, address operand.Mem) {
			asm.VMOVUPS(address, x)
			asm.VANDPS(c.get(signBit), x, sign)
			asm.VXORPS(sign, x, size)
			asm.VMINPS(c.get(geluLimit), size, size)
			c.polynomial(exponent, size, geluTerms, geluDegree)
			c.exp2(share, exponent, size)
			asm.VSUBPS(share, halves, share)
			asm.VXORPS(sign, share, share)
			asm.VADDPS(halves, share, share)
			asm.VMULPS(share, x, x)
			asm.VMOVUPS(x, address)
		})
	})
}

func (t target) relu() {
	function("relu"+t.name, "func(x []float32, rows, stride int)", func() {
		zero := t.vector(0)
		x := t.vector(1)
		t.zero(zero)
		t.eachVector(pointer("x"), parameter("rows"), floatStride("stride"), func(_ int, address operand.Mem) {
			asm.VMAXPS(address, zero, x) // which keeps a NaN of its first operand
			asm.VMOVUPS(x, address)
		})
	})
}
