package kernels

import (
	"math"
	"slices"
	"sync"
)

// Attention is multi-head attention within each of some texts, in fp32.
//
// It takes a tile of queries at a time, with a query in each column of a panel, and goes through the keys in chunks.
// So it holds no matrix of scores.
type Attention struct {
	Heads, HeadSize int
	// GroupSize, if above 1, is how many heads of the queries share each head of the keys and the values.
	GroupSize int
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
	// Causal hides from each token those after it.
	Causal bool
	// Rotary turns the queries and the keys by their places in the text, unless it has no values.
	Rotary Rotary
	// ZeroIfBlind gives zeros, and not NaN, for a query whose scores are all minus infinity.
	ZeroIfBlind bool

	// panels is set by DisentangledAttention.
	panels *distancePanels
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
		*t = attentionTask{memory: t.memory, headMemory: t.headMemory}
		attentionTasks.Put(t)
	})
}

var attentionTasks = sync.Pool{New: func() any { return new(attentionTask) }}

// An attentionTask computes some tiles of queries.
type attentionTask struct {
	set *InstructionSet
	*Attention
	out []float32

	memory, headMemory buffer
	// These are panels: a row for each of a head's channels, or for each key of a chunk.
	queries, mixed, scores []float32
	// state is that of softmax, and distances is for fillDistances.
	state, distances []float32
	// turned has a row for each query of a tile, with a Rotary.
	turned []float32
	// head is the one that the latest tile has read.
	head keyHead
}

// A keyHead is the keys and the values of one head of one text. Their rows are stride apart.
type keyHead struct {
	text, number int
	keys, values []float32
	stride       int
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
	free := t.memory.floats((3*a.HeadSize + chunkKeys + 3 + distanceRows) * panelWidth)
	take := func(rows int) []float32 {
		taken := free[:rows*panelWidth]
		free = free[len(taken):]
		return taken
	}
	t.queries = take(a.HeadSize)
	t.mixed = take(a.HeadSize)
	t.turned = take(a.HeadSize)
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

// readQueries puts a tile's queries in their panel.
func (t *attentionTask) readQueries(tile queryTile) {
	queries := t.Queries[(t.Bounds[tile.text]+tile.first)*t.Stride+tile.head*t.HeadSize:]
	stride := t.Stride
	if t.Rotary.Cosines != nil {
		t.turn(t.turned, queries, tile.first, tile.queries, t.Rotary.QueryScale)
		queries = t.turned
		stride = t.HeadSize
	}
	if tile.queries < panelWidth {
		clear(t.queries)
	}
	t.set.transposeMatrix(t.queries, queries, tile.queries, t.HeadSize, panelWidth, stride, t.Scale)
}

// readHead sets t.head to the keys and the values that a tile attends to.
func (t *attentionTask) readHead(tile queryTile) {
	number := tile.head / max(1, t.GroupSize)
	if t.head.keys != nil && t.head.text == tile.text && t.head.number == number {
		return
	}
	at := t.Bounds[tile.text]*t.Stride + number*t.HeadSize
	t.head = keyHead{text: tile.text, number: number, keys: t.Keys[at:], values: t.Values[at:], stride: t.Stride}
	if t.Rotary.Cosines != nil {
		t.turnHead()
	}
}

// seenKeys returns the range of the keys that some query of a tile sees.
func (t *attentionTask) seenKeys(tile queryTile) (from, to int) {
	to = t.Bounds[tile.text+1] - t.Bounds[tile.text]
	if t.Causal {
		to = tile.first + tile.queries
	}
	if t.Reach > 0 {
		from = max(from, tile.first-t.Reach)
		to = min(to, tile.first+tile.queries+t.Reach)
	}
	return from, to
}

func (t *attentionTask) attend(tile queryTile) {
	t.readQueries(tile)
	t.readHead(tile)
	stride := t.head.stride
	fromKey, toKey := t.seenKeys(tile)

	peaks := t.state[:panelWidth]
	sums := t.state[panelWidth : 2*panelWidth]
	factors := t.state[2*panelWidth:]
	copy(peaks, lowest)
	clear(sums)

	for key := fromKey; key < toKey; key += chunkKeys {
		keys := min(chunkKeys, toKey-key)
		bias, biasAt, biasStride := t.biasOf(tile, key, keys)
		chunk := strided(t.head.keys[key*stride:], keys, t.HeadSize, stride)
		t.set.multiplyFloats(t.scores, bias, chunk, t.queries, keys, t.HeadSize, panelWidth, biasAt, biasStride, stride, 1)
		t.set.softmax(t.scores, t.state, erfConstants, keys)

		earlier := zeros
		earlierStride := 0
		if key > fromKey {
			t.set.scaleColumns(t.mixed, factors, t.HeadSize)
			earlier = t.mixed
			earlierStride = panelWidth
		}
		chunk = strided(t.head.values[key*stride:], keys, t.HeadSize, stride)
		t.set.multiplyFloats(t.mixed, earlier, chunk, t.scores, t.HeadSize, keys, panelWidth, 0, earlierStride, 1, stride)
	}

	for i, sum := range sums[:tile.queries] {
		if sum != 0 || !t.ZeroIfBlind {
			factors[i] = 1 / sum
		}
	}
	t.set.scaleColumns(t.mixed, factors, t.HeadSize)
	width := t.Heads * t.HeadSize
	out := t.out[(t.Bounds[tile.text]+tile.first)*width+tile.head*t.HeadSize:]
	t.set.transposeMatrix(out, t.mixed, t.HeadSize, tile.queries, width, panelWidth, 1)
}

// lowest is where the highest scores begin. Minus infinity would make NaN of a chunk whose keys are all hidden.
var lowest = slices.Repeat([]float32{-math.MaxFloat32}, panelWidth)
