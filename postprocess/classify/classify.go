// Package classify turns a model's logits into labels with scores.
package classify

import (
	"cmp"
	"math"
	"slices"
)

// Softmax returns probabilities that sum to 1.
func Softmax(logits []float64) []float64 {
	scores := make([]float64, len(logits))
	peak := slices.Max(logits)
	sum := 0.0
	for i, logit := range logits {
		scores[i] = 1
		if logit != peak { // which also gives an infinite peak its share
			scores[i] = math.Exp(logit - peak)
		}
		sum += scores[i]
	}
	for i := range scores {
		scores[i] /= sum
	}
	return scores
}

// Sigmoid returns a probability for each logit by itself.
func Sigmoid(logits []float64) []float64 {
	scores := make([]float64, len(logits))
	for i, logit := range logits {
		scores[i] = 1 / (1 + math.Exp(-logit))
	}
	return scores
}

// Top returns the indexes of the k highest scores, from the highest. Of equal ones, the first comes first.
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
