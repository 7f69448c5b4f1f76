// Package classify turns a model's logits into labels with scores.
//
// The package is also the model to copy for a new kind of step. Start with kind.go, which ties the step to dag.
// classify.go has the arithmetic, which knows nothing of dag or tensor and is tested by itself.
package classify

import (
	"cmp"
	"math"
	"slices"
)

// Softmax returns probabilities that sum to 1.
func Softmax(logits []float64) []float64 {
	scores := make([]float64, len(logits))
	peak := slices.Max(logits) // subtracted from each logit, so that Exp cannot overflow
	sum := 0.0
	for i, logit := range logits {
		scores[i] = 1
		if logit != peak { // an infinite peak minus itself would be NaN
			scores[i] = math.Exp(logit - peak)
		}
		sum += scores[i]
	}
	for i := range scores {
		scores[i] /= sum
	}
	return scores
}

// Sigmoid returns an independent probability for each logit.
func Sigmoid(logits []float64) []float64 {
	scores := make([]float64, len(logits))
	for i, logit := range logits {
		scores[i] = 1 / (1 + math.Exp(-logit))
	}
	return scores
}

// Top returns the indexes of the k highest scores, highest first. Equal scores keep their order.
func Top(scores []float64, k int) []int {
	if k == 1 {
		return []int{slices.Index(scores, slices.Max(scores))}
	}
	order := make([]int, len(scores))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	return order[:min(k, len(order))]
}
