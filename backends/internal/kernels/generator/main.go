// Command generator writes the assembly of the package kernels. Run it with make generate.
// It is a module of its own, so that programs that import tutti do not depend on avo.
//
// Each kernel has a twin in the package's portable files, which says what it computes and in which order.
// A kernel's strides count elements of the slice that they belong to.
package main

import asm "github.com/mmcloughlin/avo/build"

// These are the package's constants of the same names.
const (
	panelWidth = 32
	tileRows   = 6
	groupSize  = 128
	scaleBytes = 32
)

// stepBytes is the size of one step of a panel: four bytes for each column.
const stepBytes = 4 * panelWidth

func main() {
	asm.ConstraintExpr("amd64")
	for _, t := range []target{avx512, avx512BW, avxVNNI, avx2} {
		t.multiply(int16Format)
		t.multiply(int8Format)
	}
	for _, t := range []target{avx512, avx2} {
		t.quantizeInt16()
		t.quantizeInt8()
		t.multiplyFloats()
		t.gelu()
		t.silu()
		t.relu()
		t.gate()
		t.softmax()
		t.scaleColumns()
		t.addRows()
	}
	normalize()
	transpose()
	rotate()
	dotRows()
	mixRows()
	runsAtMost()
	asm.Generate()
}
