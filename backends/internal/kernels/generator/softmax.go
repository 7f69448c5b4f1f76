package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// softmax writes the kernel that takes a chunk of scores to weights. state has the peaks, the sums and the factors.
func (t target) softmax() {
	function("softmax"+t.name, "func(scores, state, constants []float32, keys int)", func() {
		c := constants{pointer("constants")}
		state := pointer("state")
		peak := func(i int) reg.VecPhysical { return t.vector(i) }
		sum := func(i int) reg.VecPhysical { return t.vector(4 + i) }
		x := t.vector(8)
		weight := t.vector(9)
		least := t.vector(10)
		asm.VMOVUPS(c.get(leastExponent), least)

		// weigh sets weight to e to the power of a score less its peak.
		weigh := func(i int, score operand.Mem) {
			asm.VMOVUPS(score, x)
			asm.VSUBPS(peak(i), x, x)
			asm.VMULPS(c.get(log2E), x, x)
			asm.VMAXPS(x, least, x) // which keeps a NaN of its first operand
			c.exp2(weight, x, t.vector(11))
		}

		for i := range t.vectorsInStep() {
			asm.VMOVUPS(at(state, i*t.bytes), peak(i))
		}
		t.eachVector(pointer("scores"), parameter("keys"), operand.I32(stepBytes), func(i int, score operand.Mem) {
			asm.VMAXPS(score, peak(i), peak(i))
		})

		for i := range t.vectorsInStep() {
			weigh(i, at(state, i*t.bytes))
			asm.VMOVUPS(peak(i), at(state, i*t.bytes))
			asm.VMOVUPS(weight, at(state, 2*stepBytes+i*t.bytes))
			asm.VMULPS(at(state, stepBytes+i*t.bytes), weight, sum(i))
		}
		t.eachVector(pointer("scores"), parameter("keys"), operand.I32(stepBytes), func(i int, score operand.Mem) {
			weigh(i, score)
			asm.VMOVUPS(weight, score)
			asm.VADDPS(weight, sum(i), sum(i))
		})
		for i := range t.vectorsInStep() {
			asm.VMOVUPS(sum(i), at(state, stepBytes+i*t.bytes))
		}
	})
}

func (t target) scaleColumns() {
	function("scaleColumns"+t.name, "func(x, factors []float32, rows int)", func() {
		factors := pointer("factors")
		for i := range t.vectorsInStep() {
			asm.VMOVUPS(at(factors, i*t.bytes), t.vector(i))
		}
		product := t.vector(4)
		t.eachVector(pointer("x"), parameter("rows"), operand.I32(stepBytes), func(i int, address operand.Mem) {
			asm.VMULPS(address, t.vector(i), product)
			asm.VMOVUPS(product, address)
		})
	})
}
