package tensorjson

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

// The floats that appendFloat32 writes itself are a mantissa of 24 bits over 2^1 to 2^maxShift: from 2^-19 to 2^23.
const maxShift = 42

// floatRoom is more bytes than putDecimal ever stores for one float.
const floatRoom = 24

// A decimalScale is the fewest decimals whose last is no wider than the gap between two neighbouring floats.
type decimalScale struct {
	decimals int
	fives    uint64 // 5^decimals
}

// scales has the decimalScale for each shift.
var scales = func() (table [maxShift + 1]decimalScale) {
	decimals := 0
	fives := uint64(1)
	for shift := range table {
		for fives<<decimals < 1<<shift {
			decimals++
			fives *= 5
		}
		table[shift] = decimalScale{decimals: decimals, fives: fives}
	}
	return table
}()

// appendFloat32 writes the same bytes as appendFloat, several times as fast. With embeddings from a GPU, writing floats is
// otherwise half of all that the host does.
//
// At its scale, the numbers that read back as a float span at least 1 and less than 10, so they have an integer and at
// most one multiple of 10. That multiple is the shortest, or else the nearest integer is. All of this fits 64 bits exactly.
func appendFloat32(dst []byte, f float32) []byte {
	const hidden = 1 << 23 // the leading bit of the mantissa, which a float does not store
	raw := math.Float32bits(f)
	mantissa := uint64(raw%hidden | hidden)
	shift := 150 - int(raw>>23&0xff)
	if shift < 1 || shift > maxShift || mantissa == hidden { // below a power of two, the gap is narrower
		return appendFloat(dst, float64(f), 32)
	}
	scale := scales[shift]

	// middle is the float at its scale, in fixed point, with one more bit for half a gap.
	// The ends of the span are odd, so neither is an integer.
	middle := 2 * mantissa * scale.fives
	fractionBits := shift - scale.decimals + 1
	low := (middle - scale.fives) >> fractionBits
	high := (middle + scale.fives) >> fractionBits
	isOdd := middle >> fractionBits & 1
	number := (middle + 1<<(fractionBits-1) - 1 + isOdd) >> fractionBits // a tie goes to the even one
	if multipleOfTen := high / 10 * 10; multipleOfTen > low {
		number = multipleOfTen
	}

	dst = slices.Grow(dst, floatRoom)
	room := (*[floatRoom]byte)(dst[len(dst):cap(dst)])
	room[0] = '-'
	sign := int(raw >> 31)
	return dst[:len(dst)+sign+putDecimal(room[sign:], number, scale.decimals)]
}

// putDecimal writes number / 10^decimals with no needless zeros, and returns its length. The number has up to nine digits,
// and if decimals is 8 or more, it has no more than that. Digits are stored eight at a time, and some past the end.
func putDecimal(text []byte, number uint64, decimals int) int {
	const zeros = 0x3030303030303030 // "00000000"
	ninthDigit := number / 1e8
	lastEight := splitDigits(number % 1e8)
	trailing := bits.LeadingZeros64(lastEight) / 8
	if decimals >= 8 {
		binary.LittleEndian.PutUint64(text, zeros)
		text[decimals-7] += byte(ninthDigit)
		text[1] = '.'
		binary.LittleEndian.PutUint64(text[decimals-6:], lastEight|zeros)
		return 2 + decimals - trailing
	}

	leading := bits.TrailingZeros64(lastEight|ninthDigit) / 8
	text[0] = '1'
	binary.LittleEndian.PutUint64(text[ninthDigit:], (lastEight|zeros)>>(8*leading))
	point := int(ninthDigit) + 8 - leading - decimals
	if trailing >= decimals {
		return point
	}
	text[point] = '.'
	binary.LittleEndian.PutUint64(text[point+1:], (lastEight|zeros)>>(8*(8-decimals)))
	return point + 1 + decimals - trailing
}

// splitDigits returns the eight digits of a number, one to a byte, with the first in the lowest. Each step halves every
// group of digits at once, and divides by multiplying and shifting.
func splitDigits(number uint64) uint64 {
	fours := number/1e4 | number%1e4<<32
	hundreds := fours * 10486 >> 20 & 0x0000007f_0000007f
	pairs := hundreds | (fours-100*hundreds)<<16
	tens := pairs * 103 >> 10 & 0x000f_000f_000f_000f
	return tens | (pairs-10*tens)<<8
}
