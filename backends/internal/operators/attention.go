package operators

import (
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// Attention describes attention within each text. Its settings are those of kernels.Attention.
type Attention struct {
	Heads       int
	GroupSize   int
	Scale       float32
	Reach       int
	Causal      bool
	ZeroIfBlind bool

	// These may be empty. Bias broadcasts to [texts, heads, queries, keys], of which each text reads the first queries and
	// keys. ByDistance is [heads, entries].
	Bias, ByDistance onnxir.Value
	// Starts says where each text begins among packed tokens. Without it, the states are [texts, tokens, width].
	Starts onnxir.Value
	Rotary Rotary
}

// A Rotary is that of kernels.Rotary. The zero value turns nothing.
type Rotary struct {
	// Cosines and Sines are [places, pairs].
	Cosines, Sines onnxir.Value
	// QueryScale and KeyScale may be empty.
	QueryScale, KeyScale onnxir.Value
	Epsilon              float32
}

// Attention returns each token's mixture of the values. If keys and values are empty, they lie beside the queries.
func (w *Writer) Attention(a Attention, queries, keys, values onnxir.Value) onnxir.Value {
	r := a.Rotary
	return w.graph.With(
		onnxir.Int("heads", a.Heads),
		onnxir.Int("group_size", a.GroupSize),
		onnxir.Float("scale", a.Scale),
		onnxir.Int("reach", a.Reach),
		flag("causal", a.Causal),
		onnxir.Float("epsilon", r.Epsilon),
		flag("zero_if_blind", a.ZeroIfBlind),
	).Op(AttentionName, queries, a.Bias, a.Starts, a.ByDistance, keys, values, r.Cosines, r.Sines, r.QueryScale, r.KeyScale)
}

var attentionOperator = Operator{
	Name: AttentionName,
	Inputs: []onnxir.Type{
		onnxir.Float32, onnxir.Float32, onnxir.Int64, onnxir.Float32, onnxir.Float32, onnxir.Float32,
		onnxir.Float32, onnxir.Float32, onnxir.Float32, onnxir.Float32, // the Rotary
	},
	Required: 1,
	Bind: func(attributes Attributes) func(*Call) error {
		a := kernels.Attention{
			Heads:       attributes.Int("heads"),
			GroupSize:   max(1, attributes.Int("group_size")),
			Scale:       attributes.Float("scale"),
			Reach:       attributes.Int("reach"),
			Causal:      attributes.Int("causal") != 0,
			Rotary:      kernels.Rotary{Epsilon: attributes.Float("epsilon")},
			ZeroIfBlind: attributes.Int("zero_if_blind") != 0,
		}
		return func(c *Call) error { return computeAttention(a, c) }
	},
}

func computeAttention(a kernels.Attention, c *Call) error {
	queries := c.Inputs[0]
	t, err := textsOf(queries, c.Inputs[2])
	if err != nil {
		return err
	}
	a.Bounds = t.bounds
	if err := setStates(&a, queries, c.Inputs[4], c.Inputs[5]); err != nil {
		return err
	}
	a.Bias, err = biasOf(c.Inputs[1], t, a.Heads)
	if err != nil {
		return err
	}
	a.ByDistance, err = byDistanceOf(c.Inputs[3], a.Heads)
	if err != nil {
		return err
	}
	if err := setRotary(&a, c.Inputs[6:10], t.longest); err != nil {
		return err
	}

	out, err := c.Allocate(queries.withWidth(a.Heads * a.HeadSize))
	if err != nil {
		return err
	}
	kernels.Fastest().Attention(a, out, c.Threads)
	return nil
}

func setStates(a *kernels.Attention, queries, keys, values Tensor) error {
	a.Stride = queries.width()
	a.Queries = elements[float32](queries)
	if a.Heads < 1 || a.Heads > a.Stride || a.Heads%a.GroupSize != 0 {
		return misfit("queries", queries)
	}
	keyHeads := a.Heads / a.GroupSize
	headsInRow := a.Heads + 2*keyHeads
	if keys.Given {
		headsInRow = a.Heads
	}
	if a.Stride%headsInRow != 0 {
		return misfit("queries", queries)
	}
	a.HeadSize = a.Stride / headsInRow

	if keys.Given {
		if !slices.Equal(keys.Shape, queries.Shape) || !slices.Equal(values.Shape, queries.Shape) {
			return misfit("keys", keys)
		}
		a.Keys = elements[float32](keys)
		a.Values = elements[float32](values)
	} else if len(a.Queries) > 0 {
		a.Keys = a.Queries[a.Heads*a.HeadSize:]
		a.Values = a.Keys[keyHeads*a.HeadSize:]
	}
	return nil
}

// setRotary takes the four inputs of a Rotary, in the order of its fields.
func setRotary(a *kernels.Attention, inputs []Tensor, longest int) error {
	if !inputs[0].Given {
		return nil
	}
	for _, table := range inputs[:2] {
		if len(table.Shape) != 2 || int(table.Shape[0]) < longest || 2*table.width() != a.HeadSize {
			return misfit("angles", table)
		}
	}
	for _, scale := range inputs[2:] {
		if scale.Given && len(elements[float32](scale)) != a.HeadSize {
			return misfit("scale", scale)
		}
	}
	a.Rotary.Cosines = elements[float32](inputs[0])
	a.Rotary.Sines = elements[float32](inputs[1])
	a.Rotary.QueryScale = elements[float32](inputs[2])
	a.Rotary.KeyScale = elements[float32](inputs[3])
	return nil
}

func byDistanceOf(table Tensor, heads int) ([]float32, error) {
	values := elements[float32](table)
	if table.Given && len(values) != heads*table.width() {
		return nil, misfit("by_distance", table)
	}
	return values, nil
}

func biasOf(bias Tensor, t texts, heads int) (kernels.Bias, error) {
	if !bias.Given {
		return kernels.Bias{}, nil
	}
	fits := func(tokens int) bool { return tokens == t.longest || t.arePacked && tokens > t.longest }
	if len(bias.Shape) < 1 || len(bias.Shape) > 4 || !fits(bias.width()) {
		return kernels.Bias{}, misfit("bias", bias)
	}

	// The axes before the keys', from the last to the first.
	var strides [3]int
	stride := bias.width()
	for i, needed := range []int{t.longest, heads, t.count()}[:len(bias.Shape)-1] {
		size := int(bias.Shape[len(bias.Shape)-2-i])
		isPadded := i == 0 && fits(size)
		if size != 1 && size != needed && !isPadded {
			return kernels.Bias{}, misfit("bias", bias)
		}
		if size > 1 {
			strides[i] = stride
		}
		stride *= size
	}
	return kernels.Bias{Values: elements[float32](bias), QueryStride: strides[0], HeadStride: strides[1], TextStride: strides[2]}, nil
}
