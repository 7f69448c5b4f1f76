package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A format is a kind of integer. A step takes four bytes of each row and of each column.
type format struct {
	name string
	// steps is the number of steps in a block.
	steps int
	// offsetBytes is the size of what a block of weights has before its steps.
	offsetBytes int
}

var (
	int16Format = format{name: "Int16", steps: 16}
	int8Format  = format{name: "Int8", steps: 32, offsetBytes: stepBytes}
)

func (f format) rowBytes() int { return 4 * f.steps }

// blockBytes is the size of one block of a tile of quantized rows.
func (f format) blockBytes() int { return tileRows*f.rowBytes() + scaleBytes }

const (
	// unrolledSteps are written out in the inner loop.
	unrolledSteps = 8
	// A tile is two vectors wide. Its integer sums take the first twelve registers, and these follow.
	firstWeights = 12
	rowRegister  = 14
	spare        = 15
	// firstTotal is the first register of the sums over all blocks. Only AVX-512 has it; the others use the stack.
	firstTotal = 16
	// onesRegister follows those. The others keep it on the stack too.
	onesRegister = firstTotal + 2*tileRows
)

// A multiplier writes the kernel that multiplies quantized rows by one panel.
type multiplier struct {
	target
	format
	out, residual, x, ahead reg.Register
	// column is the offset in bytes of the two vectors of the panel that are being computed.
	column reg.Register
	// stack has room for twelve totals, and then a vector of 16-bit ones.
	stack reg.Register
}

func (t target) multiply(f format) {
	const signature = "func(out, residual []float32, x, panel, ahead []byte, rows, blocks, outStride, residualStride, tileStride int)"
	function("multiply"+f.name+t.name, signature, func() {
		m := multiplier{target: t, format: f, column: asm.GP64()}
		m.out = pointer("out")
		m.residual = pointer("residual")
		m.x = pointer("x")
		m.ahead = pointer("ahead")
		m.prepare()
		forEachTile(integer("rows"), m.tile)
	})
}

func (m *multiplier) prepare() {
	if m.target == avx512 {
		return
	}
	if !m.isAVX512() {
		m.stack = asm.GP64()
		asm.LEAQ(asm.AllocLocal(14*m.bytes).Offset(m.bytes), m.stack)
		asm.ANDQ(operand.I8(-32), m.stack)
	}
	ones := m.vector(spare)
	asm.VPCMPEQW(ones.AsX(), ones.AsX(), ones.AsX())
	asm.VPABSW(ones.AsX(), ones.AsX())
	asm.VPBROADCASTW(ones.AsX(), ones)
	asm.VMOVUPS(ones, m.ones())
}

// ones is a vector of 16-bit ones.
func (m *multiplier) ones() operand.Op {
	if m.isAVX512() {
		return m.vector(onesRegister)
	}
	return at(m.stack, 2*tileRows*m.bytes)
}

func (m *multiplier) sum(row, side int) reg.VecPhysical { return m.vector(2*row + side) }

func (m *multiplier) total(row, side int) operand.Op {
	if m.isAVX512() {
		return m.vector(firstTotal + 2*row + side)
	}
	return at(m.stack, (2*row+side)*m.bytes)
}

func (m *multiplier) tile(height int) {
	asm.XORQ(m.column, m.column)
	repeat(operand.U32(m.vectorsInStep()/2), func() {
		zero(m.vector(spare))
		for i := range 2 * height {
			asm.VMOVUPS(m.vector(spare), m.total(i/2, i%2))
		}
		x := copyOf(m.x)
		weights := pointer("panel")
		asm.LEAQ(operand.Mem{Base: weights, Index: m.column, Scale: 1, Disp: 2 * stepBytes}, weights)
		repeat(parameter("blocks"), func() { m.block(height, x, weights) })
		m.store(height)
		advance(m.column, 2*m.bytes)
	})

	asm.ADDQ(parameter("tileStride"), m.x)
	skipRows(m.out, "outStride", height)
	skipRows(m.residual, "residualStride", height)
}

func skipRows(address reg.Register, stride string, rows int) {
	bytes := integer(stride)
	asm.IMUL3Q(operand.U8(4*rows), bytes, bytes)
	asm.ADDQ(bytes, address)
}

// block sums one block in integers, and adds that to the totals at each row's scale. It moves x and weights on.
func (m *multiplier) block(height int, x, weights reg.Register) {
	for i := range 2 * height {
		if m.offsetBytes > 0 {
			asm.VMOVUPS(at(weights, i%2*m.bytes), m.sum(i/2, i%2))
		} else {
			zero(m.sum(i/2, i%2))
		}
	}
	if m.offsetBytes > 0 {
		advance(weights, m.offsetBytes)
	}

	repeat(operand.U32(m.steps/unrolledSteps), func() {
		for step := range unrolledSteps {
			m.step(height, at(x, 4*step), at(weights, step*stepBytes))
		}
		m.prefetch(height)
		advance(x, 4*unrolledSteps)
		advance(weights, unrolledSteps*stepBytes)
	})

	scale := m.vector(rowRegister)
	for row := range height {
		asm.VBROADCASTSS(at(x, (tileRows-1)*m.rowBytes()+4*row), scale)
		for side := range 2 {
			m.addToTotal(m.sum(row, side), scale, m.total(row, side))
		}
	}
	advance(x, m.blockBytes()-m.rowBytes())
}

// prefetch asks for the weights that come next. Six whole tiles fetch about a panel between them.
//
// A lower tile is the last, and may be the only one. It fetches as much as it reads, where that takes two passes over the
// panel: the processor's own prefetching does badly with every other line.
func (m *multiplier) prefetch(height int) {
	lines := 3 * m.bytes / 64
	if height < tileRows {
		if m.isAVX512() {
			return
		}
		lines = unrolledSteps
	}
	for line := range lines {
		asm.PREFETCHT1(at(m.ahead, 64*line))
	}
	advance(m.ahead, 64*lines)
}

func (m *multiplier) addToTotal(sum, scale reg.VecPhysical, total operand.Op) {
	asm.VCVTDQ2PS(sum, sum)
	if operand.IsRegister(total) {
		asm.VFMADD231PS(sum, scale, total)
		return
	}
	asm.VFMADD213PS(total, scale, sum)
	asm.VMOVUPS(sum, total)
}

func (m *multiplier) step(height int, x, weights operand.Mem) {
	for side := range 2 {
		asm.VMOVUPS(weights.Offset(side*m.bytes), m.vector(firstWeights+side))
	}
	for row := range height {
		asm.VPBROADCASTD(x.Offset(row*m.rowBytes()), m.vector(rowRegister))
		for side := range 2 {
			m.addProducts(m.sum(row, side), m.vector(firstWeights+side))
		}
	}
}

// addProducts adds to each lane of sum the products of that lane's weights with the four bytes in rowRegister.
func (m *multiplier) addProducts(sum, weights reg.VecPhysical) {
	x := m.vector(rowRegister)
	products := m.vector(spare)
	isInt16 := m.format == int16Format
	switch {
	case m.target == avx512 && isInt16:
		asm.VPDPWSSD(weights, x, sum)
	case m.target == avx512:
		asm.VPDPBUSD(weights, x, sum)
	case m.hasVNNI && isInt16:
		vexVNNI(0x52, weights, x, sum) // VPDPWSSD
	case m.hasVNNI:
		vexVNNI(0x50, weights, x, sum) // VPDPBUSD
	case isInt16:
		asm.VPMADDWD(weights, x, products)
		asm.VPADDD(products, sum, sum)
	default: // the format keeps each pair of products within 16 bits
		asm.VPMADDUBSW(weights, x, products)
		asm.VPMADDWD(m.ones(), products, products)
		asm.VPADDD(products, sum, sum)
	}
}

// store writes total × scale + bias + residual.
func (m *multiplier) store(height int) {
	panel := pointer("panel")
	out := copyOf(m.out)
	residual := copyOf(m.residual)
	for _, address := range []reg.Register{panel, out, residual} {
		asm.ADDQ(m.column, address)
	}
	for row := range height {
		for side := range 2 {
			result := m.sum(row, side)
			scale := m.vector(firstWeights + side)
			if row == 0 {
				asm.VMOVUPS(at(panel, side*m.bytes), scale)
			}
			asm.VMOVUPS(at(panel, stepBytes+side*m.bytes), result)
			asm.VFMADD231PS(m.total(row, side), scale, result)
			asm.VADDPS(at(residual, side*m.bytes), result, result)
			asm.VMOVUPS(result, at(out, side*m.bytes))
		}
		skipRows(out, "outStride", 1)
		skipRows(residual, "residualStride", 1)
	}
}
