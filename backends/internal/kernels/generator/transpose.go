package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// transpose writes the kernel that transposes and scales eight rows, a square of 8 by 8 at a time.
func transpose() {
	function("transposeAVX2", "func(out, x []float32, squares, outStride, stride int, scale float32)", func() {
		scale := reg.Y15
		asm.VBROADCASTSS(parameter("scale"), scale)
		x := pointer("x")
		rows := rowAddresses(x, floatStride("stride"))
		out := pointer("out")
		outStride := floatStride("outStride")

		repeat(parameter("squares"), func() {
			for range 2 {
				for _, column := range transposeFourColumns(rows) {
					asm.VMULPS(scale, column, column)
					asm.VMOVUPS(column, at(out, 0))
					asm.ADDQ(outStride, out)
				}
				advance(x, 16)
			}
		})
	})
}

// transposeFourColumns returns the registers that hold the first four columns of eight rows.
func transposeFourColumns(rows []operand.Mem) []reg.VecPhysical {
	for i := range 4 {
		v := avx2.vector(i)
		asm.VMOVUPS(rows[i], v.AsX())
		asm.VINSERTF128(operand.U8(1), rows[4+i], v, v)
	}
	asm.VUNPCKLPS(reg.Y1, reg.Y0, reg.Y4)
	asm.VUNPCKHPS(reg.Y1, reg.Y0, reg.Y5)
	asm.VUNPCKLPS(reg.Y3, reg.Y2, reg.Y6)
	asm.VUNPCKHPS(reg.Y3, reg.Y2, reg.Y7)
	asm.VUNPCKLPD(reg.Y6, reg.Y4, reg.Y0)
	asm.VUNPCKHPD(reg.Y6, reg.Y4, reg.Y1)
	asm.VUNPCKLPD(reg.Y7, reg.Y5, reg.Y2)
	asm.VUNPCKHPD(reg.Y7, reg.Y5, reg.Y3)
	return []reg.VecPhysical{reg.Y0, reg.Y1, reg.Y2, reg.Y3}
}
