package kernels

import (
	"cmp"
	"math"
)

// ArgMax returns the place of the first of the largest numbers, or of the first NaN. It runs on any processor.
func ArgMax(x []float32) int { return cmp.Or(Fastest(), portable).argMax(x) }

func (set *InstructionSet) argMax(x []float32) (best int) {
	for at := 0; at < len(x); {
		at += panelWidth * set.runsAtMost(x[at:], (len(x)-at)/panelWidth, x[best])
		for end := min(at+panelWidth, len(x)); at < end; at++ {
			if math.IsNaN(float64(x[at])) {
				return at
			}
			if x[at] > x[best] {
				best = at
			}
		}
	}
	return best
}
