// Package pool turns the vectors of a text's tokens into one vector.
package pool

import (
	"errors"
	"math"
)

// Mode is a way to combine vectors.
type Mode string

// The modes.
const (
	Mean Mode = "mean"
	CLS  Mode = "cls" // the first token
	Max  Mode = "max"
	Last Mode = "last"
)

// Pool combines the vectors in hidden, each of the given width, of the tokens whose mask is not zero.
// A nil mask takes every token.
func Pool(mode Mode, hidden []float32, width int, mask []int64) ([]float32, error) {
	out := make([]float32, width)
	count := 0
	for token := 0; width > 0 && token < len(hidden)/width; token++ {
		if mask != nil && mask[token] == 0 {
			continue
		}
		switch vector := hidden[token*width:][:len(out)]; {
		case count == 0 || mode == Last:
			copy(out, vector)
		case mode == CLS:
			return out, nil
		case mode == Max:
			for i, v := range vector {
				out[i] = max(out[i], v)
			}
		default:
			for i, v := range vector {
				out[i] += v
			}
		}
		count++
	}
	if count == 0 {
		return nil, errors.New("there are no tokens to pool")
	}
	if mode == Mean {
		scale(out, 1/float64(count))
	}
	return out, nil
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
