package checkpoint

import (
	"io"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
)

const inputStep = 1.0 / 127 // of a rounded input, as a share of its token's largest

// Balanced is Linear for an x of which a few numbers are huge, and have tiny weights. Rounding would lose both those
// weights and the other numbers, so it first moves the size of each input's largest weight into that input.
func (b *Builder) Balanced(x Value, l Layer) Value {
	if !b.Quantized {
		return b.Exact(x, l)
	}
	reach := slices.Repeat([]float32{1e-30}, l.in)
	factors := b.Weight(onnxgraph.Float32, []int{l.in}, func(w io.Writer) error {
		err := l.scan(func(row []float32) {
			for i, v := range row {
				reach[i] = max(reach[i], v, -v)
			}
		})
		if err == nil {
			_, err = w.Write(onnxgraph.AppendFloats(nil, onnxgraph.Float32, reach...))
		}
		return err
	})
	return b.rounded(b.Op("Mul", x, factors), l, reach)
}

// rounded applies a layer in integers, with the weights of each input divided by a number.
func (b *Builder) rounded(x Value, l Layer, divisors []float32) Value {
	// Each token has its own scale. ONNX Runtime's dynamic quantization takes one for the whole batch,
	// which is coarser and lets a row's neighbours change its answer.
	// A token of zeros gets meaningless integers, and then its scale makes the product zero.
	scale := b.Op("ReduceMax", b.Op("Abs", x), b.Ints(1))
	step := b.Real(b.Type, inputStep)
	zero := b.Constant(onnxgraph.Uint8, nil, []byte{128})
	var integers Value
	if b.FewRows {
		integers = b.Op("QuantizeLinear", b.Op("Div", x, scale), step, zero)
	} else {
		steps := b.Reshape(b.Op("Mul", scale, step), -1)
		integers = b.With(onnxgraph.Int("axis", 0)).Op("QuantizeLinear", x, steps, b.Op("Expand", zero, b.Op("Shape", steps)))
	}
	matrix, scales := b.quantize(l, divisors)
	product := b.Op("com.microsoft.MatMulIntegerToFloat", integers, matrix, scale, scales, zero)
	if l.bias == "" {
		return product
	}
	return b.Op("Add", product, l.bias)
}

// quantize adds a layer's weights as an [in, out] matrix of integers, and a scale for each output, times inputStep.
func (b *Builder) quantize(l Layer, divisors []float32) (matrix, scales Value) {
	// Processors without VNNI add two products in 16 bits, which larger weights would overflow.
	const levels = 63
	var steps []float32
	matrix = b.Weight(onnxgraph.Int8, []int{l.in, l.out}, func(w io.Writer) error {
		integers := make([]byte, l.in*l.out)
		steps = nil
		err := l.scan(func(row []float32) {
			for i := range row {
				row[i] /= divisors[i]
			}
			step := max(magnitude(row)/levels, 1e-30)
			for i, v := range row {
				integers[i*l.out+len(steps)] = byte(int8(math.RoundToEven(float64(v / step))))
			}
			steps = append(steps, step*inputStep)
		})
		if err == nil {
			_, err = w.Write(integers)
		}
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
