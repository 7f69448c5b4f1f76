package tensorjson

import "golang.org/x/sys/cpu"

// canPutFractions heeds GODEBUG, in which cpu.avx512f=off hides the feature.
var canPutFractions = cpu.X86.HasAVX512F && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VL && cpu.X86.HasAVX512VBMI2

// firstFractionShift is the shift of the floats from 0.5 to 1. Fifteen more need no more than twelve decimals.
const firstFractionShift = 24

// A fractionTable has the decimalScale of each shift from firstFractionShift on, as the assembly reads it.
type fractionTable struct {
	fives, fractionBits [16]uint32
	// padding is the power of ten that brings the decimals to twelve.
	padding [16]uint32
}

var fractionScales = func() (table fractionTable) {
	for i := range table.fives {
		shift := firstFractionShift + i
		scale := scales[shift]
		table.fives[i] = uint32(scale.fives)
		table.fractionBits[i] = uint32(shift - scale.decimals + 1)
		table.padding[i] = 1
		for range 12 - scale.decimals {
			table.padding[i] *= 10
		}
	}
	return table
}()

// putFractions writes groups of floats as appendFloat32 does, each float after a comma. It stops before a group with
// one that is a power of two, or whose size is not between 2^-16 and 1. text must have fractionRoom for each float.
func putFractions(text []byte, floats []float32) (taken, written int) {
	return putFractionsAVX512(text, floats, &fractionScales)
}

//go:noescape
func putFractionsAVX512(text []byte, floats []float32, table *fractionTable) (taken, written int)
