package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A target is an instruction set. Kernels name their vector registers by number, and leave the others to avo.
type target struct {
	name string
	// bytes is the size of a vector.
	bytes int
	// hasVNNI says that one instruction multiplies integers and adds them to a sum.
	hasVNNI bool
}

var (
	avx512   = target{name: "AVX512", bytes: 64, hasVNNI: true}
	avx512BW = target{name: "AVX512BW", bytes: 64}
	avxVNNI  = target{name: "AVXVNNI", bytes: 32, hasVNNI: true}
	avx2     = target{name: "AVX2", bytes: 32}
)

// isAVX512 reports whether there are 32 registers of 64 bytes.
func (t target) isAVX512() bool { return t.bytes == avx512.bytes }

// vector returns a register at the target's width.
func (t target) vector(number int) reg.VecPhysical {
	spec := reg.S256
	if t.isAVX512() {
		spec = reg.S512
	}
	return reg.Vector.Lookup(reg.Index(number), spec).(reg.VecPhysical)
}

// vectorsInStep is how many vectors hold a panel's columns.
func (t target) vectorsInStep() int { return stepBytes / t.bytes }

func zero(v reg.VecPhysical) {
	if v.PhysicalIndex() > 15 {
		asm.VPXORD(v, v, v)
	} else {
		asm.VPXOR(v.AsX(), v.AsX(), v.AsX()) // which clears the whole register
	}
}

// vexVNNI writes an instruction of AVX-VNNI as bytes. Go's assembler would give it the encoding of AVX-512.
func vexVNNI(opcode uint32, signed, other, sum reg.VecPhysical) {
	const (
		prefix       = 0xC4
		opcodeMap    = 0x02
		noIndex      = 0x40
		wideWith66   = 0x05
		registerPair = 0xC0
	)
	destination := uint32(sum.PhysicalIndex())
	first := uint32(other.PhysicalIndex())
	second := uint32(signed.PhysicalIndex())

	highBits := (^destination>>3&1)<<7 | noIndex | (^second>>3&1)<<5 | opcodeMap
	operandBits := (^first&15)<<3 | wideWith66
	head := prefix | highBits<<8 | operandBits<<16 | opcode<<24
	tail := registerPair | (destination&7)<<3 | second&7
	asm.Instruction(&ir.Instruction{Opcode: "LONG", Operands: []operand.Op{operand.U32(head)}})
	asm.Instruction(&ir.Instruction{Opcode: "BYTE", Operands: []operand.Op{operand.U8(tail)}})
}
