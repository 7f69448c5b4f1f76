package checkpoint

import (
	"cmp"
	"io"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
	"github.com/tutti-gateway/tutti/backends/internal/safetensors"
)

// A Layer is the weights of one or more linear modules that read the same input, side by side.
type Layer struct {
	in, out int
	parts   []safetensors.Tensor
	biases  []safetensors.Tensor
	bias    Value
}

// Layer finds the weights of modules that each map in numbers to outEach.
func (b *Builder) Layer(in, outEach int, modules ...string) Layer {
	l := Layer{in: in, out: outEach * len(modules)}
	for _, module := range modules {
		l.parts = append(l.parts, b.find(module+".weight", outEach, in))
		if b.Biases {
			l.biases = append(l.biases, b.find(module+".bias", outEach))
		}
	}
	return b.withBias(l)
}

func (b *Builder) withBias(l Layer) Layer {
	if l.biases != nil {
		l.bias = b.joined([]int{l.out}, l.biases...)
	}
	return l
}

// Part returns one of several equal parts of a layer's outputs. The layer has one module, or one for each part.
func (b *Builder) Part(l Layer, index, parts int) Layer {
	part := func(all []safetensors.Tensor) []safetensors.Tensor {
		switch len(all) {
		case 0:
			return nil
		case 1:
			return []safetensors.Tensor{all[0].Part(index, parts)}
		}
		return all[index : index+1]
	}
	return b.withBias(Layer{in: l.in, out: l.out / parts, parts: part(l.parts), biases: part(l.biases)})
}

// Bias returns the layer's bias, which is empty if it has none.
func (l Layer) Bias() Value { return l.bias }

// Unbiased returns the layer without its bias, for an operator that adds that itself.
func (l Layer) Unbiased() Layer {
	l.bias = ""
	l.biases = nil
	return l
}

// CarryBias returns next for an input that lacks the bias of an earlier layer: it adds to its own bias what that one
// would have added to its result.
func (b *Builder) CarryBias(earlier, next Layer) Layer {
	if earlier.biases == nil {
		return next
	}
	typ := b.Type
	next.bias = b.Weight(typ, []int{next.out}, func(w io.Writer) error {
		lacking, err := readAll(earlier.biases)
		if err != nil {
			return err
		}
		bias, err := readAll(next.biases)
		if err != nil {
			return err
		}
		output := 0
		err = next.scan(func(weights []float32) {
			for i, weight := range weights {
				bias[output] += weight * lacking[i]
			}
			output++
		})
		if err == nil {
			_, err = w.Write(onnxgraph.AppendFloats(nil, typ, bias...))
		}
		return err
	})
	return next
}

func readAll(parts []safetensors.Tensor) (all []float32, err error) {
	for _, part := range parts {
		err = cmp.Or(err, part.Scan(func(values []float32) error {
			all = append(all, values...)
			return nil
		}))
	}
	return all, err
}

// Exact applies a layer to x, which has a row per token, in floating point.
func (b *Builder) Exact(x Value, l Layer) Value {
	return b.With(onnxgraph.Int("transB", 1)).Op("Gemm", x, b.joined([]int{l.out, l.in}, l.parts...), l.bias)
}

// Linear applies a layer at the step's precision.
func (b *Builder) Linear(x Value, l Layer) Value {
	if !b.Quantized {
		return b.Exact(x, l)
	}
	return b.rounded(x, l, slices.Repeat([]float32{1}, l.in))
}

// scan passes on the weights of each output.
func (l Layer) scan(visit func(row []float32)) error {
	for _, part := range l.parts {
		err := part.Scan(func(values []float32) error {
			for row := range slices.Chunk(values, l.in) {
				visit(row)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
