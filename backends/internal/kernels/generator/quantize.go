package main

import (
	"math"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The kernels here take a small share of the time, so every instruction set runs them in AVX2.

const quantizeSignature = "func(integers, scales []byte, x, balance []float32, groups int, flip uint32, floor, limit, unit float32) uint32"

// A quantizer has what the kernels of the two formats share.
type quantizer struct {
	integers, scales, x, balance reg.Register
	floor, limit, unit, largest  reg.VecPhysical
}

// quantize writes a kernel that runs group on each groupSize numbers of a row.
func quantize(f format, blocksInGroup int, prepare func(), group func(q quantizer)) {
	function("quantize"+f.name+"AVX2", quantizeSignature, func() {
		q := quantizer{
			integers: pointer("integers"),
			scales:   pointer("scales"),
			x:        pointer("x"),
			balance:  pointer("balance"),
			floor:    reg.Y12,
			limit:    reg.Y13,
			unit:     reg.Y14,
			largest:  reg.Y15,
		}
		asm.VBROADCASTSS(parameter("floor"), q.floor)
		asm.VBROADCASTSS(parameter("limit"), q.limit)
		asm.VBROADCASTSS(parameter("unit"), q.unit)
		avx2.zero(q.largest)
		prepare()

		repeat(parameter("groups"), func() {
			group(q)
			advance(q.x, 4*groupSize)
			advance(q.balance, 4*groupSize)
			advance(q.integers, blocksInGroup*f.blockBytes())
			advance(q.scales, blocksInGroup*f.blockBytes())
		})

		spreadLargest(q.largest, reg.Y0)
		largest := asm.GP32()
		asm.VMOVD(q.largest.AsX(), largest)
		asm.Store(largest, asm.ReturnIndex(0))
	})
}

// load reads a group's vector, times its balance.
func (q quantizer) load(vector int, into reg.VecPhysical) {
	asm.VMOVUPS(at(q.x, 32*vector), into)
	asm.VMULPS(at(q.balance, 32*vector), into, into)
}

// round sets the first four registers to the integers of four vectors.
func (q quantizer) round(first int, factor reg.VecPhysical) {
	for i := range 4 {
		v := avx2.vector(i)
		q.load(first+i, v)
		asm.VMULPS(factor, v, v)
		asm.VCVTPS2DQ(v, v)
	}
	asm.VPACKSSDW(reg.Y1, reg.Y0, reg.Y0)
	asm.VPACKSSDW(reg.Y3, reg.Y2, reg.Y2)
}

// spreadLargest gives each lane the largest of all, as unsigned integers.
func spreadLargest(v, spare reg.VecPhysical) {
	asm.VPERM2F128(operand.U8(1), v, v, spare)
	asm.VPMAXUD(spare, v, v)
	for _, order := range []operand.U8{0b01_00_11_10, 0b10_11_00_01} {
		asm.VPSHUFD(order, v, spare)
		asm.VPMAXUD(spare, v, v)
	}
}

func quantizeInt16() {
	const blocks = 4
	quantize(int16Format, blocks, func() {}, func(q quantizer) {
		for block := range blocks {
			squares := avx2.vector(4 + block)
			avx2.zero(squares)
			for i := range 4 {
				q.load(4*block+i, reg.Y0)
				asm.VFMADD231PS(reg.Y0, reg.Y0, squares)
			}
		}

		// Each half of norms gets a lane for each block.
		norms := reg.Y4
		factors := reg.Y5
		asm.VHADDPS(reg.Y5, reg.Y4, reg.Y4)
		asm.VHADDPS(reg.Y7, reg.Y6, reg.Y6)
		asm.VHADDPS(reg.Y6, reg.Y4, norms)
		asm.VPERM2F128(operand.U8(1), norms, norms, reg.Y0)
		asm.VADDPS(reg.Y0, norms, norms)
		asm.VSQRTPS(norms, norms)
		asm.VPMAXUD(norms, q.largest, q.largest)
		asm.VMAXPS(q.floor, norms, norms)
		asm.VDIVPS(norms, q.limit, factors)
		asm.VMULPS(q.unit, norms, norms)

		for block := range blocks {
			offset := block * int16Format.blockBytes()
			asm.VEXTRACTPS(operand.U8(block), norms.AsX(), at(q.scales, offset))
			asm.VPERMILPS(operand.U8(block*0b01_01_01_01), factors, reg.Y6)
			q.round(4*block, reg.Y6)
			for i, packed := range []reg.VecPhysical{reg.Y0, reg.Y2} {
				asm.VPERMQ(operand.U8(0b11_01_10_00), packed, packed)
				asm.VMOVUPS(packed, at(q.integers, offset+32*i))
			}
		}
	})
}

func quantizeInt8() {
	order := reg.Y9
	flip := reg.Y10
	magnitude := reg.Y11
	prepare := func() {
		bits := asm.GP64()
		asm.MOVQ(operand.U64(0x07_03_06_02_05_01_04_00), bits)
		asm.VMOVQ(bits, order.AsX())
		asm.VPMOVZXBD(order.AsX(), order)
		asm.MOVQ(operand.U32(math.MaxInt32), bits)
		asm.VMOVQ(bits, magnitude.AsX())
		asm.VPBROADCASTD(magnitude.AsX(), magnitude)
		asm.VBROADCASTSS(parameter("flip"), flip)
	}

	quantize(int8Format, 1, prepare, func(q quantizer) {
		peak := reg.Y4
		factor := reg.Y5
		avx2.zero(peak)
		for i := range groupSize / 8 {
			q.load(i, reg.Y0)
			asm.VPAND(magnitude, reg.Y0, reg.Y0)
			asm.VPMAXUD(reg.Y0, peak, peak)
		}
		spreadLargest(peak, reg.Y0)
		asm.VPMAXUD(peak, q.largest, q.largest)
		asm.VMAXPS(q.floor, peak, peak)
		asm.VDIVPS(peak, q.limit, factor)
		asm.VMULPS(q.unit, peak, peak)
		asm.VMOVSS(peak.AsX(), at(q.scales, 0))

		for i := range groupSize / 32 {
			q.round(4*i, factor)
			asm.VPACKSSWB(reg.Y2, reg.Y0, reg.Y0)
			asm.VPERMD(reg.Y0, order, reg.Y0)
			asm.VPXOR(flip, reg.Y0, reg.Y0)
			asm.VMOVUPS(reg.Y0, at(q.integers, 32*i))
		}
	})
}
