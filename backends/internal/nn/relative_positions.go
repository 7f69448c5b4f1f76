package nn

import (
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// LogBuckets sort the distances from a key to a query as DeBERTa does. Each direction has Span buckets.
type LogBuckets struct {
	Span int
	// MaxDistance, if not 0, has the farther half of the buckets widen up to that distance. Otherwise each holds one distance.
	MaxDistance int
}

// Of returns the bucket of a query that lies that far after its key.
// The roundings are PyTorch's, since some distances lie exactly on a border.
func (b LogBuckets) Of(distance int) int {
	far := max(distance, -distance)
	if exact := b.Span / 2; b.MaxDistance != 0 && far > exact {
		logDistance := float32(math.Log(float64(float32(far) / float32(exact))))
		logMaxDistance := float32(math.Log(float64(float32(float64(b.MaxDistance-1) / float64(exact)))))
		far = exact + int(math.Ceil(float64(logDistance/logMaxDistance*float32(exact-1))))
	}
	if distance < 0 {
		return max(b.Span-far, 0)
	}
	return min(b.Span+far, 2*b.Span-1)
}

// byDistance returns the buckets of the distances from -reach to reach, for the least reach up to most beyond which
// they stay the same.
func (b LogBuckets) byDistance(most int) []int {
	reach := most
	for reach > 0 && b.Of(reach-1) == b.Of(most) && b.Of(1-reach) == b.Of(-most) {
		reach--
	}
	buckets := make([]int, 2*reach+1)
	for i := range buckets {
		buckets[i] = b.Of(i - reach)
	}
	return buckets
}

// RelativePositions are a learned vector for each bucket of distances.
//
// What is computed of them is the same for all texts. It is written in fp32 and with standard operators, so ONNX Runtime
// computes it once, as the model loads.
type RelativePositions struct {
	graph *graph
	width int
	table Value
}

// RelativePositions returns the named table.
func (m Module) RelativePositions(name string, buckets LogBuckets, width int) RelativePositions {
	return RelativePositions{graph: m.graph, width: width, table: m.exactWeight(name+".weight", 2*buckets.Span, width)}
}

// Normalized returns the positions after the named LayerNorm of m.
func (r RelativePositions) Normalized(m Module, name string, epsilon float32) RelativePositions {
	scale := m.exactWeight(name+".weight", r.width)
	shift := m.exactWeight(name+".bias", r.width)
	r.table = r.graph.With(onnxir.Float("epsilon", epsilon)).Op("LayerNormalization", r.table, scale, shift)
	return r
}

// Project returns what the named linear layer of m makes of each bucket's vector.
func (r RelativePositions) Project(m Module, name string) Value {
	matrix := m.exactWeight(name+".weight", r.width, r.width)
	bias := m.exactWeight(name+".bias", r.width)
	return r.graph.With(onnxir.Int("transB", 1)).Op("Gemm", r.table, matrix, bias)
}

// exactWeight is weight, in fp32 at any precision.
func (m Module) exactWeight(name string, shape ...int) Value {
	return m.graph.addWeight(onnxir.Float32, shape, m.find(name, shape...))
}
