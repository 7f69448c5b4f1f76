package pool

import (
	"math/rand/v2"
	"slices"
)

// candidate is a healthy replica that pick has drawn.
type candidate struct {
	index  int
	weight float64
}

// pick returns the less loaded of two random healthy replicas that have not been tried. If none is healthy, it returns
// the least loaded of the others. It reports false if all have been tried.
func pick[R Member](replicas, tried []R) (_ R, ok bool) {
	var drawn [2]candidate // the first two places of a shuffle of the healthy replicas
	healthy := 0
	lastResort := -1
	load := func(index int) int64 { return replicas[index].base().server.load.Load() }

	at := now()
	for i, replica := range replicas {
		if slices.Contains(tried, replica) {
			continue
		}
		weight := replica.base().weight(at)
		if weight == 0 {
			if lastResort < 0 || load(i) < load(lastResort) {
				lastResort = i
			}
			continue
		}
		place := rand.IntN(healthy + 1)
		if healthy == 1 && place == 0 {
			drawn[1] = drawn[0]
		}
		if place < 2 {
			drawn[place] = candidate{index: i, weight: weight}
		}
		healthy++
	}

	switch {
	case healthy > 1:
		if load(drawn[1].index) < load(drawn[0].index) {
			drawn[0], drawn[1] = drawn[1], drawn[0]
		}
		return replicas[byWeight(drawn[0], drawn[1])], true
	case healthy == 1:
		return replicas[drawn[0].index], true
	case lastResort >= 0:
		return replicas[lastResort], true
	}
	var none R
	return none, false
}

// byWeight returns the index of preferred, which yields some of its calls to other while it is in a slow start.
func byWeight(preferred, other candidate) int {
	if rand.Float64()*other.weight > preferred.weight {
		return other.index
	}
	return preferred.index
}
