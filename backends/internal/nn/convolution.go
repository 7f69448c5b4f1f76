package nn

import (
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/safetensors"
	"github.com/tutti-gateway/tutti/tensor"
)

// A Convolution runs along the tokens of each text. Masked tokens, and places beyond the text, count as zeros.
//
// It is a linear layer over each token's neighbours, so it computes no padding and has the graph's precision.
type Convolution struct {
	layer               Linear
	width, size, groups int
}

// Convolution returns the named layer, which reads an odd number of tokens. groups must divide width.
func (m Module) Convolution(name string, width, size, groups int) Convolution {
	in := width / groups * size
	weights := m.find(name+".weight", width, width/groups, size)
	weights.Shape = []int{width, in}
	layer := Linear{
		graph:   m.graph,
		in:      in,
		out:     width,
		typ:     m.graph.productType,
		weights: []safetensors.Tensor{weights},
		biases:  []safetensors.Tensor{m.find(name+".bias", width)},
	}
	return Convolution{layer: layer, width: width, size: size, groups: groups}
}

// Forward returns the layer's result for each token.
func (c Convolution) Forward(x Value) Value {
	g := c.layer.graph
	zeros := g.Op("Expand", g.real(0), g.Ints(1, c.width))
	x = g.Op("Gather", g.concat(0, zeros, x), g.index(neighbours(c.size)))
	x = g.Reshape(g.transpose(x, 0, 2, 1), 0, c.groups, -1)

	results := make([]Value, c.groups)
	for group := range results {
		results[group] = c.layer.part(group, c.groups).Forward(g.gather(1, x, g.Scalar(group)))
	}
	return g.concat(1, results...)
}

// neighbours has, for each packed token, the size tokens around it. They count from 1, and 0 is for a place with no real token.
func neighbours(size int) index {
	return newIndex(fmt.Sprint("neighbours_", size), tensor.Int64, []string{packedAxis, "neighbours"}, func(p *packing) tensor.Tensor {
		tokens := make([]int64, len(p.columns)*size)
		for row := range p.rows() {
			for token := p.bounds[row]; token < p.bounds[row+1]; token++ {
				for other := max(token-size/2, p.bounds[row]); other < min(token+size/2+1, p.bounds[row+1]); other++ {
					place := size/2 + p.columns[other] - p.columns[token]
					if place >= 0 && place < size && p.isReal(row, p.columns[other]) {
						tokens[token*size+place] = int64(other + 1)
					}
				}
			}
		}
		return tensor.New(tokens, len(p.columns), size)
	})
}
