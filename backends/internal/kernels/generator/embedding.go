package main

import (
	asm "github.com/mmcloughlin/avo/build"
)

// addedLanes is the package's constant of that name.
const addedLanes = 16

// addRows keeps as many of the sums in registers as fit, and reads that part of every row before it goes on.
func (t target) addRows() {
	function("addRows"+t.name, "func(sum, table, weights []float32, rows []int32, count, width, stride int)", func() {
		sum := pointer("sum")
		columns := pointer("table")
		stride := floatStride("stride")
		left := integer("width")
		lanes := t.bytes / 4
		most := 8
		if t.isAVX512() {
			most = 16
		}
		factor := t.vector(most)
		for vectors := most; vectors*lanes >= addedLanes; vectors /= 2 {
			whileAtLeast(left, lanes*vectors, func() {
				for i := range vectors {
					asm.VMOVUPS(at(sum, t.bytes*i), t.vector(i))
				}
				weight := pointer("weights")
				id := pointer("rows")
				repeat(parameter("count"), func() {
					row := asm.GP64()
					asm.MOVLQSX(at(id, 0), row)
					asm.IMULQ(stride, row)
					asm.ADDQ(columns, row)
					asm.VBROADCASTSS(at(weight, 0), factor)
					for i := range vectors {
						asm.VFMADD231PS(at(row, t.bytes*i), factor, t.vector(i))
					}
					advance(weight, 4)
					advance(id, 4)
				})
				for i := range vectors {
					asm.VMOVUPS(t.vector(i), at(sum, t.bytes*i))
				}
				advance(sum, t.bytes*vectors)
				advance(columns, t.bytes*vectors)
			})
		}
	})
}
