package operators

import (
	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// A Norm is a LayerNorm or an RMSNorm over the last axis. Shift may be empty.
type Norm struct {
	Scale, Shift onnxir.Value
	Epsilon      float32
	RMS          bool
}

// Norm normalizes x.
func (w *Writer) Norm(n Norm, x onnxir.Value) onnxir.Value {
	return w.graph.With(onnxir.Float("epsilon", n.Epsilon), flag("rms", n.RMS)).Op(NormName, x, n.Scale, n.Shift)
}

var normOperator = Operator{
	Name:     NormName,
	Inputs:   []onnxir.Type{onnxir.Float32, onnxir.Float32, onnxir.Float32},
	Required: 2,
	Bind: func(attributes Attributes) func(*Call) error {
		norm := kernels.Norm{Epsilon: attributes.Float("epsilon"), RMS: attributes.Int("rms") != 0}
		return func(c *Call) error { return computeNorm(norm, c) }
	},
}

func computeNorm(norm kernels.Norm, c *Call) error {
	x := c.Inputs[0]
	norm.Scale = elements[float32](c.Inputs[1])
	norm.Shift = elements[float32](c.Inputs[2])
	if x.width() < 1 || x.width() != len(norm.Scale) {
		return misfit("x", x)
	}
	if c.Inputs[2].Given && len(norm.Shift) != len(norm.Scale) {
		return misfit("shift", c.Inputs[2])
	}
	out, err := c.Allocate(x.Shape)
	if err != nil {
		return err
	}
	kernels.Fastest().Norm(norm, out, elements[float32](x), c.Threads)
	return nil
}
