package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/reg"
)

// rotate writes the kernel that turns a head's pairs of channels. Their number is a multiple of 8.
func rotate() {
	function("rotateAVX2", "func(out, x, cosines, sines []float32, pairs int)", func() {
		out := pointer("out")
		x := pointer("x")
		cosines := pointer("cosines")
		sines := pointer("sines")
		halfway := floatStride("pairs")

		whileAtLeast(integer("pairs"), 8, func() {
			first := reg.Y0
			second := reg.Y1
			asm.VMOVUPS(at(x, 0), first)
			asm.VMOVUPS(at(x, 0).Idx(halfway, 1), second)

			asm.VMULPS(at(cosines, 0), first, reg.Y2)
			asm.VFNMADD231PS(at(sines, 0), second, reg.Y2)
			asm.VMOVUPS(reg.Y2, at(out, 0))

			asm.VMULPS(at(cosines, 0), second, reg.Y3)
			asm.VFMADD231PS(at(sines, 0), first, reg.Y3)
			asm.VMOVUPS(reg.Y3, at(out, 0).Idx(halfway, 1))

			for _, address := range []reg.Register{out, x, cosines, sines} {
				advance(address, 32)
			}
		})
	})
}
