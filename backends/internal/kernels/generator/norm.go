package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// normalize writes the kernel that normalizes one row, whose width is a multiple of 8.
func normalize() {
	function("normalizeAVX2", "func(out, x, scale, shift []float32, width int, meanShare, squareShare, epsilon float32)", func() {
		mean := reg.Y5
		factor := reg.Y6
		v := reg.Y4

		sumRow(mean, "meanShare", func(sum reg.VecPhysical, x operand.Mem) { asm.VADDPS(x, sum, sum) })
		sumRow(factor, "squareShare", func(sum reg.VecPhysical, x operand.Mem) {
			asm.VSUBPS(x, mean, v)
			asm.VFMADD231PS(v, v, sum)
		})
		asm.VBROADCASTSS(parameter("epsilon"), v)
		asm.VADDPS(v, factor, factor)
		asm.VSQRTPS(factor, factor)
		asm.VBROADCASTSS(asm.ConstData("one", operand.F32(1)), v)
		asm.VDIVPS(factor, v, factor)

		addresses := []reg.Register{pointer("out"), pointer("x"), pointer("scale"), pointer("shift")}
		offset := asm.GP64()
		asm.XORQ(offset, offset)
		of := func(i int) operand.Mem { return operand.Mem{Base: addresses[i], Index: offset, Scale: 1} }
		whileAtLeast(integer("width"), 8, func() {
			asm.VMOVUPS(of(1), v)
			asm.VSUBPS(mean, v, v)
			asm.VMULPS(factor, v, v)
			asm.VMOVUPS(of(3), reg.Y0)
			asm.VFMADD231PS(of(2), v, reg.Y0)
			asm.VMOVUPS(reg.Y0, of(0))
			advance(offset, 32)
		})
	})
}

// sumRow sets each lane of result to a sum over the row, times a parameter. It writes over the first four registers.
func sumRow(result reg.VecPhysical, share string, add func(sum reg.VecPhysical, x operand.Mem)) {
	for i := range 4 {
		zero(avx2.vector(i))
	}
	x := pointer("x")
	left := integer("width")
	for _, vectors := range []int{4, 1} {
		whileAtLeast(left, 8*vectors, func() {
			for i := range vectors {
				add(avx2.vector(i), at(x, 32*i))
			}
			advance(x, 32*vectors)
		})
	}

	asm.VADDPS(reg.Y2, reg.Y0, reg.Y0)
	asm.VADDPS(reg.Y3, reg.Y1, reg.Y1)
	asm.VADDPS(reg.Y1, reg.Y0, reg.Y0)
	addByHalves(reg.Y0, reg.Y1)
	asm.VBROADCASTSS(parameter(share), result)
	asm.VMULPS(reg.Y0, result, result)
}
