package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// softmax writes the kernel that takes a chunk of scores to weights. state has the peaks, the sums and the factors.
func (t target) softmax() {
	function("softmax"+t.name, "func(scores, state, constants []float32, keys int)", func() {
		state := pointer("state")
		vectors := t.vectorsInStep()
		inState := func(row, i int) operand.Mem { return at(state, row*stepBytes+i%vectors*t.bytes) }
		table := constants{pointer("constants")}

		// The earlier peaks wait in the place of the factors, which they become.
		var earlier []operand.Mem
		for i := range vectors {
			asm.VMOVUPS(inState(0, i), t.vector(i))
			asm.VMOVUPS(t.vector(i), inState(2, i))
			earlier = append(earlier, inState(2, i))
		}
		t.eachVector(pointer("scores"), parameter("keys"), operand.I32(stepBytes), func(i int, score operand.Mem) {
			asm.VMAXPS(score, t.vector(i), t.vector(i))
		})
		for i := range vectors {
			asm.VMOVUPS(t.vector(i), inState(0, i))
		}

		// weigh puts in the place of each score e to the power of that score less its peak, and combines that with the sum.
		weigh := func(addresses []operand.Mem, combine func(operands ...operand.Op)) {
			cs := t.newChains(table, 0, addresses)
			for i, c := range cs.all {
				asm.VMOVUPS(c.address, c.result)
				asm.VSUBPS(inState(0, i), c.result, c.result)
			}
			cs.exp()
			for i := range vectors {
				asm.VMOVUPS(inState(1, i), cs.spare)
				for at := i; at < len(cs.all); at += vectors {
					asm.VMOVUPS(cs.all[at].result, cs.all[at].address)
					combine(cs.all[at].result, cs.spare, cs.spare)
				}
				asm.VMOVUPS(cs.spare, inState(1, i))
			}
		}
		weigh(earlier, asm.VMULPS)
		t.eachBatch(pointer("scores"), integer("keys"), copyOf(operand.U32(stepBytes)), func(addresses []operand.Mem) {
			weigh(addresses, asm.VADDPS)
		})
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
