package main

import (
	"math"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const quantizeSignature = "func(integers, scales []byte, x, balance []float32, groups int, flip uint32, floor, limit, unit float32) uint32"

// A quantizer writes the kernel that quantizes one row.
//
// That goes through the row twice, since each group would otherwise wait for a root and a division. The first pass leaves
// each block's factor where its integers are to be.
type quantizer struct {
	target
	format
	blocksInGroup                int
	integers, scales, x, balance reg.Register
}

// These are AVX2 registers in any instruction set.
var (
	floorRegister   = reg.Y12
	limitRegister   = reg.Y13
	unitRegister    = reg.Y14
	largestRegister = reg.Y15
)

// write takes what measures a group's blocks, each to a lane of the register returned, and what rounds one block.
func (q *quantizer) write(measure func() reg.VecPhysical, prepare func(), round func(block int, factor reg.VecPhysical)) {
	function("quantize"+q.format.name+q.target.name, quantizeSignature, func() {
		asm.VBROADCASTSS(parameter("floor"), floorRegister)
		asm.VBROADCASTSS(parameter("limit"), limitRegister)
		asm.VBROADCASTSS(parameter("unit"), unitRegister)
		zero(largestRegister)
		prepare()

		q.eachGroup(func() { q.storeScales(measure().AsX()) })
		q.eachGroup(func() {
			for block := range q.blocksInGroup {
				asm.VBROADCASTSS(at(q.integers, block*q.blockBytes()), q.vector(4))
				round(block, q.vector(4))
			}
		})

		spreadLargest(largestRegister, reg.Y0)
		largest := asm.GP32()
		asm.VMOVD(largestRegister.AsX(), largest)
		asm.Store(largest, asm.ReturnIndex(0))
	})
}

func (q *quantizer) eachGroup(group func()) {
	q.integers = pointer("integers")
	q.scales = pointer("scales")
	q.x = pointer("x")
	q.balance = pointer("balance")
	repeat(parameter("groups"), func() {
		group()
		advance(q.x, 4*groupSize)
		advance(q.balance, 4*groupSize)
		advance(q.integers, q.blocksInGroup*q.blockBytes())
		advance(q.scales, q.blocksInGroup*q.blockBytes())
	})
}

func (q *quantizer) storeScales(sizes reg.Register) {
	asm.VPMAXUD(sizes, largestRegister.AsX(), largestRegister.AsX())
	asm.VMAXPS(floorRegister.AsX(), sizes, sizes)
	asm.VDIVPS(sizes, limitRegister.AsX(), reg.X0)
	asm.VMULPS(unitRegister.AsX(), sizes, sizes)
	for block := range q.blocksInGroup {
		asm.VEXTRACTPS(operand.U8(block), sizes, at(q.scales, block*q.blockBytes()))
		asm.VEXTRACTPS(operand.U8(block), reg.X0, at(q.integers, block*q.blockBytes()))
	}
}

// load reads a group's vector, times its balance.
func (q *quantizer) load(vector int, into reg.VecPhysical) {
	asm.VMOVUPS(at(q.x, vector*q.bytes), into)
	asm.VMULPS(at(q.balance, vector*q.bytes), into, into)
}

// roundPair sets a register to the 16-bit integers of two vectors, which take turns in it four at a time.
func (q *quantizer) roundPair(first int, factor reg.VecPhysical, register int) reg.VecPhysical {
	for i := range 2 {
		v := q.vector(register + i)
		q.load(first+i, v)
		asm.VMULPS(factor, v, v)
		asm.VCVTPS2DQ(v, v)
	}
	asm.VPACKSSDW(q.vector(register+1), q.vector(register), q.vector(register))
	return q.vector(register)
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

// loadOrder sets the lanes of a register to up to 16 indices of four bits, the lowest first.
func loadOrder(indices uint64, widen func(operands ...operand.Op), into reg.VecPhysical) {
	var halves [2]uint64
	for i := range 16 {
		halves[i/8] |= (indices >> (4 * i) & 15) << (i % 8 * 8)
	}
	for i, half := range halves {
		asm.VPINSRQ(operand.U8(i), copyOf(operand.U64(half)), into.AsX(), into.AsX())
	}
	widen(into.AsX(), into)
}

func (t target) quantizeInt16() {
	q := &quantizer{target: t, format: int16Format, blocksInGroup: 4}
	inBlock := 4 * 32 / t.bytes
	order := t.vector(9)
	prepare := func() {
		if t == avx512 {
			loadOrder(0x75316420, asm.VPMOVZXBQ, order)
		}
	}
	q.write(q.norms, prepare, func(block int, factor reg.VecPhysical) {
		for i := range inBlock / 2 {
			integers := q.roundPair(block*inBlock+2*i, factor, 0)
			if t == avx512 {
				asm.VPERMQ(integers, order, integers)
			} else {
				asm.VPERMQ(operand.U8(0b11_01_10_00), integers, integers)
			}
			asm.VMOVUPS(integers, at(q.integers, block*q.blockBytes()+i*t.bytes))
		}
	})
}

// norms measures the four blocks of a group.
func (q *quantizer) norms() reg.VecPhysical {
	inHalf := 4 * 16 / q.bytes
	for block := range q.blocksInGroup {
		for i := range inHalf {
			squares := q.vector(i)
			second := q.vector(2)
			q.load(2*inHalf*block+i, squares)
			q.load(2*inHalf*block+inHalf+i, second)
			asm.VMULPS(squares, squares, squares)
			asm.VFMADD231PS(second, second, squares)
		}
		if q.target == avx512 {
			asm.VEXTRACTF64X4(operand.U8(1), reg.Z0, reg.Y1)
		}
		asm.VADDPS(reg.Y1, reg.Y0, avx2.vector(4+block))
	}
	asm.VHADDPS(reg.Y5, reg.Y4, reg.Y4)
	asm.VHADDPS(reg.Y7, reg.Y6, reg.Y6)
	asm.VHADDPS(reg.Y6, reg.Y4, reg.Y4)
	asm.VEXTRACTF128(operand.U8(1), reg.Y4, reg.X0)
	asm.VADDPS(reg.X0, reg.X4, reg.X4)
	asm.VSQRTPS(reg.X4, reg.X4)
	return reg.Y4
}

func (t target) quantizeInt8() {
	q := &quantizer{target: t, format: int8Format, blocksInGroup: 1}
	vectors := 4 * groupSize / t.bytes
	order := t.vector(9)
	flip := t.vector(10)
	magnitude := t.vector(11)
	prepare := func() {
		if t == avx512 {
			loadOrder(0xFB73_EA62_D951_C840, asm.VPMOVZXBD, order)
		} else {
			loadOrder(0x7362_5140, asm.VPMOVZXBD, order)
		}
		asm.VMOVQ(copyOf(operand.U32(math.MaxInt32)), magnitude.AsX())
		asm.VPBROADCASTD(magnitude.AsX(), magnitude)
		asm.VBROADCASTSS(parameter("flip"), flip)
	}
	peak := func() reg.VecPhysical {
		zero(reg.Y4)
		for i := range vectors {
			q.load(i, t.vector(0))
			asm.VANDPS(magnitude, t.vector(0), t.vector(0))
			asm.VPMAXUD(t.vector(0), t.vector(4), t.vector(4))
		}
		if t == avx512 {
			asm.VEXTRACTF64X4(operand.U8(1), reg.Z4, reg.Y0)
			asm.VPMAXUD(reg.Y0, reg.Y4, reg.Y4)
		}
		spreadLargest(reg.Y4, reg.Y0)
		return reg.Y4
	}

	q.write(peak, prepare, func(_ int, factor reg.VecPhysical) {
		for i := range vectors / 4 {
			integers := q.roundPair(4*i, factor, 0)
			asm.VPACKSSWB(q.roundPair(4*i+2, factor, 2), integers, integers)
			asm.VPERMD(integers, order, integers)
			asm.VXORPS(flip, integers, integers)
			asm.VMOVUPS(integers, at(q.integers, i*t.bytes))
		}
	})
}
