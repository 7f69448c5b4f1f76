package kernels

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// newCachedAttention fills the room that the rows leave with NaN.
func newCachedAttention(random *rand.Rand, heads, headSize int, lengths ...int) CachedAttention {
	a := CachedAttention{Heads: heads, HeadSize: headSize, Scale: 0.3, Stride: 3 * heads * headSize, Lengths: lengths}
	a.Room = slices.Max(lengths)
	a.Queries = normal(random, len(lengths)*a.Stride)
	for _, plane := range []*[]float32{&a.Keys, &a.Values} {
		for i := range len(lengths) * heads {
			unused := slices.Repeat([]float32{float32(math.NaN())}, (a.Room-lengths[i/heads])*headSize)
			*plane = slices.Concat(*plane, normal(random, lengths[i/heads]*headSize), unused)
		}
	}
	return a
}

// exactCachedAttention takes each row for the last query of a text.
func exactCachedAttention(a CachedAttention) (out []float64) {
	entries := len(a.ByDistance) / a.Heads
	for i := range len(a.Lengths) * a.Heads {
		row := i / a.Heads
		head := i % a.Heads
		text := Attention{
			Heads: 1, HeadSize: a.HeadSize, Scale: a.Scale, Stride: a.HeadSize, Bounds: []int{0, a.Lengths[row]},
			Queries:    slices.Repeat(a.Queries[row*a.Stride+head*a.HeadSize:][:a.HeadSize], a.Room),
			Keys:       a.Keys[i*a.Room*a.HeadSize:],
			Values:     a.Values[i*a.Room*a.HeadSize:],
			ByDistance: a.ByDistance[head*entries:][:entries],
		}
		out = append(out, exactMixture(text, 0, 0, a.Lengths[row]-1)...)
	}
	return out
}

func TestCachedAttentionOnOddSizesAtTheEdgesOfMemory(t *testing.T) {
	random := newRandom()
	for trial := range 20 {
		lengths := []int{1 + random.IntN(9), 1, []int{32, 33, 97, 300}[trial%4]}
		a := newCachedAttention(random, 3, []int{5, 8, 64, 72, 128}[trial%5], lengths...)
		if trial%3 > 0 {
			a.ByDistance = normal(random, a.Heads*41)
		}
		want := make([]float32, len(lengths)*a.Heads*a.HeadSize)
		portable.CachedAttention(a, want, Threads{})
		if d := distance(want, exactCachedAttention(a)); !(d < 1e-6) {
			t.Errorf("trial %d: the twin is %g from the exact result", trial, d)
		}
		for _, set := range supported {
			for threads, atEnd := range map[int]bool{1: false, 4: true} {
				a.Queries = fenced(t, a.Queries, atEnd)
				a.Keys = fenced(t, a.Keys, atEnd)
				a.Values = fenced(t, a.Values, atEnd)
				out := fenced(t, make([]float32, len(want)), atEnd)
				set.CachedAttention(a, out, goroutines(threads))
				sameBits(t, fmt.Sprint(set.Name, ", trial ", trial), out, want)
			}
		}
	}
}

func TestANaNInACacheSpoilsItsOwnRow(t *testing.T) {
	isNaN := func(value float32) bool { return math.IsNaN(float64(value)) }
	for _, set := range allSets() {
		a := newCachedAttention(newRandom(), 1, 8, 40, 3)
		a.Keys[35*8] = float32(math.NaN())
		out := make([]float32, 16)
		set.CachedAttention(a, out, Threads{})
		if !isNaN(out[0]) || slices.ContainsFunc(out[8:], isNaN) {
			t.Errorf("%s: got %v, want NaN in the first row alone", set.Name, out)
		}
	}
}
