package decode

import (
	"flag"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") }

// allowed filters the slow way, with a full sort.
func allowed(logits []float32, s Sampling) (least float32) {
	sorted := slices.Sorted(slices.Values(logits))
	slices.Reverse(sorted)
	if s.TopK > 0 && s.TopK < len(sorted) {
		kth := sorted[s.TopK-1]
		sorted = slices.DeleteFunc(sorted, func(logit float32) bool { return logit < kth })
	}
	weight := func(logit float32) float64 { return math.Exp(float64(logit-sorted[0]) / s.Temperature) }
	var total, sum float64
	for _, logit := range sorted {
		total += weight(logit)
	}
	for _, least = range sorted {
		sum += weight(least)
		if sum > (s.TopP+1e-6)*total {
			break
		}
	}
	return least
}

func TestOnlyAllowedTokensAreDrawn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		quarters := rapid.Map(rapid.IntRange(-80, 80), func(n int) float32 { return float32(n) / 4 }) // which often tie
		logits := rapid.SliceOfN(quarters, 1, 60).Draw(t, "logits")
		s := Sampling{
			Temperature: rapid.SampledFrom([]float64{5e-324, 1e-9, 0.5, 1, 100}).Draw(t, "temperature"),
			TopK:        rapid.IntRange(0, 70).Draw(t, "k"), TopP: rapid.Float64Range(0, 1).Draw(t,
				"p"), Seed: rapid.Uint64().Draw(t, "seed"),
		}
		least := allowed(logits, s)
		sampler := newSampler(s)
		var scratch []candidate
		for range 100 {
			if id, err := sampler.choose(logits, &scratch); err != nil || logits[id] < least {
				t.Fatalf("drew %v, below %v: %v", logits[id], least, err)
			}
		}
	})
}

func TestGreedyTakesTheFirstOfEqualsAndRefusesWhatIsNotFinite(t *testing.T) {
	nan := float32(math.NaN())
	inf := float32(math.Inf(1))
	if id, err := newSampler(Sampling{}).choose([]float32{-inf, 3, 1, 3}, nil); id != 1 || err != nil {
		t.Errorf("chose %d: %v", id, err)
	}
	for _, logits := range [][]float32{{nan, 1}, {1, nan, 2}, {1, inf}, {-inf}} {
		if _, err := newSampler(Sampling{}).choose(logits, nil); err == nil {
			t.Errorf("a token was chosen from %v", logits)
		}
	}
}
