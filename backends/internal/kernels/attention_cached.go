package kernels

import (
	"math"
	"sync"
)

// CachedAttention is the attention of one query in each row to the keys and values that are kept for that row, in fp32.
// It is a step of decoding, and takes as long as reading them does.
type CachedAttention struct {
	Heads, HeadSize int
	// Scale multiplies the product of a query and a key.
	Scale float32

	// Queries has the heads side by side, in rows that are Stride apart.
	Queries []float32
	Stride  int
	// Keys and Values are [rows, heads, Room, HeadSize]. A row attends to as many of them as Lengths says, one at least.
	Keys, Values []float32
	Room         int
	Lengths      []int

	// ByDistance is as in Attention. A query has the place of its row's last key.
	ByDistance []float32
}

// readCost is about how many products take as long as reading one number that is in no cache of the core.
const readCost = 16

// CachedAttention sets each row of out to its mixture of the values, with the heads side by side.
func (set *InstructionSet) CachedAttention(a CachedAttention, out []float32, threads Threads) {
	if a.HeadSize%8 != 0 {
		set = portable
	}
	keys := 0
	for _, length := range a.Lengths {
		keys += length
	}

	parts := threads.worth(readCost * 2 * keys * a.Heads * a.HeadSize)
	threads.each(parts, parts, func(part int) {
		memory := scoreMemory.Get().(*buffer)
		defer scoreMemory.Put(memory)
		for i := part; i < len(a.Lengths)*a.Heads; i += parts { // in turns, since rows differ in length
			set.attendToCache(&a, i/a.Heads, i%a.Heads, out[i*a.HeadSize:][:a.HeadSize], memory)
		}
	})
}

var scoreMemory = sync.Pool{New: func() any { return new(buffer) }}

func (set *InstructionSet) attendToCache(a *CachedAttention, row, head int, out []float32, memory *buffer) {
	length := a.Lengths[row]
	start := (row*a.Heads + head) * a.Room * a.HeadSize
	keys := a.Keys[start:][:length*a.HeadSize]
	values := a.Values[start:][:length*a.HeadSize]
	query := a.Queries[row*a.Stride+head*a.HeadSize:][:a.HeadSize]

	floats := memory.floats(3*panelWidth + roundUp(length, panelWidth))
	state := floats[:3*panelWidth]
	scores := floats[len(state):]
	set.dotRows(scores, query, keys, values, length, a.HeadSize)
	peak := a.adjustScores(scores[:length], head)

	// softmax takes the scores as a panel, whose columns all begin from the same peak.
	for i := length; i < len(scores); i++ {
		scores[i] = float32(math.Inf(-1))
	}
	clear(state)
	for i := range panelWidth {
		state[i] = peak
	}
	set.softmax(scores, state, erfConstants, len(scores)/panelWidth)
	var sum float32
	for _, ofColumn := range state[panelWidth : 2*panelWidth] {
		sum += ofColumn
	}
	set.mixRows(out, scores, values, length, a.HeadSize, 1/sum)
}

// adjustScores scales one head's scores and adds their bias. It returns the highest.
func (a *CachedAttention) adjustScores(scores []float32, head int) (peak float32) {
	entries := len(a.ByDistance) / a.Heads
	table := a.ByDistance[head*entries:][:entries]
	peak = -math.MaxFloat32
	for key, score := range scores {
		score = float32(score * a.Scale)
		if entries > 0 {
			score += table[max(0, entries/2+key-(len(scores)-1))]
		}
		scores[key] = score
		peak = maxOr(score, peak)
	}
	return peak
}
