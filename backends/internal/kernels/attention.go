package kernels

import (
	"math"
	"slices"
	"sync"
)

// Attention is multi-head attention within each of some texts, in fp32.
//
// It takes a tile of queries at a time, with a query in each column of a panel, and goes through the keys in chunks.
// So it holds no matrix of scores, and reads the keys and the values where they lie.
type Attention struct {
	Heads, HeadSize int
	// Scale multiplies the product of a query and a key.
	Scale float32

	// Queries, Keys and Values have a row for each token, with the heads side by side. Their rows are Stride apart.
	Queries, Keys, Values []float32
	Stride                int
	// Bounds says where each text begins among the tokens, and where the last one ends.
	Bounds []int

	// Bias is added to the scores, unless it has no values.
	Bias Bias
	// ByDistance, if not nil, is added too. For each head it has an odd number of entries, for the distances from a query
	// to a key. The middle one is for 0, and the outer ones stand for all beyond them.
	ByDistance []float32
	// Reach, if not 0, is the distance up to which a token sees others.
	Reach int
	// ZeroIfBlind gives zeros, and not NaN, for a query whose scores are all minus infinity.
	ZeroIfBlind bool
}

// chunkKeys is the number of keys whose scores are held at once. They stay in the core's nearest cache.
const chunkKeys = 96

// Attention sets each token's row of out to its mixture of the values, with the heads side by side.
func (set *InstructionSet) Attention(a Attention, out []float32, threads Threads) {
	products := 0
	biased := make([]bool, len(a.Bounds)-1)
	for text := range biased {
		length := a.Bounds[text+1] - a.Bounds[text]
		products += 4 * length * roundUp(length, panelWidth) * a.Heads * a.HeadSize
		biased[text] = !a.Bias.isZero(text, a.Heads, length)
	}

	parts := threads.worth(products)
	threads.each(parts, parts, func(part int) {
		t := attentionTasks.Get().(*attentionTask)
		t.prepare(set, &a, out)
		t.run(part, parts, biased)
		*t = attentionTask{memory: t.memory}
		attentionTasks.Put(t)
	})
}

var attentionTasks = sync.Pool{New: func() any { return new(attentionTask) }}

// An attentionTask computes some tiles of queries.
type attentionTask struct {
	set *InstructionSet
	*Attention
	out []float32

	memory buffer
	// These are panels: a row for each of a head's channels, or for each key of a chunk.
	queries, mixed, scores []float32
	// state is that of softmax, and distances is for fillDistances.
	state, distances []float32
}

// A queryTile is some queries of one head of one text. Its places count from the text's first token.
type queryTile struct {
	text, head     int
	first, queries int
	biased         bool
}

func (t *attentionTask) prepare(set *InstructionSet, a *Attention, out []float32) {
	t.set = set
	t.Attention = a
	t.out = out
	distanceRows := 1 + chunkKeys/panelWidth
	free := t.memory.floats((2*a.HeadSize + chunkKeys + 3 + distanceRows) * panelWidth)
	take := func(rows int) []float32 {
		taken := free[:rows*panelWidth]
		free = free[len(taken):]
		return taken
	}
	t.queries = take(a.HeadSize)
	t.mixed = take(a.HeadSize)
	t.scores = take(chunkKeys)
	t.state = take(3)
	t.distances = take(distanceRows)
}

// run computes one part of each text's tiles.
func (t *attentionTask) run(part, parts int, biased []bool) {
	for text := range biased {
		length := t.Bounds[text+1] - t.Bounds[text]
		inHead := ceilDiv(length, panelWidth)
		from, to := share((part+text)%parts, parts, t.Heads*inHead)
		for i := from; i < to; i++ {
			first := i % inHead * panelWidth
			t.attend(queryTile{text: text, head: i / inHead, first: first, queries: min(panelWidth, length-first), biased: biased[text]})
		}
	}
}

func (t *attentionTask) attend(tile queryTile) {
	start := t.Bounds[tile.text]
	at := func(token int) int { return (start+token)*t.Stride + tile.head*t.HeadSize }
	if tile.queries < panelWidth {
		clear(t.queries)
	}
	t.set.transposeMatrix(t.queries, t.Queries[at(tile.first):], tile.queries, t.HeadSize, panelWidth, t.Stride, t.Scale)

	fromKey := 0
	toKey := t.Bounds[tile.text+1] - start
	if t.Reach > 0 {
		fromKey = max(fromKey, tile.first-t.Reach)
		toKey = min(toKey, tile.first+tile.queries+t.Reach)
	}
	peaks := t.state[:panelWidth]
	sums := t.state[panelWidth : 2*panelWidth]
	factors := t.state[2*panelWidth:]
	copy(peaks, lowest)
	clear(sums)

	for key := fromKey; key < toKey; key += chunkKeys {
		keys := min(chunkKeys, toKey-key)
		bias, biasAt, biasStride := t.biasOf(tile, key, keys)
		chunk := strided(t.Keys[at(key):], keys, t.HeadSize, t.Stride)
		t.set.multiplyFloats(t.scores, bias, chunk, t.queries, keys, t.HeadSize, panelWidth, biasAt, biasStride, t.Stride, 1)
		t.set.softmax(t.scores, t.state, erfConstants, keys)

		earlier := zeros
		earlierStride := 0
		if key > fromKey {
			t.set.scaleColumns(t.mixed, factors, t.HeadSize)
			earlier = t.mixed
			earlierStride = panelWidth
		}
		chunk = strided(t.Values[at(key):], keys, t.HeadSize, t.Stride)
		t.set.multiplyFloats(t.mixed, earlier, chunk, t.scores, t.HeadSize, keys, panelWidth, 0, earlierStride, 1, t.Stride)
	}

	for i, sum := range sums[:tile.queries] {
		if sum != 0 || !t.ZeroIfBlind {
			factors[i] = 1 / sum
		}
	}
	t.set.scaleColumns(t.mixed, factors, t.HeadSize)
	width := t.Heads * t.HeadSize
	out := t.out[(start+tile.first)*width+tile.head*t.HeadSize:]
	t.set.transposeMatrix(out, t.mixed, t.HeadSize, tile.queries, width, panelWidth, 1)
}

// lowest is where the highest scores begin. Minus infinity would make NaN of a chunk whose keys are all hidden.
var lowest = slices.Repeat([]float32{-math.MaxFloat32}, panelWidth)
