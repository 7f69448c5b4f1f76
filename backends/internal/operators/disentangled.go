package operators

import (
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

const disentangledName = onnxir.OwnDomain + ".DisentangledAttention"

// Disentangled describes DeBERTa's attention within each text. Buckets is that of kernels.Positions, and the other
// settings are those of Attention.
type Disentangled struct {
	Heads                 int
	Scale                 float32
	Bias, Starts, Buckets onnxir.Value
}

// DisentangledAttention returns each token's mixture of the values. states has the queries, keys and values side by side.
// The keys and the queries of the buckets are [buckets, width], and either may be empty.
func (w *Writer) DisentangledAttention(d Disentangled, states, positionKeys, positionQueries onnxir.Value) onnxir.Value {
	operator := w.graph.With(onnxir.Int("heads", d.Heads), onnxir.Float("scale", d.Scale))
	return operator.Op(disentangledName, states, d.Buckets, d.Starts, d.Bias, positionKeys, positionQueries)
}

var disentangledOperator = Operator{
	Name:     disentangledName,
	Inputs:   []onnxir.Type{onnxir.Float32, onnxir.Int64, onnxir.Int64, onnxir.Float32, onnxir.Float32, onnxir.Float32},
	Required: 2,
	Bind: func(attributes Attributes) func(*Call) error {
		a := kernels.Attention{Heads: attributes.Int("heads"), GroupSize: 1, Scale: attributes.Float("scale")}
		return func(c *Call) error { return computeDisentangled(a, c) }
	},
}

func computeDisentangled(a kernels.Attention, c *Call) error {
	states := c.Inputs[0]
	t, err := textsOf(states, c.Inputs[2])
	if err != nil {
		return err
	}
	a.Bounds = t.bounds
	if err := setStates(&a, states, Tensor{}, Tensor{}); err != nil {
		return err
	}
	a.Bias, err = biasOf(c.Inputs[3], t, a.Heads)
	if err != nil {
		return err
	}
	width := a.Heads * a.HeadSize
	positions, err := positionsOf(c.Inputs[1], c.Inputs[4], c.Inputs[5], width)
	if err != nil {
		return err
	}

	out, err := c.Allocate(states.withWidth(width))
	if err != nil {
		return err
	}
	kernels.Fastest().DisentangledAttention(a, positions, out, c.Threads)
	return nil
}

func positionsOf(buckets, keys, queries Tensor, width int) (kernels.Positions, error) {
	p := kernels.Positions{Buckets: elements[int64](buckets), Keys: elements[float32](keys), Queries: elements[float32](queries)}
	if len(p.Buckets)%2 == 0 || slices.Min(p.Buckets) < 0 {
		return p, misfit("buckets", buckets)
	}
	for _, table := range []Tensor{keys, queries} {
		if table.Given && (len(table.Shape) != 2 || table.width() != width || table.Shape[0] <= slices.Max(p.Buckets)) {
			return p, misfit("positions", table)
		}
	}
	return p, nil
}
