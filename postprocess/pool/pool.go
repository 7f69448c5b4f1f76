// Package pool turns the vectors of a text's tokens into one vector.
package pool

import (
	"errors"
	"math"
	"slices"
)

// Mode is a way to combine vectors.
type Mode string

// The modes.
const (
	Mean Mode = "mean"
	CLS  Mode = "cls" // the first token
	Max  Mode = "max"
	Last Mode = "last"
	// MeanSqrtLen is the sum, divided by the square root of the number of tokens.
	MeanSqrtLen Mode = "mean_sqrt_len_tokens"
	// WeightedMean weighs each token by its position, counted from 1.
	WeightedMean Mode = "weightedmean"
)

var errNoTokens = errors.New("there are no tokens to pool")

// Pool combines the vectors in hidden, each of the given width, of the tokens whose mask is not zero.
// A nil mask takes every token.
func Pool(mode Mode, hidden []float32, width int, mask []int64) ([]float32, error) {
	return poolAfter(0, mode, hidden, width, mask)
}

// poolAfter is Pool without the first skip tokens. Padding before the text does not count among those, nor as positions.
func poolAfter(skip int, mode Mode, hidden []float32, width int, mask []int64) ([]float32, error) {
	first := 0
	if mask != nil {
		first = slices.IndexFunc(mask, func(counts int64) bool { return counts != 0 })
	}
	if first < 0 || len(hidden) == 0 {
		return nil, errNoTokens
	}

	out := make([]float32, width)
	var total float64 // of the tokens' weights
	for token := first + skip; token < len(hidden)/width; token++ {
		if mask != nil && mask[token] == 0 {
			continue
		}
		vector := hidden[token*width:][:width]
		if mode == CLS {
			return slices.Clone(vector), nil
		}
		total += combine(mode, out, vector, token-first+1, total == 0)
	}

	switch {
	case total == 0:
		return poolNothing(mode, hidden[first*width:][:width])
	case mode == Mean || mode == WeightedMean:
		scale(out, 1/total)
	case mode == MeanSqrtLen:
		scale(out, 1/math.Sqrt(total))
	}
	return out, nil
}

// combine takes one token's vector into out, and returns the token's weight.
func combine(mode Mode, out, vector []float32, position int, isFirst bool) float64 {
	out = out[:len(vector)]
	switch {
	case mode == WeightedMean:
		for i, v := range vector {
			out[i] += float32(position) * v
		}
		return float64(position)
	case isFirst || mode == Last:
		copy(out, vector)
	case mode == Max:
		for i, v := range vector {
			out[i] = max(out[i], v)
		}
	default:
		for i, v := range vector {
			out[i] += v
		}
	}
	return 1
}

// poolNothing answers as sentence-transformers does for a text whose tokens are all skipped, where that answer is finite.
func poolNothing(mode Mode, firstToken []float32) ([]float32, error) {
	switch mode {
	case Max:
		return nil, errNoTokens
	case CLS:
		return slices.Clone(firstToken), nil
	}
	return make([]float32, len(firstToken)), nil
}

// Normalize scales a vector, in place, to length 1. A vector of zeros stays as it is.
func Normalize(vector []float32) {
	var sum float64
	for _, v := range vector {
		sum += float64(v) * float64(v)
	}
	scale(vector, 1/max(math.Sqrt(sum), 1e-12))
}

func scale(vector []float32, by float64) {
	for i, v := range vector {
		vector[i] = float32(float64(v) * by)
	}
}
