package nn

import (
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// Buckets sort the distances from a query to a key. Half of a direction's buckets hold one distance each, and the
// others widen up to MaxDistance.
type Buckets struct {
	Count, MaxDistance int
	// Bidirectional gives half of the buckets to keys that lie after the query.
	Bidirectional bool
}

// Of returns the bucket of a key that lies that far after its query.
// The roundings are PyTorch's, since some distances lie exactly on a border.
func (b Buckets) Of(distance int) int {
	count := b.Count
	first := 0
	if b.Bidirectional {
		count /= 2
		if distance > 0 {
			first = count
			distance = -distance
		}
	}

	back := max(-distance, 0)
	exact := count / 2
	if back < exact {
		return first + back
	}
	logDistance := float32(math.Log(float64(float32(back) / float32(exact))))
	logMaxDistance := float32(math.Log(float64(b.MaxDistance) / float64(exact)))
	return first + min(exact+int(logDistance/logMaxDistance*float32(count-exact)), count-1)
}

// within returns the buckets of the distances from -reach to reach.
func (b Buckets) within(reach int) []int {
	buckets := make([]int, 2*reach+1)
	for i := range buckets {
		buckets[i] = b.Of(i - reach)
	}
	return buckets
}

// A RelativeBias is a learned number for each head and bucket of distances, which attention adds to its scores.
type RelativeBias struct {
	graph   *graph
	buckets Buckets
	table   Value // [buckets, heads]
}

// RelativeBias returns the named table.
func (m Module) RelativeBias(name string, buckets Buckets, heads int) *RelativeBias {
	return &RelativeBias{graph: m.graph, buckets: buckets, table: m.weight(name+".weight", buckets.Count, heads)}
}

// inText returns the bias of int32 distances within the rows of a Text, with a new first axis for the heads.
// A row's length is bounded, so every distance has an entry, and none needs clipping.
func (r *RelativeBias) inText(distances Value) Value {
	g := r.graph
	reach := g.text.MaxTokens - 1
	byBucket := g.Op("Transpose", r.table)
	entries := g.Op("Add", distances, g.Cast(g.Scalar(reach), onnxir.Int32))
	return g.gather(1, byBucket, g.Op("Gather", g.Ints(r.buckets.within(reach)...), entries))
}

// atAnyDistance returns the bias of int64 distances of any size, with a new first axis for the heads.
func (r *RelativeBias) atAnyDistance(distances Value) Value {
	g := r.graph
	reach := r.buckets.MaxDistance
	entries := g.Op("Clip", g.Op("Add", distances, g.Scalar(reach)), g.Scalar(0), g.Scalar(2*reach))
	return g.gather(1, r.byDistance(), entries)
}

// byDistance returns each head's bias for the distances up to MaxDistance in either direction, beyond which it is the same.
func (r *RelativeBias) byDistance() Value {
	g := r.graph
	return g.Op("Transpose", g.Op("Gather", r.table, g.Ints(r.buckets.within(r.buckets.MaxDistance)...)))
}
