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
	one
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

// A chain is the registers in which one vector goes through a function. Each instruction waits for the one before, so the
// kernels write each for several chains in turn.
type chain struct {
	address          operand.Mem
	x, result, whole reg.VecPhysical
}

// chains is the vectors that go through a function together.
type chains struct {
	constants
	all   []chain
	spare reg.VecPhysical
}

// with loads a constant, and writes an instruction for each chain.
func (cs chains) with(place int, write func(c chain, constant reg.VecPhysical)) {
	asm.VMOVUPS(cs.get(place), cs.spare)
	for _, c := range cs.all {
		write(c, cs.spare)
	}
}

// polynomial sets result from x, with the terms that begin at a place, the highest first.
func (cs chains) polynomial(terms, degree int) {
	for _, c := range cs.all {
		asm.VMOVUPS(cs.get(terms), c.result)
	}
	for term := 1; term <= degree; term++ {
		cs.with(terms+term, func(c chain, term reg.VecPhysical) { asm.VFMADD213PS(term, c.x, c.result) })
	}
}

// exp2 sets result to 2 to the power of itself, which is from leastExponent to 0. It writes over x and whole.
func (cs chains) exp2() {
	cs.with(rounder, func(c chain, rounder reg.VecPhysical) {
		asm.VADDPS(rounder, c.result, c.whole)
		asm.VSUBPS(rounder, c.whole, c.x)
		asm.VSUBPS(c.x, c.result, c.x)
		asm.VPSLLD(operand.U8(23), c.whole, c.whole)
	})
	cs.polynomial(exp2Terms, exp2Degree)
	for _, c := range cs.all {
		asm.VMULPS(c.whole, c.result, c.result)
	}
}

// exp sets result to e to the power of itself, which is at most 0. It writes over x and whole.
func (cs chains) exp() {
	cs.with(log2E, func(c chain, factor reg.VecPhysical) { asm.VMULPS(factor, c.result, c.result) })
	// This keeps a NaN of its first operand.
	cs.with(leastExponent, func(c chain, least reg.VecPhysical) { asm.VMAXPS(c.result, least, c.result) })
	cs.exp2()
}

// newChains gives registers to some vectors, from the first that is free.
func (t target) newChains(c constants, firstFree int, addresses []operand.Mem) chains {
	cs := chains{constants: c, spare: t.vector(firstFree)}
	for i, address := range addresses {
		first := firstFree + 1 + 3*i
		cs.all = append(cs.all, chain{address: address, x: t.vector(first), result: t.vector(first + 1), whole: t.vector(first + 2)})
	}
	return cs
}

// eachBatch runs visit on the vectors of rows that are a panel wide, with as many whole rows at once as registers allow.
func (t target) eachBatch(x, rows, stride reg.Register, visit func(addresses []operand.Mem)) {
	heights := []int{1}
	if t == avx512 {
		heights = []int{4, 1}
	}
	starts := rowAddresses(x, stride)
	for _, height := range heights {
		whileAtLeast(rows, height, func() {
			var addresses []operand.Mem
			for i := range height * t.vectorsInStep() {
				addresses = append(addresses, starts[i/t.vectorsInStep()].Offset(i%t.vectorsInStep()*t.bytes))
			}
			visit(addresses)
			asm.LEAQ(starts[height], x)
		})
	}
}

// eachVector runs visit on the vectors of rows that are a panel wide, one after the other.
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
		table := constants{pointer("constants")}
		t.eachBatch(pointer("x"), integer("rows"), floatStride("stride"), func(addresses []operand.Mem) {
			cs := t.newChains(table, 0, addresses)
			cs.with(signBit, func(c chain, sign reg.VecPhysical) { asm.VANDNPS(c.address, sign, c.x) })
			cs.with(geluLimit, func(c chain, limit reg.VecPhysical) { asm.VMINPS(limit, c.x, c.x) })
			cs.polynomial(geluTerms, geluDegree)
			cs.exp2()
			cs.passShare()
		})
	})
}

func (t target) silu() {
	function("silu"+t.name, "func(x, constants []float32, rows, stride int)", func() {
		table := constants{pointer("constants")}
		t.eachBatch(pointer("x"), integer("rows"), floatStride("stride"), func(addresses []operand.Mem) {
			cs := t.newChains(table, 0, addresses)
			cs.with(signBit, func(c chain, sign reg.VecPhysical) { asm.VORPS(c.address, sign, c.result) })
			cs.exp()
			cs.with(one, func(c chain, one reg.VecPhysical) {
				asm.VADDPS(one, c.result, c.x)
				asm.VDIVPS(c.x, c.result, c.result)
			})
			cs.passShare()
		})
	})
}

// passShare multiplies the vector at each address by result where it is negative, and elsewhere by the rest of 1.
func (cs chains) passShare() {
	cs.with(signBit, func(c chain, sign reg.VecPhysical) { asm.VANDPS(c.address, sign, c.x) })
	cs.with(half, func(c chain, half reg.VecPhysical) {
		asm.VSUBPS(c.result, half, c.result)
		asm.VXORPS(c.x, c.result, c.result)
		asm.VADDPS(half, c.result, c.result)
	})
	for _, c := range cs.all {
		asm.VMULPS(c.address, c.result, c.result)
		asm.VMOVUPS(c.result, c.address)
	}
}

func (t target) gate() {
	function("gate"+t.name, "func(x, factors []float32, rows, stride int)", func() {
		factors := pointer("factors")
		product := t.vector(0)
		t.eachVector(pointer("x"), parameter("rows"), floatStride("stride"), func(_ int, address operand.Mem) {
			asm.VMOVUPS(address, product)
			asm.VMULPS(at(factors, 0), product, product)
			asm.VMOVUPS(product, address)
			advance(factors, t.bytes)
		})
	})
}

func (t target) relu() {
	function("relu"+t.name, "func(x []float32, rows, stride int)", func() {
		zeros := t.vector(0)
		x := t.vector(1)
		zero(zeros)
		t.eachVector(pointer("x"), parameter("rows"), floatStride("stride"), func(_ int, address operand.Mem) {
			asm.VMAXPS(address, zeros, x) // which keeps a NaN of its first operand
			asm.VMOVUPS(x, address)
		})
	})
}
