package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// multiplyFloats writes the kernel that multiplies rows of floats by a panel of floats.
func (t target) multiplyFloats() {
	const signature = "func(out, initial, x, panel []float32, rows, steps, outStride, initialAt, initialStride, rowStride, stepStride int)"
	function("multiplyFloats"+t.name, signature, func() {
		// Addressing a tile's rows takes so many registers that these wait on the stack.
		f := floatMultiplier{target: t, out: asm.AllocLocal(8), initial: asm.AllocLocal(8), x: asm.AllocLocal(8)}
		initial := pointer("initial")
		asm.ADDQ(floatStride("initialAt"), initial)
		asm.MOVQ(initial, f.initial)
		asm.MOVQ(pointer("out"), f.out)
		asm.MOVQ(pointer("x"), f.x)
		forEachTile(integer("rows"), f.tile)
	})
}

type floatMultiplier struct {
	target
	out, initial, x operand.Mem
}

func (f floatMultiplier) tile(height int) {
	for column := 0; column < stepBytes; column += 2 * f.bytes {
		f.eachSum(height, f.initial, "initialStride", column, func(sum reg.Register, address operand.Mem) { asm.VMOVUPS(address, sum) })
		f.addProducts(height, column)
		f.eachSum(height, f.out, "outStride", column, func(sum reg.Register, address operand.Mem) { asm.VMOVUPS(sum, address) })
	}
	strides := []string{"outStride", "initialStride", "rowStride"}
	for i, kept := range []operand.Mem{f.out, f.initial, f.x} {
		address := copyOf(kept)
		skipRows(address, strides[i], height)
		asm.MOVQ(address, kept)
	}
}

// eachSum visits the registers of a tile, each with its place in a matrix.
func (f floatMultiplier) eachSum(height int, matrix operand.Mem, stride string, column int, visit func(reg.Register, operand.Mem)) {
	address := copyOf(matrix)
	bytes := floatStride(stride)
	for row := range height {
		for side := range 2 {
			visit(f.vector(2*row+side), at(address, column+side*f.bytes))
		}
		asm.ADDQ(bytes, address)
	}
}

func (f floatMultiplier) addProducts(height, column int) {
	x := copyOf(f.x)
	panel := pointer("panel")
	stepStride := floatStride("stepStride")
	rows := rowAddresses(x, floatStride("rowStride"))

	repeat(parameter("steps"), func() {
		for side := range 2 {
			asm.VMOVUPS(at(panel, column+side*f.bytes), f.vector(firstWeights+side))
		}
		for row := range height {
			asm.VBROADCASTSS(rows[row], f.vector(rowRegister))
			for side := range 2 {
				asm.VFMADD231PS(f.vector(firstWeights+side), f.vector(rowRegister), f.vector(2*row+side))
			}
		}
		asm.ADDQ(stepStride, x)
		advance(panel, stepBytes)
	})
}

// rowAddresses returns the addresses of eight rows, which move with first.
func rowAddresses(first, stride reg.Register) []operand.Mem {
	times := func(factor reg.Register, scale uint8) operand.Mem {
		return operand.Mem{Base: first, Index: factor, Scale: scale}
	}
	multiple := func(factor int) reg.Register {
		product := asm.GP64()
		asm.IMUL3Q(operand.U8(factor), stride, product)
		return product
	}
	triple := multiple(3)
	return []operand.Mem{
		at(first, 0), times(stride, 1), times(stride, 2), times(triple, 1),
		times(stride, 4), times(multiple(5), 1), times(triple, 2), times(multiple(7), 1),
	}
}
