package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These kernels wait for memory, so wider vectors would gain nothing. The width of their rows is a multiple of 8.

// rowPieces are the numbers of vectors that are taken from a row at once, for as long as it has that many.
var rowPieces = []int{8, 1}

func dotRows() {
	function("dotRowsAVX2", "func(out, x, rows, ahead []float32, count, width int)", func() {
		out := pointer("out")
		rows := pointer("rows")
		ahead := pointer("ahead")
		sum := reg.Y0
		repeat(parameter("count"), func() {
			zero(sum)
			x := pointer("x")
			left := integer("width")
			for _, vectors := range rowPieces {
				whileAtLeast(left, 8*vectors, func() {
					for i := range vectors {
						asm.VMOVUPS(at(rows, 32*i), reg.Y1)
						asm.VFMADD231PS(at(x, 32*i), reg.Y1, sum)
						if i%2 == 0 {
							asm.PREFETCHT1(at(ahead, 32*i))
						}
					}
					for _, address := range []reg.Register{x, rows, ahead} {
						advance(address, 32*vectors)
					}
				})
			}
			addByHalves(sum, reg.Y1)
			asm.VMOVSS(sum.AsX(), at(out, 0))
			advance(out, 4)
		})
	})
}

func mixRows() {
	function("mixRowsAVX2", "func(out, weights, rows []float32, count, width int, scale float32)", func() {
		out := pointer("out")
		columns := pointer("rows")
		stride := floatStride("width")
		left := integer("width")
		factor := reg.Y8
		for _, vectors := range rowPieces {
			whileAtLeast(left, 8*vectors, func() {
				for i := range vectors {
					zero(avx2.vector(i))
				}
				weight := pointer("weights")
				row := copyOf(columns)
				repeat(parameter("count"), func() {
					asm.VBROADCASTSS(at(weight, 0), factor)
					for i := range vectors {
						asm.VFMADD231PS(at(row, 32*i), factor, avx2.vector(i))
					}
					advance(weight, 4)
					asm.ADDQ(stride, row)
				})

				asm.VBROADCASTSS(parameter("scale"), factor)
				for i := range vectors {
					asm.VMULPS(factor, avx2.vector(i), avx2.vector(i))
					asm.VMOVUPS(avx2.vector(i), at(out, 32*i))
				}
				advance(out, 32*vectors)
				advance(columns, 32*vectors)
			})
		}
	})
}

// addByHalves sets each lane of a vector to the sum of all 8.
func addByHalves(sum, spare reg.VecPhysical) {
	asm.VPERM2F128(operand.U8(1), sum, sum, spare)
	asm.VADDPS(spare, sum, sum)
	for _, order := range []operand.U8{0b01_00_11_10, 0b10_11_00_01} {
		asm.VPERMILPS(order, sum, spare)
		asm.VADDPS(spare, sum, sum)
	}
}
