package checkpoint

import (
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/safetensors"
)

// Naming says how a model's tensors are named in its checkpoint.
type Naming struct {
	// Spellings returns the names that a tensor may have, the best first.
	Spellings func(name string) []string
	// Model says in errors what needs a tensor, such as "a t5 model".
	Model string
}

// Tensors finds the tensors of an open checkpoint. It keeps the first error, which fails the graph that is being built.
// The zero value has no tensors, and serves to write a graph that is never saved.
type Tensors struct {
	naming  Naming
	weights *safetensors.Weights
	err     error
}

// Has reports whether the checkpoint has a tensor of exactly that name.
func (t *Tensors) Has(name string) bool {
	if t.weights == nil {
		return false
	}
	_, ok := t.weights.Lookup(name)
	return ok
}

// Find returns the tensor of that name and shape, under any of its spellings.
func (t *Tensors) Find(name string, shape ...int) safetensors.Tensor {
	if t.weights == nil {
		return safetensors.Tensor{}
	}
	found, err := t.find(name, shape)
	if t.err == nil {
		t.err = err
	}
	return found
}

func (t *Tensors) find(name string, shape []int) (safetensors.Tensor, error) {
	for _, spelling := range t.naming.Spellings(name) {
		found, ok := t.weights.Lookup(spelling)
		if !ok {
			continue
		}
		if !slices.Equal(found.Shape, shape) {
			return found, fmt.Errorf("tensor %q has shape %v, but config.json asks for %v", spelling, found.Shape, shape)
		}
		return found, found.Readable()
	}
	return safetensors.Tensor{}, fmt.Errorf("the weights have no tensor %q, which %s needs", name, t.naming.Model)
}
