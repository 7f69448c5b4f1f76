package nn

import (
	"cmp"

	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
)

// kernelActivations are those that the kernels apply within a linear layer.
var kernelActivations = map[Activation]kernels.Activation{
	ReLU:     kernels.ReLU,
	GELU:     kernels.GELU,
	TanhGELU: kernels.TanhGELU,
	SiLU:     kernels.SiLU,
}

// onKernels applies the layer in kernelForm. residual may be empty.
func (l Linear) onKernels(x Value, activation kernels.Activation, residual Value) Value {
	layer := l.graph.kernels.AddLayer(operators.Weights{In: l.in, Out: l.out, IsHead: l.graph.inHead, Read: l.read})
	return l.graph.kernels.Linear(layer, activation, x, residual)
}

// gatedOnKernels returns the activation of the layer's result, times the result of another, in kernelForm.
func (l Linear) gatedOnKernels(x Value, activation kernels.Activation, factors Linear) Value {
	read := func() (kernels.Weights, error) {
		first, firstErr := l.read()
		second, secondErr := factors.read()
		if err := cmp.Or(firstErr, secondErr); err != nil {
			return kernels.Weights{}, err
		}
		return kernels.Gate(first, second), nil
	}
	layer := l.graph.kernels.AddLayer(operators.Weights{In: l.in, Out: l.out, Gated: true, Read: read})
	return l.graph.kernels.Linear(layer, activation, x, "")
}

func (l Linear) read() (w kernels.Weights, err error) {
	w = kernels.Weights{In: l.in, Out: l.out}
	w.Values, err = readAll(l.weights, l.in*l.out)
	if err != nil {
		return w, err
	}
	w.Bias, err = readAll(l.biases, l.out)
	return w, err
}
