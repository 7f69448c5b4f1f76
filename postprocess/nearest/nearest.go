// Package nearest labels a vector by the example that is nearest to it.
//
// Start with kind.go. step.go answers rows, and examples.go keeps the examples' vectors in step with the embedder.
package nearest

import (
	"fmt"
	"math"
)

// Index holds labelled vectors of one width. It is safe for concurrent use once filled.
type Index struct {
	labels  []string
	vectors [][]float32
	lengths []float64
}

// Add adds an example.
func (x *Index) Add(label string, vector []float32) error {
	length, err := x.length(vector)
	if err != nil {
		return err
	}
	x.labels = append(x.labels, label)
	x.vectors = append(x.vectors, vector)
	x.lengths = append(x.lengths, length)
	return nil
}

// Nearest returns the label of the example with the highest cosine to a vector, and that cosine.
// Of equal ones, the first wins.
func (x *Index) Nearest(vector []float32) (label string, cosine float64, err error) {
	length, err := x.length(vector)
	if err != nil {
		return "", 0, err
	}
	cosine = math.Inf(-1)
	for i, example := range x.vectors {
		if c := dot(vector, example) / (length * x.lengths[i]); c > cosine {
			label = x.labels[i]
			cosine = c
		}
	}
	return label, cosine, nil
}

// length returns the Euclidean length of a vector, or an error if the vector cannot be compared with the examples.
func (x *Index) length(vector []float32) (float64, error) {
	if len(x.vectors) > 0 && len(vector) != len(x.vectors[0]) {
		return 0, fmt.Errorf("the embedding has %d elements, and those of the examples have %d", len(vector), len(x.vectors[0]))
	}
	length := math.Sqrt(dot(vector, vector))
	if length == 0 || math.IsNaN(length) || math.IsInf(length, 0) {
		return 0, fmt.Errorf("the embedding has the length %v, so it has no direction", length)
	}
	return length, nil
}

func dot(a, b []float32) (sum float64) {
	for i, v := range a {
		sum += float64(v) * float64(b[i])
	}
	return sum
}
