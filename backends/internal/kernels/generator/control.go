package main

import (
	"fmt"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// labels counts those of the function that is being written.
var labels int

// function writes a function whose statements body adds.
func function(name, signature string, body func()) {
	labels = 0
	asm.TEXT(name, 0, signature)
	asm.Pragma("noescape")
	body()
	asm.VZEROUPPER()
	asm.RET()
}

func newLabel(name string) operand.LabelRef {
	labels++
	return operand.LabelRef(fmt.Sprint(name, labels))
}

func place(label operand.LabelRef) { asm.Label(string(label)) }

// pointer loads the address of a slice parameter.
func pointer(name string) reg.Register { return asm.Load(asm.Param(name).Base(), asm.GP64()) }

// integer loads an int parameter.
func integer(name string) reg.Register { return asm.Load(asm.Param(name), asm.GP64()) }

// floatStride loads a stride of floats as bytes.
func floatStride(name string) reg.Register {
	stride := integer(name)
	asm.SHLQ(operand.U8(2), stride)
	return stride
}

// parameter returns where a scalar parameter lies.
func parameter(name string) operand.Mem {
	found, err := asm.Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return found.Addr
}

func copyOf(value operand.Op) reg.Register {
	copied := asm.GP64()
	asm.MOVQ(value, copied)
	return copied
}

func at(base reg.Register, offset int) operand.Mem { return operand.Mem{Base: base, Disp: offset} }

func advance(address reg.Register, bytes int) { asm.ADDQ(operand.I32(bytes), address) }

// repeat runs body count times, which must be at least once.
func repeat(count operand.Op, body func()) {
	left := copyOf(count)
	top := newLabel("loop")
	place(top)
	body()
	asm.DECQ(left)
	asm.JNZ(top)
}

// whileAtLeast runs body and takes size from left, for as long as left is that large.
func whileAtLeast(left operand.Op, size int, body func()) {
	top := newLabel("loop")
	end := newLabel("end")
	place(top)
	asm.CMPQ(left, operand.I32(size))
	asm.JL(end)
	body()
	asm.SUBQ(operand.I32(size), left)
	asm.JMP(top)
	place(end)
}

// forEachTile writes a tile of each height. As many whole ones run as rows has, and then one for the rest.
func forEachTile(rows operand.Op, tile func(height int)) {
	for height := tileRows; height > 0; height-- {
		whileAtLeast(rows, height, func() { tile(height) })
	}
}
