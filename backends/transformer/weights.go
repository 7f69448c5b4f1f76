package transformer

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
	"github.com/tutti-gateway/tutti/backends/internal/safetensors"
)

const maxFloat16 = 65504

// find returns the model's tensor of that name and shape. The first fault is kept in b.err.
func (b *builder) find(name string, shape ...int) safetensors.Tensor {
	// Checkpoints that came from TensorFlow call a norm's weight and bias gamma and beta.
	old := strings.NewReplacer("LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta").Replace(name)
	for _, spelling := range []string{b.family.prefix + name, name, b.family.prefix + old, old} {
		t, ok := b.weights.Lookup(spelling)
		if !ok {
			continue
		}
		if !slices.Equal(t.Shape, shape) {
			b.fail(fmt.Errorf("tensor %q has shape %v, but config.json asks for %v", spelling, t.Shape, shape))
		}
		b.fail(t.Readable())
		return t
	}
	b.fail(fmt.Errorf("the weights have no tensor %q, which a %s model with the %s head needs", name, b.ModelType, b.head))
	return safetensors.Tensor{}
}

func (b *builder) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// weight adds one of the model's tensors to the graph.
func (b *builder) weight(name string, shape ...int) value {
	return b.joined(shape, b.find(name, shape...))
}

// joined adds tensors, one after the other along their first axis, as one weight of that shape.
func (b *builder) joined(shape []int, parts ...safetensors.Tensor) value {
	return b.Weight(b.real, shape, func(w io.Writer) error {
		var raw []byte
		for _, part := range parts {
			err := part.Scan(func(values []float32) error {
				if b.real == onnxgraph.Float16 && magnitude(values) > maxFloat16 {
					return fmt.Errorf("tensor %q holds %v, which is too large for precision fp16: use fp32", part.Name, magnitude(values))
				}
				raw = onnxgraph.AppendFloats(raw[:0], b.real, values...)
				_, err := w.Write(raw)
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// A layer is the weights of one or more linear modules that read the same input, side by side.
type layer struct {
	in, out int
	parts   []safetensors.Tensor
	bias    value
}

func (b *builder) layer(in, outEach int, modules ...string) layer {
	l := layer{in: in, out: outEach * len(modules)}
	var biases []safetensors.Tensor
	for _, module := range modules {
		l.parts = append(l.parts, b.find(module+".weight", outEach, in))
		biases = append(biases, b.find(module+".bias", outEach))
	}
	l.bias = b.joined([]int{l.out}, biases...)
	return l
}

// exact applies a layer to x, which has a row per token, in floating point.
func (b *builder) exact(x value, l layer) value {
	return b.With(onnxgraph.Int("transB", 1)).Op("Gemm", x, b.joined([]int{l.out, l.in}, l.parts...), l.bias)
}

// linear applies one of the encoder's layers at the step's precision.
func (b *builder) linear(x value, l layer) value {
	if !b.quantized {
		return b.exact(x, l)
	}
	// Each token has its own scale. ONNX Runtime's dynamic quantization takes one for the whole batch,
	// which is coarser and lets a row's neighbours change its answer.
	last := b.Ints(1)
	largest := b.Op("Max", b.Op("ReduceMax", x, last), b.Op("Neg", b.Op("ReduceMin", x, last)), b.Real(b.real, 1e-20))
	scale := b.Op("Mul", largest, b.Real(b.real, 1.0/127))
	one, zero := b.Real(b.real, 1), b.Constant(onnxgraph.Uint8, nil, []byte{128})
	integers := b.Op("QuantizeLinear", b.Op("Div", x, scale), one, zero)
	matrix, scales := b.quantize(l)
	product := b.Op("com.microsoft.MatMulIntegerToFloat", integers, matrix, one, scales, zero)
	return b.Op("Add", b.Op("Mul", product, scale), l.bias)
}

// quantize adds a layer's weights as an [in, out] matrix of integers, and a scale for each output.
func (b *builder) quantize(l layer) (matrix, scales value) {
	// Processors without VNNI add two products in 16 bits, which larger weights would overflow.
	const levels = 63
	var steps []float32
	matrix = b.Weight(onnxgraph.Int8, []int{l.in, l.out}, func(w io.Writer) error {
		integers := make([]byte, l.in*l.out)
		steps = nil
		for _, part := range l.parts {
			err := part.Scan(func(values []float32) error {
				for row := range slices.Chunk(values, l.in) {
					step := max(magnitude(row)/levels, 1e-30)
					for i, v := range row {
						integers[i*l.out+len(steps)] = byte(int8(math.RoundToEven(float64(v / step))))
					}
					steps = append(steps, step)
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		_, err := w.Write(integers)
		return err
	})
	scales = b.Weight(onnxgraph.Float32, []int{l.out}, func(w io.Writer) error {
		_, err := w.Write(onnxgraph.AppendFloats(nil, onnxgraph.Float32, steps...))
		return err
	})
	return matrix, scales
}

// magnitude returns the largest absolute value.
func magnitude(values []float32) float32 {
	var bits uint32
	for _, v := range values {
		bits = max(bits, math.Float32bits(v)&math.MaxInt32)
	}
	return math.Float32frombits(bits)
}
