package nn

import (
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
	"github.com/tutti-gateway/tutti/backends/internal/safetensors"
	"github.com/tutti-gateway/tutti/tensor"
)

// WordWeights is the output of the sparse head.
const WordWeights = "weights"

// wordsAtOnce is how many words get their logits together. Those are pooled before the next are computed, so the head
// holds about as much for each token as a feed-forward layer does, whatever the vocabulary.
const wordsAtOnce = 2048

// SparsePooling says how the logits of a row's tokens become one weight for each word.
type SparsePooling = operators.SparsePooling

// A SparseHead gives a row a weight for each word of the vocabulary, from the logits of a masked-language head.
type SparseHead struct {
	Pooling SparsePooling
	// Predict takes the last states through all of the masked-language head but its last layer, which it names.
	Predict func(root Module, x Value) (Value, Decoder)
}

// A Decoder names the tensors of the layer that has an output for each word. Bias may be empty.
type Decoder struct{ Weight, Bias string }

// writeSparse takes the last states to the output WordWeights.
func (e *Encoder) writeSparse(g *graph, x Value) {
	root := g.root()
	g.inHead = true
	x, decoder := e.Sparse.Predict(root, x)
	g.inHead = false // the decoder is a fifth of BERT's work, and more than half of XLM-R's

	words := e.Text.Vocabulary
	weights := root.find(decoder.Weight, words, e.Width)
	var biases safetensors.Tensor
	if decoder.Bias != "" {
		biases = root.find(decoder.Bias, words)
	}

	var parts []Value
	for from := 0; from < words; from += wordsAtOnce {
		to := min(from+wordsAtOnce, words)
		layer := Linear{graph: g, in: e.Width, out: to - from, typ: g.productType, weights: []safetensors.Tensor{weights.Rows(from, to)}}
		if decoder.Bias != "" {
			layer.biases = []safetensors.Tensor{biases.Rows(from, to)}
		}
		parts = append(parts, g.poolSparse(e.Sparse.Pooling, layer.withBias().Forward(x)))
	}
	g.Output(WordWeights, g.concat(1, parts...), onnxir.Float32, batchAxis, onnxir.Axis{Size: words})
}

// poolSparse takes the packed tokens' logits to each row's weights, in fp32.
func (g *graph) poolSparse(p SparsePooling, logits Value) Value {
	if g.form == kernelForm {
		return operators.SparsePool(&g.Graph, p, logits, g.Cast(g.index(closedSeen), onnxir.Float32), g.index(firstTokens))
	}
	weigh := func(x Value) Value {
		one := g.Real(onnxir.Float32, 1)
		x = g.Op("Log", g.Op("Add", g.Op("Relu", g.Cast(x, onnxir.Float32)), one))
		if p.LogsTwice {
			x = g.Op("Log", g.Op("Add", x, one))
		}
		return x
	}
	mask := g.Cast(g.mask(), onnxir.Float32)
	if p.Sums {
		weights := g.Op("Gather", weigh(logits), g.index(realRectangle))
		return g.Op("Squeeze", g.Op("MatMul", g.unsqueeze(mask, 1), weights), g.Ints(1))
	}
	// A masked place takes a real token of its row, which changes no maximum. A row may have none.
	largest := g.With(onnxir.Int("keepdims", 0)).Op("ReduceMax", g.Op("Gather", logits, g.index(realRectangle)), g.Ints(1))
	return g.Op("Mul", weigh(largest), g.Op("ReduceMax", mask, g.Ints(1)))
}

// realRectangle is rectangle, except that every masked place has the first real token of its row.
var realRectangle = newIndex("real_rectangle", tensor.Int64, rectangle.axes, func(p *packing) tensor.Tensor {
	tokens := p.rectangle().Int64s()
	for row := range p.rows() {
		places := tokens[row*p.longest:][:p.longest]
		first := 0
		for first < p.longest-1 && !p.isReal(row, first) {
			first++
		}
		for column := range places {
			if !p.isReal(row, column) {
				places[column] = places[first]
			}
		}
	}
	return tensor.New(tokens, p.rows(), p.longest)
})
