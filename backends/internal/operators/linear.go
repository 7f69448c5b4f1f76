package operators

import (
	"errors"
	"io"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

const (
	layerAttribute = "layer"
	// MaxWidth is the most inputs, and the most outputs, that a layer may have.
	MaxWidth = 1 << 24
)

// Weights describe a linear layer.
type Weights struct {
	In, Out int
	// IsHead keeps the layer in fp32. A head is too small for integers to save time, and its rounding would go straight
	// to the answer.
	IsHead bool
	// Gated is that of kernels.Linear. Read then returns what kernels.Gate makes of two layers.
	Gated bool
	// Read is called when the graph is written out.
	Read func() (kernels.Weights, error)
}

// A Layer is weights that have been added to a graph. Any number of nodes may use it.
type Layer struct {
	in, out int
	gated   bool
	number  int // in the plan, or -1 for a head
	format  kernels.Format
	packed  onnxir.Value
	// exact has the weights in fp32, under Plan.Audit.
	exact onnxir.Value
}

// AddLayer adds weights to the graph, in the format that the plan gives them.
func (w *Writer) AddLayer(weights Weights) Layer {
	l := Layer{in: weights.In, out: weights.Out, gated: weights.Gated, number: -1}
	if !weights.IsHead {
		l.number = w.layers
		w.layers++
		if !slices.Contains(w.plan.InFP32, l.number) {
			l.format = w.plan.Format
		}
	}
	l.packed = w.pack(weights, l.format)
	if w.plan.Audit && l.format != kernels.FP32 {
		l.exact = w.pack(weights, kernels.FP32)
	}
	return l
}

func (w *Writer) pack(weights Weights, format kernels.Format) onnxir.Value {
	outputs := kernels.Linear{Out: weights.Out, Gated: weights.Gated}.PackedOutputs()
	return w.graph.Weight(onnxir.Uint8, []int{format.PackedSize(weights.In, outputs)}, func(file io.Writer) error {
		values, err := weights.Read()
		if err != nil {
			return err
		}
		packed, err := kernels.Pack(format, values)
		if err != nil {
			return err
		}
		_, err = file.Write(packed)
		return err
	})
}

// Linear returns activation(x × weights + bias + residual), over the last axis of x. residual may be empty.
func (w *Writer) Linear(l Layer, activation kernels.Activation, x, residual onnxir.Value) onnxir.Value {
	return w.graph.With(
		onnxir.Int("in", l.in),
		onnxir.Int("out", l.out),
		onnxir.Int("format", int(l.format)),
		onnxir.Int("activation", int(activation)),
		flag("gated", l.gated),
		onnxir.Int(layerAttribute, l.number),
	).Op(LinearName, x, l.packed, residual, l.exact)
}

var linearOperator = Operator{
	Name:     LinearName,
	Inputs:   []onnxir.Type{onnxir.Float32, onnxir.Uint8, onnxir.Float32, onnxir.Uint8},
	Required: 2,
	Bind: func(attributes Attributes) func(*Call) error {
		return linearNode{
			Linear: kernels.Linear{
				In:         attributes.Int("in"),
				Out:        attributes.Int("out"),
				Format:     kernels.Format(attributes.Int("format")),
				Activation: kernels.Activation(attributes.Int("activation")),
				Gated:      attributes.Int("gated") != 0,
			},
			number: attributes.Int(layerAttribute),
		}.compute
	},
}

type linearNode struct {
	kernels.Linear
	number int
}

func (n linearNode) compute(c *Call) error {
	x := c.Inputs[0]
	residual := c.Inputs[2]
	if x.width() != n.In {
		return misfit("x", x)
	}
	shape := x.withWidth(n.Out)
	if residual.Given && !slices.Equal(residual.Shape, shape) {
		return misfit("residual", residual)
	}
	layer, err := n.withWeights(n.Format, c.Inputs[1])
	if err != nil {
		return err
	}
	out, err := c.Allocate(shape)
	if err != nil {
		return err
	}

	if c.Inputs[3].Given {
		exact, err := n.withWeights(kernels.FP32, c.Inputs[3])
		if err != nil {
			return err
		}
		c.Audit(n.number, roundingError(layer, exact, elements[float32](x)))
		layer = exact
	}
	kernels.Fastest().Linear(layer, out, elements[float32](x), elements[float32](residual), c.Threads)
	return nil
}

func (n linearNode) withWeights(format kernels.Format, packed Tensor) (kernels.Linear, error) {
	layer := n.Linear
	layer.Format = format
	layer.Packed = elements[byte](packed)
	if min(n.In, n.Out) < 1 || max(n.In, n.Out) > MaxWidth || len(layer.Packed) != format.PackedSize(n.In, n.PackedOutputs()) {
		return layer, errors.New("its weights do not have the size that its attributes say")
	}
	return layer, nil
}

// roundingError returns the sum over the rows of the squared distance between two layers' answers, each as a share of
// the exact answer's squared norm.
func roundingError(rounded, exact kernels.Linear, x []float32) (sum float64) {
	got := make([]float32, exact.Out)
	want := make([]float32, exact.Out)
	for row := range slices.Chunk(x, exact.In) {
		kernels.Fastest().Linear(rounded, got, row, nil, kernels.Threads{})
		kernels.Fastest().Linear(exact, want, row, nil, kernels.Threads{})
		var distance, size float64
		for i := range want {
			distance += float64(got[i]-want[i]) * float64(got[i]-want[i])
			size += float64(want[i]) * float64(want[i])
		}
		sum += distance / max(size, math.SmallestNonzeroFloat32)
	}
	return sum
}
