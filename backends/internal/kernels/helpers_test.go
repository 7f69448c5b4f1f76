package kernels

import (
	"math"
	"math/rand/v2"
	"sync"
	"testing"
)

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func normal(random *rand.Rand, count int) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

func mustPack(t testing.TB, format Format, w Weights) []byte {
	t.Helper()
	packed, err := Pack(format, w)
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

func goroutines(count int) Threads {
	return Threads{Count: count, Run: func(tasks int, task func(int)) {
		var group sync.WaitGroup
		for i := range tasks {
			group.Go(func() { task(i) })
		}
		group.Wait()
	}}
}

// allSets are those that this processor can run.
func allSets() []*InstructionSet { return append([]*InstructionSet{portable}, supported...) }

// sameBits takes any two NaNs for the same.
func sameBits(t *testing.T, what string, got, want []float32) {
	t.Helper()
	for i, w := range want {
		bothNaN := math.IsNaN(float64(got[i])) && math.IsNaN(float64(w))
		if math.Float32bits(got[i]) != math.Float32bits(w) && !bothNaN {
			t.Fatalf("%s: element %d of %d is %v, want %v", what, i, len(want), got[i], w)
		}
	}
}

// distance returns the norm of the difference, over that of want.
func distance(got []float32, want []float64) float64 {
	var difference, size float64
	for i, w := range want {
		difference = math.Hypot(difference, float64(got[i])-w)
		size = math.Hypot(size, w)
	}
	return difference / max(size, math.SmallestNonzeroFloat64)
}
