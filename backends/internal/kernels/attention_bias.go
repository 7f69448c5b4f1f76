package kernels

import (
	"math"
	"slices"
)

// A Bias has a number for each text, head, query and key. A stride of 0 gives all along that axis the same.
type Bias struct {
	Values                              []float32
	TextStride, HeadStride, QueryStride int
}

// isZero reports whether the bias changes none of a text's scores, as is so of the mask of a text with no padding.
func (b Bias) isZero(text, heads, length int) bool {
	if b.Values == nil {
		return true
	}
	for head := range distinct(heads, b.HeadStride) {
		for query := range distinct(length, b.QueryStride) {
			row := b.Values[text*b.TextStride+head*b.HeadStride+query*b.QueryStride:][:length]
			if slices.ContainsFunc(row, func(value float32) bool { return value != 0 }) {
				return false
			}
		}
	}
	return true
}

// distinct returns how many places of an axis can differ.
func distinct(size, stride int) int {
	if stride == 0 {
		return 1
	}
	return size
}

// biasOf returns what the scores of a tile and a chunk of keys begin from, as multiplyFloats takes it.
func (t *attentionTask) biasOf(tile queryTile, firstKey, keys int) (bias []float32, at, stride int) {
	if t.panels != nil {
		return t.positionBias(tile, firstKey, keys)
	}
	furthestAhead := firstKey + keys - 1 - tile.first
	furthestBack := firstKey - (tile.first + tile.queries - 1)
	hasDistances := t.ByDistance != nil || t.hides(furthestAhead) || t.hides(furthestBack)
	if hasDistances {
		t.fillDistances(tile, firstKey, keys)
	}
	switch {
	case !tile.biased && hasDistances:
		return t.distances, keys - 1, -1
	case !tile.biased:
		return zeros, 0, 0
	}

	b := t.Bias
	values := b.Values[tile.text*b.TextStride+tile.head*b.HeadStride+tile.first*b.QueryStride+firstKey:]
	clear(t.scores[:keys*panelWidth])
	t.set.transposeMatrix(t.scores, values, tile.queries, keys, panelWidth, b.QueryStride, 1)
	if hasDistances {
		for i := range keys * panelWidth {
			t.scores[i] += t.distances[keys-1-i/panelWidth+i%panelWidth]
		}
	}
	return t.scores, 0, panelWidth
}

// hides reports whether a query does not see a key that lies that far after it.
func (a *Attention) hides(distance int) bool {
	return a.Causal && distance > 0 || a.Reach > 0 && max(distance, -distance) > a.Reach
}

// fillDistances lists the bias by falling distance, from that of the tile's first query to the chunk's last key.
// A key's biases for the tile's queries are then a run of the list, which begins one earlier for each next key.
func (t *attentionTask) fillDistances(tile queryTile, firstKey, keys int) {
	entries := len(t.ByDistance) / t.Heads
	table := t.ByDistance[tile.head*entries:][:entries]
	for i := range keys - 1 + panelWidth {
		distance := firstKey + keys - 1 - tile.first - i
		switch {
		case t.hides(distance):
			t.distances[i] = float32(math.Inf(-1))
		case entries > 0:
			t.distances[i] = table[max(0, min(entries/2+distance, entries-1))]
		default:
			t.distances[i] = 0
		}
	}
}
