// Package sketch sums up a model's answer in a few bytes, so that a later answer can show whether the model has changed.
package sketch

import (
	"encoding/binary"
	"hash"
	"hash/fnv"
	"math"
	"time"

	"github.com/tutti-gateway/tutti/tensor"
)

// Sketch is, in little-endian order:
//
//	when the model was called, and when the answer was ready, each in milliseconds since 1970, in 8 bytes
//	a hash of the shapes and of all elements that are no finite floats, in 8 bytes
//	for each tensor of floats, a block of 16 sums of its elements under fixed random signs, as float32
//
// The distance between two tensors' sums is about that between the tensors.
type Sketch string

const (
	readyOffset = 8
	hashOffset  = 16
	headerBytes = 24
	sums        = 16
	blockBytes  = 4 * sums
	// maxBlocks bounds a sketch of many pieces. Later tensors are added to the sums of earlier ones.
	maxBlocks = 8
)

// Of returns the sketch of the tensors that a call gave.
func Of(called time.Time, values []tensor.Tensor) Sketch {
	b := builder{exact: fnv.New64a()}
	for _, t := range values {
		b.add(t)
	}
	data := appendTime(nil, called)
	data = appendTime(data, called) // the time of Ready, until WithReady sets it
	data = binary.LittleEndian.AppendUint64(data, b.exact.Sum64())
	for _, block := range b.blocks[:min(b.floatTensors, maxBlocks)] {
		for _, sum := range block {
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(sum)))
		}
	}
	return Sketch(data)
}

// builder hashes what must come out exactly the same, and sums up what may be rounded differently.
type builder struct {
	exact        hash.Hash64
	blocks       [maxBlocks][sums]float64
	floatTensors int
}

func (b *builder) add(t tensor.Tensor) {
	b.hashNumbers(int(t.DType()))
	if t.Absent() {
		return
	}
	b.hashNumbers(t.Shape()...)
	switch {
	case t.DType().IsText():
		for _, text := range tensor.Values[string](t) {
			b.hashNumbers(len(text))
			_, _ = b.exact.Write([]byte(text))
		}
	case !t.DType().IsFloat():
		_, _ = b.exact.Write(t.Raw())
	case t.Len() > 0:
		b.addFloats(t.Float32s())
	}
}

func (b *builder) addFloats(values []float32) {
	block := &b.blocks[b.floatTensors%maxBlocks]
	b.floatTensors++
	for i, value := range values {
		if x := float64(value); math.IsNaN(x) || math.IsInf(x, 0) {
			b.hashNumbers(i)
		} else {
			block[i%sums] += sign(i) * x
		}
	}
}

func (b *builder) hashNumbers(numbers ...int) {
	for _, n := range numbers {
		_ = binary.Write(b.exact, binary.LittleEndian, int64(n)) // a hash takes everything
	}
}

func appendTime(dst []byte, t time.Time) []byte {
	return binary.LittleEndian.AppendUint64(dst, uint64(t.UnixMilli()))
}

// Merge returns one sketch for two answers of a model, such as those to two pieces of a row. It is as old as the older one.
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

// sign returns 1 or -1, by a fixed pseudo-random choice for each index.
func sign(index int) float64 {
	mixed := uint64(index) * 0x9e3779b97f4a7c15
	mixed = (mixed ^ mixed>>31) * 0xbf58476d1ce4e5b9
	return 1 - 2*float64(mixed>>63)
}

// Valid reports whether a sketch from outside has the right length.
func (s Sketch) Valid() bool { return len(s) >= headerBytes && (len(s)-headerBytes)%blockBytes == 0 }

// Time returns when the model was called.
func (s Sketch) Time() time.Time { return time.UnixMilli(int64(s.number(0))) }

// Ready returns when the answer was ready for its caller. Its age counts from then, or else a slow model's
// answer would be old from the start.
func (s Sketch) Ready() time.Time { return time.UnixMilli(int64(s.number(readyOffset))) }

// WithReady returns the sketch with another time for Ready, which is otherwise the time of the call.
func (s Sketch) WithReady(ready time.Time) Sketch {
	return s[:readyOffset] + Sketch(appendTime(nil, ready)) + s[hashOffset:]
}

// HasFloats reports whether the answer had floats, which nearly any change of weights moves. A label or a text may
// stay as it was.
func (s Sketch) HasFloats() bool { return len(s) > headerBytes }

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

// Compare returns the largest difference between the tensors of two sketches.
func (s Sketch) Compare(other Sketch) Difference {
	if len(s) != len(other) || s.number(hashOffset) != other.number(hashOffset) {
		return Large
	}
	worst := None
	for start := headerBytes; start < len(s); start += blockBytes {
		if s[start:start+blockBytes] == other[start:start+blockBytes] {
			continue
		}
		var distance, length float64
		for at := start; at < start+blockBytes; at += 4 {
			distance = math.Hypot(distance, s.float(at)-other.float(at))
			length = math.Hypot(length, s.float(at))
		}
		worst = max(worst, classify(distance, length))
	}
	return worst
}

// classify judges the distance between two blocks of sums, against the length of the first.
func classify(distance, length float64) Difference {
	switch {
	case math.IsInf(length, 0):
		return Large
	case distance <= sameWithin*length:
		return None
	case distance <= slightWithin*max(length, 1): // a logit near zero has the rounding of its larger terms
		return Slight
	default:
		return Large
	}
}

func (s Sketch) number(at int) uint64 { return binary.LittleEndian.Uint64([]byte(s[at : at+8])) }

func (s Sketch) float(at int) float64 {
	return float64(math.Float32frombits(binary.LittleEndian.Uint32([]byte(s[at : at+4]))))
}
