package nn

import (
	"errors"
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
	"github.com/tutti-gateway/tutti/tensor"
)

// Pooling is what a head, or the step after the model, reads of a row's last states. Its values are modes of the pool
// kind. The empty one reads every token.
type Pooling string

// The poolings that a graph can make use of.
const (
	FirstToken Pooling = "cls"
	LastToken  Pooling = "last"
	Mean       Pooling = "mean"
)

func (p Pooling) readsOneToken() bool { return p == FirstToken || p == LastToken }

// pooledTokens returns the one token of each text or image that the graph's pooling reads.
func (g *graph) pooledTokens(x Value, width int) Value {
	switch {
	case g.layout == imageLayout:
		return g.gather(1, g.Reshape(x, -1, g.image.tokens(), width), g.Scalar(0))
	case g.pooling == LastToken:
		return g.Op("Gather", x, g.index(lastTokens))
	}
	return g.Op("Gather", x, g.index(firstTokens))
}

// average returns the mean of each row's real tokens. Without the kernels, that is one product with the packed tokens.
func (g *graph) average(x Value) Value {
	if g.form == kernelForm {
		return operators.Mean(&g.Graph, x, g.Cast(g.index(closedSeen), onnxir.Float32), g.index(firstTokens))
	}
	shares := g.index(tokenShares)
	owners := g.index(tokenOwners)
	rows := g.Reshape(g.countAlong(g.Op("Shape", shares)), -1, 1)
	weights := g.Op("Where", g.Op("Equal", rows, owners), g.Reshape(g.Cast(shares, g.stateType), -1, 1), g.real(0))

	// A weight of zero would still let through a NaN of a token that does not count, such as a filler's.
	counts := g.Op("GreaterOrEqual", g.Reshape(owners, -1, 1), g.Scalar(0))
	x = g.Op("Where", counts, x, g.real(0))
	return g.Op("Slice", g.Op("MatMul", weights, x), g.Ints(0), g.Op("Shape", g.index(firstTokens)))
}

var errNotFinite = errors.New("a row of the batch has no finite answer")

// requireFiniteAverages has a batch split if a token's state is infinite or NaN. The product that takes the averages
// spreads such a value to every row, so the first row shows it.
func requireFiniteAverages(outputs []tensor.Tensor) error {
	averages := outputs[0]
	if averages.Absent() || averages.Dim(0) == 1 {
		return nil
	}
	for _, v := range averages.Index(0).Float32s() {
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return errNotFinite
		}
	}
	return nil
}
