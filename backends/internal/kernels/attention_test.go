package kernels

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func newAttention(random *rand.Rand, heads, headSize int, lengths ...int) Attention {
	a := Attention{Heads: heads, HeadSize: headSize, Scale: 1 / sqrt(float32(headSize)), Stride: 3 * heads * headSize, Bounds: []int{0}}
	for i, length := range lengths {
		a.Bounds = append(a.Bounds, a.Bounds[i]+length)
	}
	return withStates(a, normal(random, a.Bounds[len(lengths)]*a.Stride))
}

func withStates(a Attention, states []float32) Attention {
	a.Queries = states
	a.Keys = states[a.Heads*a.HeadSize:]
	a.Values = a.Keys[a.Heads/max(1, a.GroupSize)*a.HeadSize:]
	return a
}

func runAttention(set *InstructionSet, a Attention, threads Threads) []float32 {
	out := make([]float32, a.Bounds[len(a.Bounds)-1]*a.Heads*a.HeadSize)
	set.Attention(a, out, threads)
	return out
}

// exactHead returns one head of the token at a place in a text, as attention multiplies it.
func exactHead(a Attention, states, scale []float32, text, head, place int) []float64 {
	x := make([]float64, a.HeadSize)
	var squares float64
	for i := range x {
		x[i] = float64(states[(a.Bounds[text]+place)*a.Stride+head*a.HeadSize+i])
		squares += x[i] * x[i]
	}
	for i, factor := range scale {
		x[i] *= float64(factor) / math.Sqrt(squares/float64(len(x))+float64(a.Rotary.Epsilon))
	}
	if a.Rotary.Cosines == nil {
		return x
	}
	pairs := len(x) / 2
	for i := range pairs {
		angle := complex(float64(a.Rotary.Cosines[place*pairs+i]), float64(a.Rotary.Sines[place*pairs+i]))
		turned := complex(x[i], x[pairs+i]) * angle
		x[i] = real(turned)
		x[pairs+i] = imag(turned)
	}
	return x
}

func exactScore(a Attention, text, head, query, key int) (score float64) {
	keys := exactHead(a, a.Keys, a.Rotary.KeyScale, text, head/max(1, a.GroupSize), key)
	for i, value := range exactHead(a, a.Queries, a.Rotary.QueryScale, text, head, query) {
		score += value * keys[i] * float64(a.Scale)
	}
	if b := a.Bias; b.Values != nil {
		score += float64(b.Values[text*b.TextStride+head*b.HeadStride+query*b.QueryStride+key])
	}
	if entries := len(a.ByDistance) / a.Heads; entries > 0 {
		score += float64(a.ByDistance[head*entries+entries/2+max(-entries/2, min(key-query, entries/2))])
	}
	if a.Reach > 0 && max(key-query, query-key) > a.Reach || a.Causal && key > query {
		return math.Inf(-1)
	}
	return score
}

func exactMixture(a Attention, text, head, query int) []float64 {
	mixed := make([]float64, a.HeadSize)
	var sum float64
	for key := range a.Bounds[text+1] - a.Bounds[text] {
		weight := math.Exp(exactScore(a, text, head, query, key))
		sum += weight
		for i := range mixed {
			mixed[i] += weight * float64(a.Values[(a.Bounds[text]+key)*a.Stride+head/max(1, a.GroupSize)*a.HeadSize+i])
		}
	}
	for i := range mixed {
		mixed[i] /= sum
	}
	return mixed
}

func exactAttention(a Attention) (out []float64) {
	for text := range len(a.Bounds) - 1 {
		for query := range a.Bounds[text+1] - a.Bounds[text] {
			for head := range a.Heads {
				out = append(out, exactMixture(a, text, head, query)...)
			}
		}
	}
	return out
}

func TestAttentionOnOddSizesAtTheEdgesOfMemory(t *testing.T) {
	random := newRandom()
	for trial := range 32 {
		lengths := []int{1 + random.IntN(9), []int{8, 31, 33, 45, 97, 200}[trial%6], 1 + random.IntN(40)}
		a := newAttention(random, 2, []int{1, 5, 8, 13, 32}[trial%5], lengths...)
		longest := slices.Max(lengths)
		switch trial % 4 {
		case 1:
			a.Bias = Bias{Values: normal(random, 3*longest), TextStride: longest}
			a.Bias.Values[longest+2] = -math.MaxFloat32
		case 2:
			area := longest * longest
			a.Bias = Bias{Values: normal(random, 6*area), TextStride: 2 * area, HeadStride: area, QueryStride: longest}
		}
		if trial&4 != 0 {
			a.ByDistance = normal(random, a.Heads*41)
		}
		if trial&8 != 0 {
			a.Reach = []int{3, 64}[trial/16]
		}
		expectExact(t, trial, a)
	}
}

func TestRotaryAttentionWithGroupedHeads(t *testing.T) {
	random := newRandom()
	for trial := range 24 {
		longest := []int{8, 33, 130}[trial%3]
		size := []int{2, 6, 16, 48}[random.IntN(4)]
		a := newAttention(random, 4, size, 1+random.IntN(8), longest)
		a.GroupSize = []int{1, 2, 4}[random.IntN(3)]
		a.Causal = trial&1 != 0
		a.Reach = []int{0, 0, 5, 100}[trial/2%4]
		a.Rotary = Rotary{Epsilon: 0.01}
		for _, angle := range normal(random, longest*size/2) {
			a.Rotary.Cosines = append(a.Rotary.Cosines, float32(math.Cos(3*float64(angle))))
			a.Rotary.Sines = append(a.Rotary.Sines, float32(math.Sin(3*float64(angle))))
		}
		if trial&8 != 0 {
			a.Rotary.QueryScale = normal(random, size)
			a.Rotary.KeyScale = normal(random, size)
		}
		expectExact(t, trial, withStates(a, a.Queries))
	}
}

// expectExact holds the twin to the exact result, and each instruction set to the twin's bits.
func expectExact(t *testing.T, trial int, a Attention) {
	t.Helper()
	want := runAttention(portable, a, Threads{})
	if d := distance(want, exactAttention(a)); !(d < 1e-6) {
		t.Errorf("trial %d: the twin is %g from the exact result", trial, d)
	}
	for _, set := range supported {
		for _, atEnd := range []bool{false, true} {
			a = withStates(a, fenced(t, a.Queries, atEnd))
			a.Bias.Values = fenced(t, a.Bias.Values, atEnd)
			a.Rotary.Sines = fenced(t, a.Rotary.Sines, atEnd)
			out := fenced(t, make([]float32, len(want)), atEnd)
			set.Attention(a, out, Threads{})
			sameBits(t, fmt.Sprint(set.Name, ", trial ", trial), out, want)
		}
		sameBits(t, fmt.Sprint(set.Name, " on threads, trial ", trial), runAttention(set, a, goroutines(3)), want)
	}
}

func TestAttentionGivesATextTheSameBitsInAnyBatchOnAnyThreads(t *testing.T) {
	a := newAttention(newRandom(), 3, 16, 5, 150, 40)
	a.Keys[7] = float32(math.NaN()) // in the first text
	for _, set := range supported {
		var alone []float32
		for text := range 3 {
			one := withStates(a, a.Queries[a.Bounds[text]*a.Stride:])
			one.Bounds = []int{0, a.Bounds[text+1] - a.Bounds[text]}
			alone = append(alone, runAttention(set, one, Threads{})...)
		}
		isNaN := func(value float32) bool { return math.IsNaN(float64(value)) }
		if !isNaN(alone[0]) || slices.ContainsFunc(alone[5*48:], isNaN) {
			t.Errorf("%s: the NaN is lost, or has spread to another text", set.Name)
		}
		for _, count := range []int{1, 2, 5, 64} {
			sameBits(t, fmt.Sprint(set.Name, ", threads ", count), runAttention(set, a, goroutines(count)), alone)
		}
	}
}

func TestAQueryThatSeesNoKey(t *testing.T) {
	a := newAttention(newRandom(), 1, 2, 1)
	for _, set := range allSets() {
		a.Bias.Values = []float32{-math.MaxFloat32}
		sameBits(t, "with the lowest float", runAttention(set, a, Threads{}), a.Values[:2])

		a.Bias.Values[0] = float32(math.Inf(-1))
		a.ZeroIfBlind = false
		sameBits(t, "with minus infinity", runAttention(set, a, Threads{}), slices.Repeat([]float32{float32(math.NaN())}, 2))
		a.ZeroIfBlind = true
		if got := runAttention(set, a, Threads{}); !slices.Equal(got, []float32{0, 0}) {
			t.Errorf("%s: got %v, want zeros", set.Name, got)
		}
	}
}
