package operators

import (
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// SparsePoolName is the operator's name in a graph.
const SparsePoolName = onnxir.OwnDomain + ".SparsePool"

// SparsePooling says how the logits of a text's tokens become one weight for each word, as in SPLADE.
// A logit x weighs log(1 + max(x, 0)).
type SparsePooling struct {
	// Sums adds the weights of a word, where otherwise the largest is taken.
	Sums bool
	// LogsTwice takes log(1 + w) of each weight w.
	LogsTwice bool
}

// SparsePool returns, as [texts, words], the pooled weights of the tokens that a mask of floats keeps.
// The mask is [texts, tokens], and logits are packed tokens with the start of each text.
func SparsePool(g *onnxir.Graph, p SparsePooling, logits, mask, starts onnxir.Value) onnxir.Value {
	return g.With(flag("sums", p.Sums), flag("logs_twice", p.LogsTwice)).Op(SparsePoolName, logits, mask, starts)
}

var sparsePoolOperator = Operator{
	Name:     SparsePoolName,
	Inputs:   []onnxir.Type{onnxir.Float32, onnxir.Float32, onnxir.Int64},
	Required: 3,
	Bind: func(attributes Attributes) func(*Call) error {
		pooling := SparsePooling{Sums: attributes.Int("sums") != 0, LogsTwice: attributes.Int("logs_twice") != 0}
		return func(c *Call) error { return poolEachText(c, pooling.pool) }
	},
}

func (p SparsePooling) pool(weights, logits, mask []float32) {
	clear(weights)
	for token, isReal := range mask {
		if isReal != 0 {
			p.add(weights, logits[token*len(weights):][:len(weights)])
		}
	}
	if p.Sums {
		return
	}
	for i, largest := range weights { // the largest logit has the largest weight
		if largest != 0 {
			weights[i] = p.weigh(largest)
		}
	}
}

// add takes in one token's logits, of which few are above zero.
func (p SparsePooling) add(weights, logits []float32) {
	for i, logit := range logits {
		switch {
		case logit <= 0:
		case p.Sums:
			weights[i] += p.weigh(logit)
		default:
			weights[i] = max(weights[i], logit)
		}
	}
}

func (p SparsePooling) weigh(logit float32) float32 {
	weight := math.Log1p(float64(logit))
	if p.LogsTwice {
		weight = math.Log1p(weight)
	}
	return float32(weight)
}
