package tensorjson

import "slices"

const (
	// fractionsAtOnce is how many floats putFractions takes together.
	fractionsAtOnce = 8
	// fractionRoom is the most bytes that it writes for one: a comma, a sign, "0." and twelve decimals.
	fractionRoom = 16
	// fractionsInCall keeps a call short, since Go does not preempt assembly, and bounds the room that is set aside.
	fractionsInCall = 64
)

// appendFloat32s writes floats with commas between them. Where the processor allows, it writes those that embeddings are
// made of eight at a time. Writing its numbers is otherwise half of all the work for a static embedding.
func appendFloat32s(dst []byte, floats []float32) []byte {
	for i := 0; i < len(floats); {
		next := len(floats)
		if canPutFractions && i == 0 { // which has no comma before it
			next = 1
		} else if canPutFractions {
			var done int
			dst, done = appendFractions(dst, floats[i:])
			i += done
			next = min(i+fractionsAtOnce, len(floats))
		}
		for ; i < next; i++ {
			dst = appendFloat32(appendComma(dst, i), floats[i])
		}
	}
	return dst
}

// appendFractions writes as many of the first floats as putFractions takes, each after a comma.
func appendFractions(dst []byte, floats []float32) (_ []byte, done int) {
	for {
		count := min(len(floats)-done, fractionsInCall)
		dst = slices.Grow(dst, count*fractionRoom)
		taken, written := putFractions(dst[len(dst):cap(dst)], floats[done:done+count])
		dst = dst[:len(dst)+written]
		done += taken
		if taken < fractionsInCall {
			return dst, done
		}
	}
}
