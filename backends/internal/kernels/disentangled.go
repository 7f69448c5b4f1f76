package kernels

import "sync"

// Positions are what DeBERTa's disentangled attention adds to a score: the product of the query with a key for the
// distance between the two tokens, and that of the key with a query for that distance. Both are scaled as the score is.
type Positions struct {
	// Keys and Queries have a row for each bucket of distances, with the heads side by side. Either may be nil.
	Keys, Queries []float32
	// Buckets has an odd number of entries, for how far a query lies after its key. The middle one is for 0, and the
	// outer ones stand for all beyond them.
	Buckets []int64
}

// DisentangledAttention is Attention with the products of Positions. Every token sees its whole text.
//
// Each of those products is a token's with a run of distances that moves by one from token to token. So some tokens
// are multiplied by all the distances that any of them needs, and the result is read with a stride that is one too short.
func (set *InstructionSet) DisentangledAttention(a Attention, positions Positions, out []float32, threads Threads) {
	longest := 0
	for text, end := range a.Bounds[1:] {
		longest = max(longest, end-a.Bounds[text])
	}
	p := distancePanelPool.Get().(*distancePanels)
	defer distancePanelPool.Put(p)
	p.fill(set, &a, positions, longest, threads)
	a.panels = p
	set.Attention(a, out, threads)
}

var distancePanelPool = sync.Pool{New: func() any { return new(distancePanels) }}

// distancePanels are Positions with a column for each distance, in panels that have a row for each channel of each head.
// The panel numbered n begins at the distance n × panelWidth.
type distancePanels struct {
	// keys go by how far the key lies after the query, and queries by how far the query lies after the key. Either may be nil.
	keys, queries []float32
	// half is the number of panels on either side of 0. The outer ones stand for all beyond them.
	half   int
	memory buffer
}

var positionScratch = sync.Pool{New: func() any { return new(buffer) }}

func (p *distancePanels) fill(set *InstructionSet, a *Attention, positions Positions, longest int, threads Threads) {
	width := a.Heads * a.HeadSize
	reach := len(positions.Buckets) / 2
	p.half = min(ceilDiv(longest, panelWidth), ceilDiv(reach, panelWidth)+1)
	size := 2 * p.half * panelWidth * width
	memory := p.memory.floats(2 * size)

	arrange := func(panels, table []float32, direction int) []float32 {
		if table == nil {
			return nil
		}
		threads.each(2*p.half, threads.worth(size), func(panel int) {
			scratch := positionScratch.Get().(*buffer)
			defer positionScratch.Put(scratch)
			rows := scratch.floats(panelWidth * width)
			for i := range panelWidth {
				distance := direction * ((panel-p.half)*panelWidth + i)
				bucket := int(positions.Buckets[reach+max(-reach, min(distance, reach))])
				copy(rows[i*width:], table[bucket*width:][:width])
			}
			set.transposeMatrix(panels[panel*panelWidth*width:], rows, panelWidth, width, panelWidth, width, a.Scale)
		})
		return panels
	}
	p.keys = arrange(memory[:size], positions.Keys, -1)
	p.queries = arrange(memory[size:], positions.Queries, 1)
}

// panel returns one head's part of a panel of keys or of queries.
func (t *attentionTask) panel(panels []float32, number, head int) []float32 {
	half := t.panels.half
	number = half + max(-half, min(number, half-1))
	size := t.HeadSize * panelWidth
	return panels[(number*t.Heads+head)*size:][:size]
}

const (
	// A strip has a row for each query of a tile, with its products for all distances to a chunk of keys.
	stripWidth = chunkKeys + panelWidth
	// A block has a row for each of panelWidth keys, with its products for all distances to a tile of queries.
	blockWidth = 2 * panelWidth
)

// writePositions sets t.scores to the products of Positions, for a tile and a chunk of keys.
func (t *attentionTask) writePositions(tile queryTile, firstKey, keys int) {
	at := func(token int) int { return (t.Bounds[tile.text]+token)*t.Stride + tile.head*t.HeadSize }
	scratch := positionScratch.Get().(*buffer)
	defer positionScratch.Put(scratch)
	memory := scratch.floats(panelWidth * (stripWidth + blockWidth))
	strip := memory[:panelWidth*stripWidth]
	block := memory[len(strip):]
	ahead := (firstKey - tile.first) / panelWidth // both are multiples of it

	if t.panels.keys != nil {
		queries := strided(t.Queries[at(tile.first):], tile.queries, t.HeadSize, t.Stride)
		for i := range ceilDiv(keys, panelWidth) + 1 {
			panel := t.panel(t.panels.keys, ahead-1+i, tile.head)
			t.set.multiplyFloats(strip[i*panelWidth:], zeros, queries, panel, tile.queries, t.HeadSize, stripWidth, 0, 0, t.Stride, 1)
		}
	}

	for from := 0; from < keys; from += panelWidth {
		count := min(panelWidth, keys-from)
		clear(block[:count*blockWidth])
		scores := block[panelWidth:] // with rows that are blockWidth-1 apart
		if t.panels.keys != nil {
			t.set.transposeMatrix(scores, strip[panelWidth+from:], tile.queries, count, blockWidth-1, stripWidth-1, 1)
		}
		for side := 0; side < 2 && t.panels.queries != nil; side++ {
			panel := t.panel(t.panels.queries, side-1-ahead-from/panelWidth, tile.head)
			some := strided(t.Keys[at(firstKey+from):], count, t.HeadSize, t.Stride)
			column := side * panelWidth
			t.set.multiplyFloats(block[column:], block, some, panel, count, t.HeadSize, blockWidth, column, blockWidth, t.Stride, 1)
		}
		for key := range count {
			copy(t.scores[(from+key)*panelWidth:][:panelWidth], scores[key*(blockWidth-1):])
		}
	}
}

// positionBias is biasOf for DisentangledAttention.
func (t *attentionTask) positionBias(tile queryTile, firstKey, keys int) (bias []float32, at, stride int) {
	t.writePositions(tile, firstKey, keys)
	if b := t.Bias; tile.biased {
		values := b.Values[tile.text*b.TextStride+tile.head*b.HeadStride+tile.first*b.QueryStride+firstKey:]
		for key := range keys {
			for query := range tile.queries {
				t.scores[key*panelWidth+query] += values[query*b.QueryStride+key]
			}
		}
	}
	return t.scores, 0, panelWidth
}
