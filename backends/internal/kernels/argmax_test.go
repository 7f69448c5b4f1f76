package kernels

import (
	"math"
	"slices"
	"testing"
)

func TestArgMaxFindsTheFirstLargestOrNaNAtEachPlace(t *testing.T) {
	random := newRandom()
	for _, length := range []int{1, 31, 32, 33, 64, 131} {
		for _, winner := range []float32{9, float32(math.Inf(1)), float32(math.NaN())} {
			x := fenced(t, make([]float32, length), true)
			for want := range length {
				copy(x, normal(random, length))
				x[want] = winner
				x[want+random.IntN(length-want)] = winner
				for _, set := range append(slices.Clip(supported), portable) {
					if got := set.argMax(x); got != want {
						t.Fatalf("%s finds %v at %d of %d, want %d", set.Name, winner, got, length, want)
					}
				}
			}
		}
	}
}
