package memory

import (
	"math"
	"sync/atomic"
)

// leastRowCap is how much an estimate may allow for one row before any has been seen to make that much.
const leastRowCap = 8 << 20

// believedRatio is the bytes for each unit that an estimate may allow beyond that, for an input of any size.
const believedRatio = 8

// Estimator guesses the bytes that some work will make from the size of what it is given, and learns from the truth.
// Its zero value guesses 0 until it has learnt. It is safe for concurrent use.
type Estimator struct {
	ratio      atomic.Uint64 // a float64: the bytes made for each unit given
	largestRow atomic.Int64
	learnt     atomic.Bool
}

// Assume sets the bytes for each unit that hold until the first call of Learn.
func (e *Estimator) Assume(ratio float64) { e.ratio.Store(math.Float64bits(ratio)) }

// Guess returns the bytes to expect of some rows that have so many units in all.
func (e *Estimator) Guess(rows, units int) int {
	// A long input that is cut, or that only prompts an answer, makes no more than the others.
	most := float64(rows) * float64(max(e.largestRow.Load(), leastRowCap))
	most += float64(units) * believedRatio
	return int(min(math.Float64frombits(e.ratio.Load())*float64(units), most))
}

// Learn is told what some rows have made. The estimate rises at once, and falls slowly.
func (e *Estimator) Learn(rows, units, made int) {
	ratio := float64(made) / float64(max(units, 1))
	if e.learnt.Swap(true) {
		old := math.Float64frombits(e.ratio.Load())
		ratio = max(ratio, old-(old-ratio)/16)
	}
	e.ratio.Store(math.Float64bits(ratio))
	largest := e.largestRow.Load()
	e.largestRow.Store(max(int64(made/max(rows, 1)), largest-largest/16))
}
