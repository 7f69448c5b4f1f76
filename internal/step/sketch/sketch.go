// Package sketch sketches a model's answer in a few bytes, so that a later answer can show whether the model has changed.
package sketch

import (
	"encoding/binary"
	"hash/fnv"
	"math"
	"time"

	"github.com/tutti-gateway/tutti/tensor"
)

// Sketch is, in little-endian order:
//
//	when the model was called, and when the answer was ready, each in milliseconds since 1970, in 8 bytes
//	a hash of the shapes and of all elements that are no finite floats, in 8 bytes
//	for each tensor of floats, 16 sums of its elements under fixed random signs, as float32
//
// The distance between two tensors' sums is about that between the tensors.
type Sketch string

const (
	readyOffset = 8
	hashOffset  = 16
	headerBytes = 24
	sums        = 16
	// maxSketches bounds a witness of many pieces. Later tensors are added to the sums of earlier ones.
	maxSketches = 8
)

// Of returns the witness of the tensors that a call gave.
func Of(called time.Time, values []tensor.Tensor) Sketch {
	exact := fnv.New64a()
	note := func(numbers ...int) {
		for _, n := range numbers {
			_ = binary.Write(exact, binary.LittleEndian, int64(n)) // a hash takes everything
		}
	}
	var sketches [maxSketches][sums]float64
	count := 0
	for _, t := range values {
		note(int(t.DType()))
		if t.Absent() {
			continue
		}
		note(t.Shape()...)
		switch {
		case t.DType().IsText():
			for _, text := range tensor.Values[string](t) {
				note(len(text))
				_, _ = exact.Write([]byte(text))
			}
		case !t.DType().IsFloat():
			_, _ = exact.Write(t.Raw())
		case t.Len() > 0:
			sketch := &sketches[count%maxSketches]
			count++
			for i, v := range t.Float32s() {
				if x := float64(v); math.IsNaN(x) || math.IsInf(x, 0) {
					note(i)
				} else {
					sketch[i%sums] += sign(i) * x
				}
			}
		}
	}
	data := appendTime(appendTime(nil, called), called)
	data = binary.LittleEndian.AppendUint64(data, exact.Sum64())
	for _, sketch := range sketches[:min(count, maxSketches)] {
		for _, sum := range sketch {
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(sum)))
		}
	}
	return Sketch(data)
}

func appendTime(dst []byte, t time.Time) []byte {
	return binary.LittleEndian.AppendUint64(dst, uint64(t.UnixMilli()))
}

// Merge returns one witness for two answers of a model, such as those to two pieces of a row. It is as old as the older one.
func Merge(a, b Sketch) Sketch {
	if len(a) < len(b) {
		a, b = b, a
	}
	data := make([]byte, 0, len(a))
	data = binary.LittleEndian.AppendUint64(data, min(a.number(0), b.number(0)))
	data = binary.LittleEndian.AppendUint64(data, min(a.number(readyOffset), b.number(readyOffset)))
	data = binary.LittleEndian.AppendUint64(data, a.number(hashOffset)+b.number(hashOffset))
	for at := headerBytes; at < len(b); at += 4 {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(a.float(at)+b.float(at))))
	}
	return Sketch(data) + a[len(b):]
}

func sign(index int) float64 {
	mixed := uint64(index) * 0x9e3779b97f4a7c15
	mixed = (mixed ^ mixed>>31) * 0xbf58476d1ce4e5b9
	return 1 - 2*float64(mixed>>63)
}

// Valid reports whether a witness from outside has the right length.
func (w Sketch) Valid() bool { return len(w) >= headerBytes && (len(w)-headerBytes)%(4*sums) == 0 }

// Time returns when the model was called.
func (w Sketch) Time() time.Time { return time.UnixMilli(int64(w.number(0))) }

// Ready returns when the answer was ready for its caller. Its age counts from then, or else a slow model's would be born old.
func (w Sketch) Ready() time.Time { return time.UnixMilli(int64(w.number(readyOffset))) }

// WithReady returns the witness with another time for Ready, which is otherwise that of the call.
func (w Sketch) WithReady(ready time.Time) Sketch {
	return w[:readyOffset] + Sketch(appendTime(nil, ready)) + w[hashOffset:]
}

// HasFloats reports whether the answer had floats, which nearly any change of weights moves. A label or a text may
// stay as it was.
func (w Sketch) HasFloats() bool { return len(w) > headerBytes }

// Difference is how far apart two answers are.
type Difference uint8

// The differences, from the least.
const (
	// None allows for the order in which a batch adds up 32-bit floats.
	None Difference = iota
	// Slight is a small change of weights, or else the rounding of a GPU, which varies with the batch.
	Slight
	Large
)

const (
	sameWithin   = 1e-4
	slightWithin = 2e-2
)

// Compare returns the largest difference between the tensors of two witnesses.
func (w Sketch) Compare(other Sketch) Difference {
	if len(w) != len(other) || w.number(hashOffset) != other.number(hashOffset) {
		return Large
	}
	worst := None
	for start := headerBytes; start < len(w); start += 4 * sums {
		if w[start:start+4*sums] == other[start:start+4*sums] {
			continue
		}
		var distance, length float64
		for at := start; at < start+4*sums; at += 4 {
			distance = math.Hypot(distance, w.float(at)-other.float(at))
			length = math.Hypot(length, w.float(at))
		}
		switch {
		case math.IsInf(length, 0):
			return Large
		case distance <= sameWithin*length:
		case distance <= slightWithin*max(length, 1): // a logit near zero has the rounding of its larger terms
			worst = Slight
		default:
			return Large
		}
	}
	return worst
}

func (w Sketch) number(at int) uint64 { return binary.LittleEndian.Uint64([]byte(w[at : at+8])) }

func (w Sketch) float(at int) float64 {
	return float64(math.Float32frombits(binary.LittleEndian.Uint32([]byte(w[at : at+4]))))
}
