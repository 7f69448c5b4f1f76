package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func runsAtMost() {
	function("runsAtMostAVX2", "func(x []float32, runs int, limit float32) int", func() {
		const lessOrUnordered = 0x19
		limit := reg.Y2
		asm.VBROADCASTSS(parameter("limit"), limit)
		x := pointer("x")
		left := integer("runs")
		found := newLabel("found")
		whileAtLeast(left, 1, func() {
			zero(reg.Y0)
			for i := range avx2.vectorsInStep() {
				asm.VCMPPS(operand.U8(lessOrUnordered), at(x, 32*i), limit, reg.Y1)
				asm.VORPS(reg.Y1, reg.Y0, reg.Y0)
			}
			asm.VTESTPS(reg.Y0, reg.Y0)
			asm.JNZ(found)
			advance(x, stepBytes)
		})
		place(found)
		passed := integer("runs")
		asm.SUBQ(left, passed)
		asm.Store(passed, asm.ReturnIndex(0))
	})
}
