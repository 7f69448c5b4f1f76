package kernels

import (
	"fmt"
	"slices"
	"testing"
)

// withPositionsAsBias returns plain attention whose bias has the products of the positions, for every pair of tokens.
func withPositionsAsBias(a Attention, p Positions, longest int) Attention {
	width := a.Heads * a.HeadSize
	reach := len(p.Buckets) / 2
	product := func(states, table []float32, token, bucket, head int) (sum float64) {
		for i := head * a.HeadSize; i < (head+1)*a.HeadSize && table != nil; i++ {
			sum += float64(states[token*a.Stride+i]) * float64(table[bucket*width+i]) * float64(a.Scale)
		}
		return sum
	}

	area := longest * longest
	all := Bias{Values: make([]float32, (len(a.Bounds)-1)*a.Heads*area), TextStride: a.Heads * area, HeadStride: area, QueryStride: longest}
	for i := range all.Values {
		text := i / all.TextStride
		head := i / area % a.Heads
		query := i % area / longest
		key := i % longest
		if first := a.Bounds[text]; first+max(query, key) < a.Bounds[text+1] {
			bucket := int(p.Buckets[reach+max(-reach, min(query-key, reach))])
			sum := product(a.Queries, p.Keys, first+query, bucket, head) + product(a.Keys, p.Queries, first+key, bucket, head)
			all.Values[i] = float32(sum) + a.Bias.Values[text*a.Bias.TextStride+key]
		}
	}
	a.Bias = all
	return a
}

func TestDisentangledAttentionOnOddSizesAtTheEdgesOfMemory(t *testing.T) {
	const buckets = 23
	random := newRandom()
	for trial := range 12 {
		lengths := []int{1 + random.IntN(9), []int{8, 32, 33, 64, 97, 200}[trial%6], 1 + random.IntN(40)}
		longest := slices.Max(lengths)
		a := newAttention(random, 2, []int{1, 5, 8, 13, 32}[trial%5], lengths...)
		a.Bias = Bias{Values: make([]float32, 3*longest), TextStride: longest}
		a.Bias.Values[longest+2] = float32(trial%2) * -1e30

		size := buckets * a.Heads * a.HeadSize
		p := Positions{Keys: normal(random, size), Queries: normal(random, size)}
		for range 2*[]int{0, 300, 5, 32, 33, 64}[trial/2] + 1 {
			p.Buckets = append(p.Buckets, random.Int64N(buckets))
		}
		switch trial {
		case 3, 10:
			p.Keys = nil
		case 4:
			p.Queries = nil
		}

		want := make([]float32, len(a.Queries)/3)
		portable.DisentangledAttention(a, p, want, Threads{})
		if d := distance(want, exactAttention(withPositionsAsBias(a, p, longest))); !(d < 1e-6) {
			t.Errorf("trial %d: the twin is %g from the exact result", trial, d)
		}
		for _, set := range supported {
			for _, atEnd := range []bool{false, true} {
				out := fenced(t, make([]float32, len(want)), atEnd)
				set.DisentangledAttention(withStates(a, fenced(t, a.Queries, atEnd)), p, out, goroutines(1+trial%3))
				sameBits(t, fmt.Sprint(set.Name, ", trial ", trial), out, want)
			}
		}
	}
}

func BenchmarkDisentangledAttention(b *testing.B) {
	if Fastest() == nil {
		b.Skip("this processor has no kernels")
	}
	for _, length := range []int{24, 512} {
		random := newRandom()
		a := newAttention(random, 12, 64, length)
		p := Positions{Keys: normal(random, 512*768), Queries: normal(random, 512*768), Buckets: make([]int64, 1023)}
		for i := range p.Buckets {
			p.Buckets[i] = int64(i / 2)
		}
		out := make([]float32, length*768)
		b.Run(fmt.Sprint(length, " tokens"), func(b *testing.B) {
			for b.Loop() {
				Fastest().DisentangledAttention(a, p, out, Threads{})
			}
		})
		b.Run(fmt.Sprint(length, " tokens without positions"), func(b *testing.B) {
			for b.Loop() {
				Fastest().Attention(a, out, Threads{})
			}
		})
	}
}
